# shellcheck shell=bash
# The default of run.sh's --cmd. run.pl alone means the cores of this machine. For a cluster, use
# "utils/slurm.sh --mem 2G", or any launcher of Kaldi's.
export train_cmd=run.pl
