#!/usr/bin/env bash
# Usage: steps/train.sh [--name value ...] mono|deltas|lda|sat leaves gaussians data lang ali-dir exp
# A short schedule of Kaldi's four training scripts. It leaves alignments as --nj jobs would.
# Unlike them it computes the features once and not in every pass, which is faster.
set -euo pipefail
# shellcheck source=/dev/null
. utils/features.sh
iterations=8 realign="2 3 4 5 6 7 8" refine=3 dim=30 nj=2
while [[ $1 == --* ]]; do
  printf -v "${1#--}" %s "$2"
  shift 2
done
kind=$1 leaves=$2 gaussians=$3 data=$4 lang=$5 from=$6 dir=$7
silence=$(cat "$lang/phones/silence.csl") given="ark:gunzip -c $from/ali.*.gz |"
growing=$((iterations * 3 / 4 - 1)) ali=ark:$dir/ali
mkdir -p "$dir"
cp "$lang/phones.txt" "$dir"
touch "$dir/cmvn_opts"
if [ "$kind" != mono ] && [ "$(cat "$from/num_jobs")" != 1 ]; then
  copy-int-vector "$given" ark,t:- | sort >"$dir/given"
  given=ark:$dir/given
fi
plain=ark,s,cs:$dir/plain
feats=$plain
posteriors() { ali-to-post "$2" ark:- | weight-silence-post 0 "$silence" "$1" ark:- ark:-; }
fmllr() {
  posteriors "$1" "$2" | gmm-post-to-gpost "$1" "$feats" ark:- ark:- |
    gmm-est-fmllr-gpost --spk2utt="ark:$data/spk2utt" "$1" "$plain" ark,s,cs:- "ark:$dir/trans"
  transform-feats --utt2spk="ark:$data/utt2spk" "ark:$dir/trans" "$plain" "ark:$dir/adapted"
  feats=ark,s,cs:$dir/adapted
}
mllt() {
  posteriors "$1" "$ali" | gmm-acc-mllt --rand-prune=4 "$1" "$feats" ark:- "$dir/macc"
  est-mllt "$dir/change" "$dir/macc"
  gmm-transform-means "$dir/change" "$1" "$1"
  compose-transforms "$dir/change" "$dir/0.mat" "$dir/0.mat"
  transform-feats "$dir/change" "$plain" "ark:$dir/next"
  mv "$dir/next" "$dir/plain"
}

case $kind in
  lda)
    echo "--left-context=3 --right-context=3" >"$dir/splice_opts"
    statics=$(features "$dir" "$data")
    spliced="${statics%%add-deltas*} splice-feats $(cat "$dir/splice_opts") ark:- ark:- |"
    posteriors "$from/final.mdl" "$given" |
      acc-lda --rand-prune=4 "$from/final.mdl" "$spliced" ark:- "$dir/lda.acc"
    est-lda --dim="$dim" "$dir/0.mat" "$dir/lda.acc"
    ln -s 0.mat "$dir/final.mat" ;;
  sat) cp "$from"/{final.mat,splice_opts} "$dir" ;;
esac
copy-feats "$(features "$dir" "$data")" "ark:$dir/plain"
if [ "$kind" = sat ]; then fmllr "$from/final.mdl" "$given"; fi

if [ "$kind" = mono ]; then
  gmm-init-mono --shared-phones="$lang/phones/sets.int" "--train-feats=$feats" "$lang/topo" \
    "$(feat-to-dim "$feats" - 2>/dev/null || true)" "$dir/1.mdl" "$dir/tree"
else
  acc-tree-stats --ci-phones="$silence" "$from/final.mdl" "$feats" "$given" "$dir/treeacc"
  cluster-phones "$dir/treeacc" "$lang/phones/sets.int" - |
    cat - "$lang/phones/extra_questions.int" | compile-questions "$lang/topo" - "$dir/questions"
  build-tree --max-leaves="$leaves" "$dir/treeacc" "$lang/phones/roots.int" "$dir/questions" \
    "$lang/topo" "$dir/tree"
  gmm-init-model "$dir/tree" "$dir/treeacc" "$lang/topo" "$dir/1.mdl"
  convert-ali "$from/final.mdl" "$dir/1.mdl" "$dir/tree" "$given" "$ali"
fi
awk 'NR == FNR { id[$1] = $2; next } { for (i = 2; i <= NF; i++) $i = id[$i]; print }' \
  "$lang/words.txt" "$data/text" |
  compile-train-graphs --read-disambig-syms="$lang/phones/disambig.int" "$dir/tree" "$dir/1.mdl" \
    "$lang/L.fst" ark:- "ark:$dir/fsts"
if [ "$kind" = mono ]; then align-equal-compiled "ark:$dir/fsts" "$feats" "$ali"; fi

for pass in $(seq "$iterations"); do
  model=$dir/$pass.mdl
  if [[ " $realign " == *" $pass "* ]]; then
    gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 --retry-beam=40 \
      "$model" "ark:$dir/fsts" "$feats" "$ali"
  fi
  if [[ " $refine " == *" $pass "* ]]; then
    case $kind in
      lda) mllt "$model" ;;
      sat) fmllr "$model" "$ali" ;;
    esac
  fi
  gmm-acc-stats-ali "$model" "$feats" "$ali" - |
    gmm-est --mix-up=$((pass <= growing ? gaussians * pass / growing : 0)) "$model" - \
      "$dir/$((pass + 1)).mdl"
done
ln -s $((iterations + 1)).mdl "$dir/final.mdl"
if [ "$kind" = sat ]; then
  ali-to-post "$ali" ark:- |
    gmm-acc-stats-twofeats "$dir/final.mdl" "$feats" "$plain" ark,s,cs:- - |
    gmm-est --remove-low-count-gaussians=false "$dir/final.mdl" - "$dir/final.alimdl"
fi

rm -f "$dir"/{plain,adapted}
echo "$nj" >"$dir/num_jobs"
if [ "$nj" = 1 ]; then
  gzip -1 <"$dir/ali" >"$dir/ali.1.gz"
  if [ "$kind" = sat ]; then cp "$dir/trans" "$dir/trans.1"; fi
  exit
fi
split_data "$data" "$nj"
for job in $(seq "$nj"); do
  copy-int-vector "$ali" ark,t:- |
    awk 'NR == FNR { wanted[$1]; next } $1 in wanted' "$data/split$nj/$job/utt2spk" - |
    copy-int-vector ark:- "ark:| gzip -c >$dir/ali.$job.gz"
  if [ "$kind" = sat ]; then
    subset-feats --include="$data/split$nj/$job/spk2utt" "ark:$dir/trans" "ark:$dir/trans.$job"
  fi
done
