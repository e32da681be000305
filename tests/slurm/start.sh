#!/usr/bin/env bash
# A one-node Slurm on loopback, with all its files in the folder $1 and its ports at $2 and $3.
# It runs until this script is ended. Needs root, and Debian's slurm-wlm and munge.
set -euo pipefail
home=$1
mkdir -p "$home"/{state,spool}
head -c 1024 /dev/urandom >"$home/munge.key"
chmod 600 "$home/munge.key"
export SLURM_CONF="$home/slurm.conf"
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MpiDefault=none
GresTypes=gpu
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000 Gres=gpu:1
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
EOF
echo "Name=gpu File=/dev/null" >"$home/gres.conf" # so that a job can ask for one

trap 'kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
    --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" &
until [ -S "$home/munge.socket" ]; do sleep 0.1; done
slurmctld -D &
slurmd -D -N node &
wait
