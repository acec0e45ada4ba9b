#!/usr/bin/env bash
# A one-node SLURM with two fake GPUs, which lives until its standard input closes.
# Run it in new mount, network and process namespaces: it then has only loopback, hides the
# machine's own configuration in place of changing it, and leaves no daemon behind.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Start this under unshare, as test_slurm.py does." >&2; exit 1; }
folder=$1
node=$(hostname -s)

ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # getaddrinfo wants an address besides 127.0.0.1.
mkdir -p "$folder"/{etc,state,spool}
mount --bind "$folder/etc" /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge
mknod "$folder/gpu0" c 1 3
mknod "$folder/gpu1" c 1 3

echo "Name=gpu Type=fake File=$folder/gpu[0-1]" > /etc/slurm/gres.conf
echo "CgroupPlugin=cgroup/v1" > /etc/slurm/cgroup.conf
cat > /etc/slurm/slurm.conf <<END
ClusterName=rltrials
SlurmctldHost=$node(127.0.0.1)
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/cgroup
KillWait=2
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:fake:2
PartitionName=plain Nodes=ALL Default=YES State=UP
PartitionName=accelerated Nodes=ALL State=UP
END

mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$folder/munge.log" --seed-file /run/munge/seed
slurmctld
slurmd
for _ in $(seq 120); do
    [[ $(sinfo --noheader --partition plain --format %t) == idle ]] && echo ready && break
    sleep 0.5
done
exec >&-
cat > /dev/null
