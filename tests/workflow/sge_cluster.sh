#!/usr/bin/env bash
# A Grid Engine with one node of two fake GPUs, which lives until its standard input closes.
# Like slurm_cluster.sh, it needs new namespaces, in which it hides the machine's own set-up.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Start this under unshare, as conftest.py does." >&2; exit 1; }
folder=$1
export SGE_ROOT=/var/lib/gridengine SGE_CELL=default
common=$SGE_ROOT/$SGE_CELL/common

hostname node
ip link set lo up
ip addr add 10.0.0.1/24 dev lo
printf '127.0.0.1 localhost\n10.0.0.1 node\n' > "$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts
sed 's/^admin_user.*/admin_user none/' $common/bootstrap > "$folder/bootstrap"
for place in $common /var/spool/gridengine /run; do mount -t tmpfs tmpfs $place; done
mkdir /var/spool/gridengine/{spooldb,qmaster,execd} /run/gridengine
cp "$folder/bootstrap" $common
echo node > $common/act_qmaster
{
    /usr/share/gridengine/scripts/init_cluster $SGE_ROOT $SGE_CELL /var/spool/gridengine/spooldb root
    sge_qmaster
    until qconf -sh; do sleep 0.2; done
    # qconf's options that begin with a capital read a file.
    change() { qconf "$1" "${@:4}" | sed "$3" > "$folder/global"; qconf "$2" "$folder/global"; }
    change -sconf -Mconf 's/^\(min_[ug]id\).*/\1 0/; s/^\(load_report_time\).*/\1 2/; s/^\(login_shells\).*/\1 none/'
    change -ssconf -Msconf 's/^\(schedule_interval\).*/\1 0:0:1/; s/^\(job_load_adjustments\).*/\1 NONE/'
    change -sc -Mc '$a gpu gpu INT <= YES YES 0 0'
    qconf -as node
    sge_execd
    for queue in plain accelerated; do
        change -sq -Aq "s/^\(qname\).*/\1 $queue/; s/^\(hostlist\).*/\1 node/; s/^\(slots\).*/\1 4/
            s/^\(load_thresholds\|pe_list\).*/\1 NONE/; s/^\(complex_values\).*/\1 gpu=2/"
    done
} > "$folder/sge.log" 2>&1
echo ready
exec >&-
cat > /dev/null
