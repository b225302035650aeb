#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster of its own, which listens on loopback only.
# It needs Debian's slurm-wlm and munge, or their like, and touches nothing outside its folder.
# Usage: tests/with_slurm.sh ./run.sh --cmd utils/slurm.sh
set -euo pipefail
PATH=$PATH:/usr/sbin
home=$(mktemp -d /tmp/slurm.XXXXXX) # short, because it holds sockets
chmod 755 "$home"                   # or munged refuses it
daemons=()
stop() {
  kill -KILL "${daemons[@]}" 2>/dev/null || true # slurmd may wait for ever on a gentler signal
  wait 2>/dev/null
  rm -rf "$home"
}
trap stop EXIT

read -r controller_port node_port < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held))')

export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=pyspk
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=4096
PartitionName=main Nodes=node Default=YES
CONF

mkdir "$home/state" "$home/spool"
mungekey --create --keyfile "$home/munge.key"
munged --foreground --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munged.pid" --seed-file "$home/munged.seed" >"$home/munged.log" 2>&1 &
daemons+=($!)
await() {
  for _ in {1..100}; do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.1
  done
  tail "$home"/*.log >&2
  echo "$0: Slurm did not start" >&2
  exit 2
}
await test -S "$home/munge.socket"
slurmctld -D >"$home/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N node >"$home/slurmd.log" 2>&1 &
daemons+=($!)
is_idle() { [ "$(sinfo --noheader --format %t)" = idle ]; }
await is_idle

"$@"
