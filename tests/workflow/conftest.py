import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest


@pytest.fixture
def for_cluster(lab, tmp_path):
    """Snakemake does not quote the path of Python, and the checkout's may have a space."""
    (tmp_path / "venv").symlink_to(sys.prefix)
    lab.python = tmp_path / "venv/bin/python"


@pytest.fixture
def start_cluster(lab, for_cluster, tmp_path):
    """Makes the lab's commands run beside a cluster of this test's own."""

    @contextmanager
    def start(script):
        spaces = ["--mount", "--net", "--pid", "--uts"]
        # Grid Engine hands its own variables on to jobs.
        command = [
            "env",
            "-i",
            "PATH=/usr/sbin:/usr/bin:/sbin:/bin",
            "unshare",
            *spaces,
            "--mount-proc",
            "--kill-child",
            "bash",
        ]
        command += [Path(__file__).with_name(script), tmp_path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
            assert cluster.stdout.readline() == b"ready\n"
            (first,) = psutil.Process(cluster.pid).children()
            lab.prefix = ["nsenter", f"--target={first.pid}", *spaces, f"--wd={lab.folder}"]
            yield

    return start
