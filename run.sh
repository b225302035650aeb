#!/usr/bin/env bash
# The whole recipe, from a corpus to the tables of both papers.
set -euo pipefail

corpus=demo
corpus_dir=
work=.
config=
stage=0
stop_stage=9
nj=$(getconf _NPROCESSORS_ONLN)
cmd=
test_takes=
pattern=
skip_bad=

usage="usage: ./run.sh [options]

  --corpus NAME      demo (synthetic, the default), asc (Arabic Speech Commands),
                     an4 (spelt-out sentences), fsdd (Free Spoken Digit Dataset),
                     or folder (your own recordings)
  --corpus-dir DIR   a copy of the corpus; without it, stage 0 downloads or generates one
  --pattern TEXT     how the files of a folder are named, as in '{speaker}_{phrase}_{take}'
  --skip-bad true    go on without unusable recordings, and list them
  --work DIR         where data/ and exp/ go (default: the current directory)
  --config FILE      YAML that overrides conf/recipe.yaml and conf/<corpus>.yaml
  --stage N          the first stage to run
  --stop-stage N     the last stage to run
  --nj N             the most jobs or threads at once (default: one for each core)
  --cmd CMD          a job launcher, such as utils/slurm.sh (default: from cmd.sh)
  --test-takes A-B   test on these takes instead, in both tasks

Stages: 0 corpus, 1 data, 2 features, 3 ICA, 4 acoustic models, 5 adaptation, 6 decoding,
7 enrolment, 8 verification, 9 report. Stages 7 and 8 do not need 3 to 6. A step whose inputs
and settings have not changed is skipped.

Example: ./run.sh --corpus asc --corpus-dir ~/corpora/asc
         ./run.sh --corpus folder --corpus-dir ~/recordings"

