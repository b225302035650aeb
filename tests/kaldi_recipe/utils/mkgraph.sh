#!/usr/bin/env bash
# Usage: utils/mkgraph.sh lang model-dir graph-dir
set -euo pipefail
lang=$1 model=$2 dir=$3
mkdir -p "$dir/phones"
fact() { tree-info "$model/tree" | awk -v name="$1" '$1 == name { print $2 }'; }
fsttablecompose "$lang/L_disambig.fst" "$lang/G.fst" | fstdeterminizestar --use-log=true |
  fstminimizeencoded | fstpushspecial |
  fstcomposecontext --context-size="$(fact context-width)" \
    --central-position="$(fact central-position)" \
    --read-disambig-syms="$lang/phones/disambig.int" "$dir/ilabels" |
  fstarcsort --sort_type=ilabel >"$dir/CLG.fst"
make-h-transducer --disambig-syms-out="$dir/tids" "$dir/ilabels" "$model/tree" "$model/final.mdl" |
  fsttablecompose - "$dir/CLG.fst" | fstdeterminizestar --use-log=true | fstrmsymbols "$dir/tids" |
  fstrmepslocal | fstminimizeencoded |
  add-self-loops --self-loop-scale=0.1 --reorder=true "$model/final.mdl" |
  fstconvert --fst_type=const >"$dir/HCLG.fst"
cp "$lang"/{words,phones}.txt "$dir"
cp "$lang"/phones/{align_lexicon.int,silence.csl} "$dir/phones"
fact num-pdfs >"$dir/num_pdfs"
