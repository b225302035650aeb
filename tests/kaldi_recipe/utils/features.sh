# shellcheck shell=bash
# features MODEL-DIR DATA prints the specifier from which Kaldi's scripts read a model's features.
features() {
  local line
  line="ark,s,cs:apply-cmvn $(cat "$1/cmvn_opts" 2>/dev/null) --utt2spk=ark:$2/utt2spk"
  line+=" scp:$2/cmvn.scp scp:$2/feats.scp ark:- |"
  if [ -f "$1/final.mat" ]; then
    line+=" splice-feats $(cat "$1/splice_opts" 2>/dev/null) ark:- ark:- |"
    line+=" transform-feats $1/final.mat ark:- ark:- |"
  else
    line+=" add-deltas $(cat "$1/delta_opts" 2>/dev/null) ark:- ark:- |"
  fi
  echo "$line"
}

# split_data DATA N cuts by speaker, into DATA/splitN/1 and so on.
split_data() {
  local job name
  for job in $(seq "$2"); do
    mkdir -p "$1/split$2/$job"
    split --number "r/$job/$2" "$1/spk2utt" >"$1/split$2/$job/spk2utt"
    for name in utt2spk feats.scp cmvn.scp text; do
      awk 'NR == FNR { for (i = 1; i <= NF; i++) wanted[$i]; next } $1 in wanted' \
        "$1/split$2/$job/spk2utt" "$1/$name" >"$1/split$2/$job/$name"
    done
  done
}
