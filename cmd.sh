# shellcheck shell=bash
# The default of run.sh's --cmd. run.pl means this machine, where steps use --nj threads.
export train_cmd=run.pl
