#!/bin/bash
# Runs a two-node Slurm in the current folder, hangs a job on it, and leaves offsight's answers in files.
# Usage, in namespaces of its own that end with it: slurm.sh OFFSIGHT PROGRAM
set -eu
offsight=$1 program=$2 here=$PWD
hostname localhost
ip link set lo up
# Without an address besides 127.0.0.1, getaddrinfo finds none.
ip address add 127.0.0.2/8 dev lo

mkdir state n1 n2
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
StateSaveLocation=$here/state
SlurmctldPidFile=$here/controller.pid
SlurmctldLogFile=$here/controller.log
SlurmdSpoolDir=$here/%n
SlurmdPidFile=$here/%n.pid
SlurmdLogFile=$here/%n.log
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
END
export SLURM_CONF=$here/slurm.conf PATH=$PATH:/usr/sbin

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || { echo "it never came to: $*"; tail -n 20 ./*.log; exit 1; }
        sleep 0.1
    done
}
are_idle() { [ "$(sinfo --noheader --Node --format=%T 2>/dev/null | grep -cx idle)" = 2 ]; }
are_ready() { [ "$(find . -maxdepth 1 -name 'ready.*' | wc -l)" = 4 ]; }
# Usage: ask FILE ARGUMENT...
ask() { "$offsight" "${@:2}" --slurm "$job" --node-timeout 240 >"$1" 2>&1 || true; }
# Only ranks that run can be in a deadlock. They are then stopped, to stay as they are while the answers are compared.
has_hung() {
    ask whole.txt explain
    grep -q '^ranks 0-1,3 wait in MPI_Barrier' whole.txt && grep -q '^cycle of waits' whole.txt || return
    kill -STOP $ranks
    ask stopped.txt explain
    grep -q '^ranks 0-1,3 wait in MPI_Barrier' stopped.txt && return
    kill -CONT $ranks
    return 1
}

slurmctld -D >/dev/null 2>&1 &
eventually scontrol ping >/dev/null 2>&1
slurmd -D -N n1 >/dev/null 2>&1 &
slurmd -D -N n2 >/dev/null 2>&1 &
second=$!
eventually are_idle
srun --mpi=pmi2 --nodes=2 --ntasks=4 --ntasks-per-node=2 "$program" ring >job.log 2>&1 </dev/null &
eventually are_ready
job=$(squeue --noheader --format=%A) ranks=$(echo ready.* | sed 's/ready\.//g')
eventually has_hung

ask values.txt eval steps '"$(touch run) `touch run`"[0]'
ask one.txt eval --rank 3 me

# On the second node, the helper is killed as soon as it has said who it is.
cat >mortal <<END
#!/bin/bash
[ "\$SLURMD_NODENAME" = n2 ] || exec "$offsight" "\$@"
"$offsight" "\$@" | head -n 1
kill -KILL \$\$
END
chmod +x mortal
ask killed.txt explain --node-program "$here/mortal"

# Now the node itself is gone, though Slurm does not know that yet.
kill -KILL $second
ask dead.txt eval steps
