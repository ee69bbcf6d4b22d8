"""A real one-node Slurm cluster on loopback, with a private key, ports and state. Needs root."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import which

import psutil

from support.studies import wait_until

CONFIG_TEMPLATE = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=86400
KillWait=10
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=20000
PartitionName=main Nodes={host} Default=YES State=UP
"""


@dataclass(frozen=True)
class SlurmCluster:
    """A client of a running test cluster."""

    variables: dict[str, str]
    """The environment variables that direct Slurm commands to this cluster."""

    def run_client(self, *command):
        """Run the Slurm `command` against this cluster, and return its stdout."""
        return subprocess.run(command, env=self.variables, capture_output=True, text=True).stdout


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_cluster():
    """Start the daemons and yield a `SlurmCluster`. Cancel its jobs and stop them on exit."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        directory.chmod(0o755)
        key_path = directory / "munge.key"
        key_path.write_bytes(os.urandom(128))
        key_path.chmod(0o400)
        host = socket.gethostname().partition(".")[0]
        ports = [_find_free_port(), _find_free_port()]
        config_path = directory / "slurm.conf"
        config_path.write_text(CONFIG_TEMPLATE.format(directory=directory, host=host, ports=ports))
        variables = {"PATH": os.environ["PATH"], "SLURM_CONF": str(config_path)}
        log_path = directory / "log"
        log_file = stack.enter_context(log_path.open("w"))

        def start_daemon(*command):
            process = psutil.Popen(command, env=variables, stdout=log_file, stderr=log_file)
            stack.callback(process.wait, 60)
            stack.callback(process.terminate)

        socket_path = directory / "munge.socket"
        file_flags = (f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start_daemon("munged", "--foreground", f"--socket={socket_path}", *file_flags)
        wait_until(socket_path.exists, 20)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D")

        # The executor unsets SLURM_CONF inside a job, and srun would then search for a cluster.
        srun_wrapper = directory / "bin/srun"
        srun_wrapper.parent.mkdir()
        srun_wrapper.write_text(f'#!/bin/sh\nSLURM_CONF={config_path} exec {which("srun")} "$@"\n')
        srun_wrapper.chmod(0o755)
        cluster = SlurmCluster(variables | {"PATH": f"{srun_wrapper.parent}:{variables['PATH']}"})
        try:
            wait_until(lambda: "idle" in cluster.run_client("sinfo", "--noheader"), 60)
        except AssertionError:
            raise AssertionError(log_path.read_text()) from None
        stack.callback(cluster.run_client, "scancel", "--partition=main")
        yield cluster
