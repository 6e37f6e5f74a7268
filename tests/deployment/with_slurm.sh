#!/usr/bin/env bash
# Runs a command beside a real one-node SLURM: with_slurm.sh COMMAND...
#
# Needs root, and Debian's slurm-wlm, slurm-wlm-torque, munge and iproute2. The daemons live in
# namespaces of their own: they see only loopback, change nothing in /etc, and end with the command.
set -euo pipefail

if [ "$$" != 1 ]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

ip link set lo up
# Name lookups fail while 127.0.0.1 is a machine's only address.
ip address add 127.0.0.2/8 dev lo

# The jobs' inner srun does not inherit SLURM_CONF, so the files go where SLURM looks for them.
mkdir -p /run/munge
for directory in /etc/slurm /run/munge /var/lib/slurm; do
    mount -t tmpfs -o mode=755 tmpfs "$directory"
done
state=/var/lib/slurm
node=$(hostname -s)
cat >/etc/slurm/slurm.conf <<EOF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=5
MinJobAge=3600
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=test Nodes=ALL Default=YES MaxTime=INFINITE State=UP
EOF

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --log-file "$state/munged.log" \
    --seed-file "$state/munged.seed" 2>/dev/null
slurmctld
slurmd

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.5
done
tail "$state"/*.log >&2
exit 1
