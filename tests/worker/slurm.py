"""A real Slurm with one node and two GPUs. It lives in namespaces of its own, and its only network is loopback.

The node has its own host name, processes and mounts, so it is as far from the tests as one machine allows.
"""

import os
import shutil
import subprocess

from tests.machine.watching import eventually

NODE = "node1"
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_UNSHARE = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_CLIENTS = ("srun", "salloc", "squeue", "scancel", "scontrol", "sinfo")

_CONFIGURATION = """\
ClusterName=tests
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/prolog
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=all Nodes={node} Default=YES State=UP
"""
# The shell is the first process of the namespace, so all of Slurm ends when its input closes. glibc resolves no IPv4
# address while 127.0.0.1 is the machine's only one, so loopback gets a second.
_START = f"""
hostname {NODE}
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none unshared
mknod gpu0 c 1 3
mknod gpu1 c 1 5
mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" --pid-file "$PWD/munge.pid" \
  --log-file "$PWD/munge.log" --seed-file "$PWD/munge.seed"
slurmctld -D &
slurmd -D &
touch started
read -r _
"""


def why_no_slurm():
    needed = ("slurmctld", "slurmd", "munged", "unshare", "nsenter", "ip", *_CLIENTS)
    if missing := [program for program in needed if not shutil.which(program, path=_PATH)]:
        return f"{missing[0]} is not installed. `.ci/run` installs Slurm"
    if os.geteuid() or subprocess.run([*_UNSHARE, "true"], capture_output=True, check=False).returncode:
        return "Slurm needs root, and namespaces that keep it off the network"
    return None


class Slurm:
    """With `env` set, `srun` and the other clients reach this cluster."""

    def __init__(self, folder):
        #: The node has another, empty file system at this path.
        self.unshared = folder / "unshared"
        self._folder = folder
        for name in ("state", "spool", "unshared", "bin"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(node=NODE, folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        # The stand-in for the CUDA driver reads this variable, so the node has two GPUs whatever the tests' side has.
        self._write_script("prolog", "echo export FAKE_GPUS=90 90")
        env = {"PATH": _PATH, "SLURM_CONF": str(folder / "slurm.conf")}
        with (folder / "log").open("w") as log:
            self._daemons = subprocess.Popen(
                [*_UNSHARE, "bash", "-ec", _START], cwd=folder, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        for client in _CLIENTS:
            enter = f"nsenter --net=/proc/{self._daemons.pid}/ns/net"
            self._write_script(f"bin/{client}", f'exec {enter} {shutil.which(client)} "$@"')
        self.env = {**env, "PATH": f"{folder}/bin:{os.environ['PATH']}"}

    def __enter__(self):
        if not eventually(lambda: (self._folder / "started").exists() and self.run("sinfo", "-ho", "%T") == ["idle"]):
            self.__exit__()
            raise AssertionError((self._folder / "log").read_text())
        return self

    def __exit__(self, *_):
        self._daemons.communicate()

    def run(self, *command):
        """The words that a client prints."""
        return subprocess.run(command, env=self.env, capture_output=True, text=True, check=False).stdout.split()

    @property
    def jobs(self):
        """The state of each job that waits or holds the node."""
        return self.run("squeue", "-ho", "%T")

    @property
    def job_count(self):
        """How many jobs there have been. The queue forgets jobs that have ended, so this goes by the next job's id."""
        words = self.run("scontrol", "show", "config")
        return int(words[words.index("NEXT_JOB_ID") + 2]) - 1

    def set_open(self, is_open):
        """While the cluster is closed, it takes jobs into its queue and starts none."""
        self.run("scontrol", "update", "PartitionName=all", f"State={'UP' if is_open else 'DOWN'}")

    def cancel_all(self):
        self.run("scancel", "--user=root")

    def _write_script(self, name, line):
        (self._folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (self._folder / name).chmod(0o755)
