#!/usr/bin/env bash
# Usage: steps/decode.sh [--nj N] [--transform-dir DIR] graph-dir data decode-dir
# It leaves the best paths in hyp.txt. The beam and the scale are those of pyspk's decoder.
set -euo pipefail
# shellcheck source=/dev/null
. utils/features.sh
nj=2 transform_dir=
while [[ $1 == --* ]]; do
  name=${1#--}
  printf -v "${name//-/_}" %s "$2"
  shift 2
done
graph=$1 data=$2 dir=$3 model=$(dirname "$3")
mkdir -p "$dir"
split_data "$data" "$nj"
[ "$(cat "$graph/num_pdfs")" = "$(am-info "$model/final.mdl" | awk '/pdfs/ { print $NF }')" ]

feats=$(features "$model" "$data/split$nj/JOB")
if [ -n "$transform_dir" ]; then
  transforms=ark:$transform_dir/trans.JOB theirs=$(cat "$transform_dir/num_jobs")
  if [ "$theirs" != "$nj" ]; then
    transforms=scp:$dir/trans.scp
    for job in $(seq "$theirs"); do cat "$transform_dir/trans.$job"; done |
      copy-feats ark:- "ark,scp:$dir/trans.ark,$dir/trans.scp"
  fi
  feats+=" transform-feats --utt2spk=ark:$data/split$nj/JOB/utt2spk $transforms ark:- ark:- |"
fi
for job in $(seq "$nj"); do
  gmm-latgen-faster --max-active=7000 --beam=30 --lattice-beam=2 --acoustic-scale=0.1 \
    --allow-partial=true --word-symbol-table="$graph/words.txt" "$model/final.mdl" \
    "$graph/HCLG.fst" "${feats//JOB/$job}" "ark:|gzip -c > $dir/lat.$job.gz"
done
lattice-best-path --acoustic-scale=0.1 "ark:gunzip -c $dir/lat.*.gz |" ark,t:- |
  awk 'NR == FNR { word[$2] = $1; next } { for (i = 2; i <= NF; i++) $i = word[$i]; print }' \
    "$graph/words.txt" - | sort >"$dir/hyp.txt"