fail() { echo "run.sh: $1" >&2; exit 2; }
absolute() { case $1 in /* | "") echo "$1" ;; .) echo "$PWD" ;; *) echo "$PWD/$1" ;; esac; }

while [ $# -gt 0 ]; do
  case $1 in
    -h | --help) echo "$usage"; exit 0 ;;
    --corpus | --corpus-dir | --pattern | --skip-bad | --work | --config | --stage | --stop-stage | \
      --nj | --cmd | --test-takes)
      [ -n "${2:-}" ] || fail "$1 needs a value"
      option=${1#--}
      printf -v "${option//-/_}" %s "$2"
      shift 2 ;;
    *) fail "unknown option $1; see --help" ;;
  esac
done
[[ $stage =~ ^[0-9]$ && $stop_stage =~ ^[0-9]$ ]] || fail "stages are 0 to 9"
[ "$stage" -le "$stop_stage" ] || fail "--stage $stage comes after --stop-stage $stop_stage"
[[ $nj =~ ^[1-9][0-9]*$ ]] || fail "--nj needs a whole number from 1 up"
[ -z "$corpus_dir" ] || [ -d "$corpus_dir" ] || fail "--corpus-dir: no such directory: $corpus_dir"
corpus_dir=$(absolute "$corpus_dir") work=$(absolute "$work") config=$(absolute "$config")

called_from=$PWD
cd "$(dirname "$0")"
[ -f "conf/$corpus.yaml" ] || fail "--corpus: expected one of demo, asc, an4, fsdd, folder"
[ -n "${PYSPK:-}" ] || utils/install.sh
. ./path.sh
. ./cmd.sh
jobs=(--nj "$nj" --cmd "${cmd:-$train_cmd}")

# Paths are shown in every message, so keep them short when they are under this directory.
[ "$work" = "$PWD" ] && prefix= || prefix=$work/
data=${prefix}data/$corpus
exp=${prefix}exp/$corpus
lists=$data/local
python=("${PYSPK:-pyspk}" run --log-dir "$exp/log")

# The YAML settings that this script uses, as local/stages.py assigns them.
declare layout lexicon word_states sample_rate default_mfcc_config mfcc_config lpcc_config
declare default_leaves default_gaussians leaves gaussians credit background remarks
declare skips_bad word_loop recognises runs_paper runs_default verifies has_hypotheses has_scores
declare -a conditions all_conditions snrs folds adaptation_words verification_methods
configure() {
  local assignments
  assignments=$(PYSPK_LEDGER='' "${PYSPK:-pyspk}" run local/stages.py "$@" --config="$config" \
    --corpus-dir="$corpus_dir" --test-takes="$test_takes" --pattern="$pattern" --skip-bad="$skip_bad" \
    "$corpus" "$stage" "$stop_stage" "$data" "$exp")
  eval "$assignments"
}
mkdir -p "$exp/.stages"
exec 9>"$exp/.stages/lock" # so that a second run waits for this one
configure
settings=$exp/settings.json
source_dir=${corpus_dir:-$data/corpus}
lenient=("${jobs[@]}" --skip-bad "$skips_bad")

# Reaching the next stage shows that the one before it finished, with these settings.
unset PYSPK_LEDGER
ends() {
  [ -n "${PYSPK_LEDGER:-}" ] || return 0
  cp "$settings" "$PYSPK_LEDGER.new" && mv "$PYSPK_LEDGER.new" "$PYSPK_LEDGER.json" || exit 2
  unset PYSPK_LEDGER
}
begins() {
  ends
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] || return 1
  export PYSPK_LEDGER=$exp/.stages/$1 # where each step says what it read and wrote
  rm -rf "$PYSPK_LEDGER.json" "$PYSPK_LEDGER" && mkdir "$PYSPK_LEDGER" || exit 2
  echo "$2" >"$PYSPK_LEDGER.title"
  echo "$(date +%T) Stage $1: $2"
}
subset() { utils/subset_data_dir.sh --utt-list "$lists/$1.list" "$2" "$3"; }

if begins 0 "get the corpus"; then
  if [ -n "$corpus_dir" ]; then
    echo "Using $corpus_dir"
  elif [ "$corpus" = demo ]; then
    echo "$credit"
    "${python[@]}" local/make_demo.py "$settings" "$source_dir"
  else
    "${python[@]}" local/download.py "$settings" "$source_dir"
  fi
fi

if begins 1 "prepare data"; then
  case $layout in an4 | folder) prepare=$layout ;; *) prepare=data ;; esac
  "${python[@]}" "local/prepare_$prepare.py" --nj "$nj" --called-from "$called_from" \
    "$settings" "$source_dir" "$data"
  if [ "$layout" = folder ]; then
    cat "$lists/summary.txt"
    configure --planned # the recordings decide what can be run
  fi
  utils/validate_data_dir.sh --no-feats "$data/clean"
  if $recognises; then
    if [ "$layout" = an4 ]; then
      # Words are spelt out slowly, and many are a single phone.
      utils/prepare_lang.sh --num-nonsil-states 4 --position-dependent-phones true \
        "$lists/dict" "" "$lists/lang" "$data/lang"
      utils/format_lm.sh "$data/lang" "$lists/lm.arpa" "$lists/dict/lexicon.txt" "$data/lang_test"
    else
      dict=$lists/dict states=3
      [ -n "$lexicon" ] || states=$word_states
      if [ ! -f "$dict/lexicon.txt" ]; then
        dict=$lists/whole_words
        utils/make_whole_word_dict.sh "$data/clean" "$dict"
      fi
      utils/prepare_lang.sh --num-nonsil-states "$states" "$dict" "" "$lists/lang" "$data/lang"
      utils/make_word_grammar.sh --loop "$word_loop" "$data/lang" "$data/lang_test"
    fi
    subset recognition "$data/clean" "$data/audio/recognition_clean"
  fi
  if [ -f "$lists/enroll.list" ]; then
    subset enroll "$data/clean" "$data/audio/enroll"
    subset verify "$data/clean" "$data/audio/verify_clean"
    if [ "$background" = held_out ]; then subset background "$data/clean" "$data/audio/background"; fi
  fi
  for i in "${!all_conditions[@]}"; do
    condition=${all_conditions[i]}
    [ "$condition" != clean ] || continue
    mix=(utils/add_noise.sh "${jobs[@]}" --snr="${snrs[i]}" --sample-frequency "$sample_rate")
    if [ -f "$lists/noise_$condition" ]; then mix+=(--noise "$(cat "$lists/noise_$condition")"); fi
    if [ -f "$lists/enroll.list" ]; then "${mix[@]}" "$data/audio/verify_clean" "$data/audio/verify_$condition"; fi
    if $recognises; then "${mix[@]}" "$data/audio/recognition_clean" "$data/audio/recognition_$condition"; fi
  done
fi

if begins 2 "compute features"; then
  if $runs_default; then
    for condition in "${all_conditions[@]}"; do
      subset recognition "$data/audio/recognition_$condition" "$data/cepstra/$condition"
      steps/make_mfcc.sh "${jobs[@]}" --mfcc-config "$default_mfcc_config" "$data/cepstra/$condition"
    done
    "${python[@]}" local/compensate.py "${jobs[@]}" "$settings" "$data" "$exp"
  fi
  if $runs_paper; then
    for condition in "${conditions[@]}"; do
      subset recognition "$data/audio/recognition_$condition" "$data/mfcc/$condition"
      steps/make_mfcc.sh "${jobs[@]}" --mfcc-config "$mfcc_config" "$data/mfcc/$condition"
      # Each word is centred alone, so that no statistics are pooled over test words.
      steps/trim_to_endpoints.sh --centre true "$data/mfcc/$condition" "$data/trimmed/$condition"
      for fold in "${folds[@]}"; do
        if [ "$condition" = clean ]; then subset "$fold/train" "$data/trimmed/clean" "$data/$fold/train"; fi
        subset "$fold/test" "$data/trimmed/$condition" "$data/$fold/test_$condition"
        for words in "${adaptation_words[@]}"; do
          [ "$words" -gt 0 ] || continue
          subset "$fold/adapt$words" "$data/trimmed/$condition" "$data/$fold/adapt${words}_$condition"
        done
      done
    done
  fi
  if [ -f "$lists/enroll.list" ]; then
    subset enroll "$data/audio/enroll" "$data/lpcc/enroll"
    steps/make_lpcc.sh "${jobs[@]}" --lpcc-config "$lpcc_config" "$data/lpcc/enroll"
    for condition in "${conditions[@]}"; do
      subset verify "$data/audio/verify_$condition" "$data/lpcc/verify_$condition"
      steps/make_lpcc.sh "${jobs[@]}" --lpcc-config "$lpcc_config" "$data/lpcc/verify_$condition"
    done
  fi
fi

if $runs_paper && begins 3 "learn the speaker-independent ICA transform"; then
  for fold in "${folds[@]}"; do
    steps/train_ica.sh "${jobs[@]}" "$data/$fold/train" "$exp/$fold/ica"
  done
fi

train_default() {
  local dir=$exp/$1 train=("$data/$1/vts/train" "$data/lang")
  local sized=("${lenient[@]}" "$default_leaves" "$default_gaussians" "${train[@]}")
  # Each training step leaves its last alignment, so the next one can start from its directory.
  steps/train_mono.sh "${lenient[@]}" --totgauss 600 "${train[@]}" "$dir/mono_vts"
  steps/train_deltas.sh "${lenient[@]}" --num-iters 4 "$default_leaves" 0 "${train[@]}" "$dir/mono_vts" "$dir/deltas"
  steps/train_lda_mllt.sh "${sized[@]}" "$dir/deltas" "$dir/lda_mllt"
  steps/train_sat.sh "${sized[@]}" "$dir/lda_mllt" "$dir/sat"
  utils/mkgraph.sh "$data/lang_test" "$dir/sat" "$dir/sat/graph"
}

train_paper() {
  local dir=$exp/$1 train=("$data/$1/train" "$data/lang")
  steps/train_mono.sh "${lenient[@]}" --totgauss 0 "${train[@]}" "$dir/mono"
  steps/align_si.sh "${lenient[@]}" "${train[@]}" "$dir/mono" "$dir/mono_ali"
  local triphones=("${lenient[@]}" "$leaves" "$gaussians" "${train[@]}" "$dir/mono_ali")
  steps/train_deltas.sh "${triphones[@]}" "$dir/tri_mfcc"
  steps/train_deltas.sh --ica-dir "$dir/ica" "${triphones[@]}" "$dir/tri_ica"
  # The paper's other reading: each training speaker through their own W_SD.
  steps/train_deltas.sh --ica-dir "$dir/ica" --ica-alpha 1 "${triphones[@]}" "$dir/tri_ica_sat"
  for model in tri_mfcc tri_ica tri_ica_sat; do
    utils/mkgraph.sh "$data/lang_test" "$dir/$model" "$dir/$model/graph"
  done
}

[ "$layout" = an4 ] && experiment=local/unsupervised.py || experiment=local/recognition.py

if $recognises && begins 4 "train acoustic models"; then
  for fold in "${folds[@]}"; do
    if $runs_default; then train_default "$fold"; fi
    if $runs_paper; then train_paper "$fold"; fi
  done
fi

if $recognises && begins 5 "adapt to the test speakers"; then
  "${python[@]}" "$experiment" "${jobs[@]}" adapt "$settings" "$data" "$exp"
fi

if $recognises && begins 6 "decode"; then
  "${python[@]}" "$experiment" "${jobs[@]}" decode "$settings" "$data" "$exp"
fi

if $verifies && begins 7 "enrol passphrases"; then
  for method in "${verification_methods[@]}"; do
    enroll=(steps/enroll.sh "${jobs[@]}" --method "$method")
    if [ "$method" != default ]; then
      "${enroll[@]}" "$data/lpcc/enroll" "$exp/passphrases/$method"
      continue
    fi
    if [ "$background" = held_out ]; then
      steps/train_background.sh "${jobs[@]}" "$data/audio/background" "$exp/background"
      enroll+=(--background "$exp/background")
    fi
    "${enroll[@]}" "$data/audio/enroll" "$exp/passphrases/default"
  done
fi

if $verifies && begins 8 "verify"; then
  for method in "${verification_methods[@]}"; do
    input=lpcc tested=("${conditions[@]}")
    if [ "$method" = default ]; then input=audio tested=("${all_conditions[@]}"); fi
    for condition in "${tested[@]}"; do
      steps/verify.sh "${jobs[@]}" "$exp/passphrases/$method" "$data/$input/verify_$condition" \
        "$lists/trials" "$exp/passphrases/$method/$condition"
    done
  done
  "${python[@]}" local/collect_scores.py "$settings" "$exp"
fi

if begins 9 "report"; then
  report=(--utt2spk "$data/clean/utt2spk" ${credit:+"--note=$credit"})
  if [ "$layout" = folder ]; then
    while read -r line; do report+=(--note="$line"); done <"$lists/summary.txt"
  fi
  if [ -n "$remarks" ]; then report+=(--note="$remarks"); fi
  if $has_hypotheses; then
    report+=(--text "$lists/test_text")
    for fold in "${folds[@]}"; do
      report+=(--left-out "Takes that could not be aligned, and neither trained nor adapted")
      report+=("$exp/$fold"/*/skipped "$exp/$fold"/*/adapt_*/skipped)
      if $runs_paper; then report+=(--ica-dir "$exp/$fold/ica"); fi
    done
  fi
  if $has_scores; then
    if [[ " ${verification_methods[*]} " == *" default "* ]]; then
      report+=(--left-out "Takes that the default verifier would not enrol")
      report+=("$exp/passphrases/default/unusable_takes")
    fi
    report+=(--enrolment "$data/audio/enroll")
    for file in "$lists"/trials_*; do report+=(--trials "${file##*/trials_}" "$file"); done
  fi
  steps/report.sh "${report[@]}" --stages "$exp/.stages" "$exp"
  echo
  cat "$exp/RESULTS.md"
  printf '\nThe report, with its figures: %s\n' "$exp/report.html"
  if [ "$corpus" = demo ]; then printf '\n%s\n' "$credit"; fi
fi
ends
