#!/usr/bin/env bash
# A SLURM with two nodes of two fake GPUs each, which lives until its standard input closes.
# Run it in new mount, network and process namespaces: it then reaches no network, hides the
# machine's own configuration in place of changing it, and leaves no daemon behind. Each node has
# namespaces of its own within those, and its first process is named in FOLDER/NODE.pid.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Start this under unshare, as conftest.py does." >&2; exit 1; }
folder=$1
controller=$(hostname -s)

ip link set lo up
ip link add cluster type bridge
ip addr add 10.0.0.100/24 dev cluster
ip link set cluster up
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
SlurmctldHost=$controller(10.0.0.100)
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool/%n
SlurmdPidFile=$folder/slurmd-%n.pid
SlurmdTimeout=15
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd-%n.log
ProctrackType=proctrack/cgroup
KillWait=2
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node[1-2] NodeAddr=10.0.0.[1-2] CPUs=8 RealMemory=16000 Gres=gpu:fake:2
PartitionName=plain Nodes=ALL Default=YES State=UP
PartitionName=accelerated Nodes=ALL State=UP
PartitionName=urgent Nodes=ALL PriorityTier=9 State=UP
END

mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$folder/munge.log" --seed-file /run/munge/seed
slurmctld
for number in 1 2; do
    node=node$number
    ip netns add $node
    ip link add $node type veth peer name eth0 netns $node
    ip link set $node master cluster up
    ip -n $node addr add 10.0.0.$number/24 dev eth0
    ip -n $node link set eth0 up
    ip -n $node link set lo up
    # `ip netns exec` would hide the cgroups. The shell stays, to reap orphans.
    nsenter --net=/run/netns/$node unshare --uts --pid --mount-proc --kill-child \
        bash -c "hostname $node; slurmd -D & wait" > /dev/null 2>&1 &
    echo $! > "$folder/$node.pid"
done
for _ in $(seq 120); do
    [[ $(sinfo --noheader --partition plain --format "%D %t") == "2 idle" ]] && echo ready && break
    sleep 0.5
done
exec >&-
cat > /dev/null
