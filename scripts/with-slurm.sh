#!/usr/bin/env bash
# Runs a command beside a Slurm cluster of one node, which lives in a temporary folder and ends with the command.
# It needs Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
PATH=$PATH:/usr/sbin

home=$(mktemp -d)
chmod 755 "$home"
daemons=()
finish() {
    status=$?
    timeout 10 scancel --me 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    [ "$status" -eq 0 ] || tail -n 15 "$home"/*.log >&2
    rm -rf "$home"
}
trap finish EXIT

host=$(hostname -s)
export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=$host Default=YES
CONF
mkdir "$home/state" "$home/spool"

mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
    --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" >"$home/munged.log" 2>&1 &
daemons+=($!)
timeout 20 sh -c 'until [ -S "$0" ]; do sleep 0.1; done' "$home/munge.socket"
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$home/$daemon.log" 2>&1 &
    daemons+=($!)
done
timeout 60 sh -c 'until sinfo --noheader --format=%T 2>/dev/null | grep -qx idle; do sleep 0.2; done'

"$@"
