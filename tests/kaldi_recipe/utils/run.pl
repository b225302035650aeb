#!/usr/bin/env bash
# Takes its arguments as Kaldi's launchers do: pasted unquoted into a line, with JOB replaced
# everywhere. Like queue.pl, it passes on only PATH, and sources path.sh.
echo "$*" >>launched
while [[ $1 == -* ]]; do shift 2; done
last=${1#JOB=1:} log=$2
shift 2
for job in $(seq "$last"); do
  line="mkdir -p \$(dirname $log); (. ./path.sh; $*) >$log 2>&1"
  env -i PATH="$PATH" bash -c "${line//JOB/$job}" &
done
status=0
for pid in $(jobs -p); do wait "$pid" || status=1; done
exit $status
