#!/usr/bin/env bash
# Usage: steps/train.sh mono|deltas|lda|sat leaves gaussians data lang ali-dir exp
# A short schedule of Kaldi's four training scripts. It leaves alignments as two jobs would.
set -euo pipefail
# shellcheck source=/dev/null
. utils/features.sh
kind=$1 leaves=$2 gaussians=$3 data=$4 lang=$5 from=$6 dir=$7
iterations=8 silence=$(cat "$lang/phones/silence.csl") given="ark:gunzip -c $from/ali.*.gz |"
mkdir -p "$dir"
cp "$lang/phones.txt" "$dir"
touch "$dir/cmvn_opts"
if [ "$kind" != mono ]; then
  copy-int-vector "$given" ark,t:- | sort >"$dir/ali"
  given=ark:$dir/ali
fi
posteriors() { ali-to-post "$2" ark:- | weight-silence-post 0 "$silence" "$1" ark:- ark:-; }
fmllr() {
  posteriors "$1" "$2" | gmm-post-to-gpost "$1" "$feats" ark:- ark:- |
    gmm-est-fmllr-gpost --spk2utt="ark:$data/spk2utt" "$1" "$plain" ark,s,cs:- "ark:$dir/new"
  mv "$dir/new" "$dir/trans"
  feats="$plain transform-feats --utt2spk=ark:$data/utt2spk ark:$dir/trans ark:- ark:- |"
}

case $kind in
  lda)
    echo "--left-context=3 --right-context=3" >"$dir/splice_opts"
    statics=$(features "$dir" "$data")
    spliced="${statics%%add-deltas*} splice-feats $(cat "$dir/splice_opts") ark:- ark:- |"
    posteriors "$from/final.mdl" "$given" | acc-lda "$from/final.mdl" "$spliced" ark:- "$dir/lda.acc"
    est-lda --dim=30 "$dir/0.mat" "$dir/lda.acc"
    ln -s 0.mat "$dir/final.mat" ;;
  sat) cp "$from"/{final.mat,splice_opts} "$dir" ;;
esac
plain=$(features "$dir" "$data")
feats=$plain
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
fi
awk 'NR == FNR { id[$1] = $2; next } { for (i = 2; i <= NF; i++) $i = id[$i]; print }' \
  "$lang/words.txt" "$data/text" |
  compile-train-graphs --read-disambig-syms="$lang/phones/disambig.int" "$dir/tree" "$dir/1.mdl" \
    "$lang/L.fst" ark:- "ark:$dir/fsts"

for pass in $(seq $iterations); do
  model=$dir/$pass.mdl
  if [ "$kind$pass" = mono1 ]; then
    align-equal-compiled "ark:$dir/fsts" "$feats" "ark:$dir/ali"
  else
    gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 --retry-beam=40 \
      "$model" "ark:$dir/fsts" "$feats" "ark:$dir/ali"
  fi
  if [ "$kind$pass" = sat3 ]; then fmllr "$model" "ark:$dir/ali"; fi
  gmm-acc-stats-ali "$model" "$feats" "ark:$dir/ali" - |
    gmm-est --mix-up=$((pass < 6 ? gaussians * pass / 5 : 0)) "$model" - "$dir/$((pass + 1)).mdl"
done
ln -s $((iterations + 1)).mdl "$dir/final.mdl"
if [ "$kind" = sat ]; then
  ali-to-post "ark:$dir/ali" ark:- |
    gmm-acc-stats-twofeats "$dir/final.mdl" "$feats" "$plain" ark,s,cs:- - |
    gmm-est --remove-low-count-gaussians=false "$dir/final.mdl" - "$dir/final.alimdl"
fi

split_data "$data" 2
echo 2 >"$dir/num_jobs"
for job in 1 2; do
  copy-int-vector "ark:$dir/ali" ark,t:- |
    awk 'NR == FNR { wanted[$1]; next } $1 in wanted' "$data/split2/$job/utt2spk" - |
    copy-int-vector ark:- "ark:| gzip -c >$dir/ali.$job.gz"
  if [ "$kind" = sat ]; then
    subset-feats --include="$data/split2/$job/spk2utt" "ark:$dir/trans" "ark:$dir/trans.$job"
  fi
done
