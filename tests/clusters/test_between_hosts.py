"""Scheduler and workers on different networks: two namespaces with a cable between them."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.waiting import wait_for

LOGIN, NODE, FABRIC = "10.213.0.1", "10.213.0.2", "10.214.0.2"

# Without root this needs a user namespace, where Slurm's daemons refuse to run. Local jobs then
# stand in, and they cross the cable only where an interface is named.
AS_ROOT = os.geteuid() == 0

# This runs on the login host, whose ports the test's own process cannot reach.
SESSION = """
    import contextlib, json, os, sys

    import dask_offload
    from distributed import get_worker
    from support.jupyter import Jupyter
    from support.slurm_site import SlurmSite

    home, python, kind, interface = sys.argv[1:]
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(SlurmSite()).env if kind == "slurm" else {}
        jupyter = stack.enter_context(Jupyter(home, settings={"slurm_defaults": {}}, env=env))
        os.environ["JUPYTER_DATA_DIR"] = jupyter.env["JUPYTER_DATA_DIR"]
        jupyter.create("cut", kind, jobs=1, python=python, scheduler_interface="lo")
        jupyter.create("far", kind, python=python, interface=interface or None)
        one_way = {"interface": "fabric", "scheduler_interface": "cable"}
        jupyter.create("deaf", kind, jobs=1, python=python, **one_way)
        with dask_offload.connect("far") as client:
            seen = {
                "result": client.submit(sum, client.scatter([[1, 2, 3]])[0]).result(90),
                "dialled": client.submit(lambda: get_worker().scheduler.address).result(),
                "networks": client.run(os.readlink, "/proc/self/ns/net"),
                "own": os.readlink("/proc/self/ns/net"),
                "cut": jupyter.until_state("cut", "failed")["message"],
                "deaf": jupyter.until("deaf", lambda c: c["warnings"], "a warning")["warnings"],
                "far": jupyter.get("far")["warnings"],
            }
    print(json.dumps(seen))
"""


@contextlib.contextmanager
def namespace(*command):
    """The pid of a process that holds a new network namespace open."""
    with subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE) as holder:
        wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n", "a namespace")
        yield holder.pid


@pytest.mark.slow
def test_addresses_and_tls_work_between_hosts(tmp_path):
    with namespace("unshare", "--net", *([] if AS_ROOT else ["--map-root-user"])) as login:
        as_its_root = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        on_login = ["nsenter", f"--target={login}", "--net", *as_its_root]
        with namespace(*on_login, "unshare", "--net") as node:
            on_node = f"nsenter --target={node} --net"
            cable = f"""
                ip link add cable type veth peer name cable netns {node}
                ip address add {LOGIN}/24 dev cable; ip link set cable up; ip link set lo up
                ip route add default via {NODE}
                {on_node} ip address add {NODE}/24 dev cable
                {on_node} ip link set cable up; {on_node} ip link set lo up
                {on_node} ip link add fabric type veth peer name switch
                {on_node} ip address add {FABRIC}/24 dev fabric; {on_node} ip link set fabric up
                ip route add unreachable {FABRIC}
            """
            env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
            subprocess.run([*on_login, "sh", "-ec", cable], check=True, env=env)
            python = tmp_path / "python"
            python.write_text(
                f'#!/bin/sh\ntest "$2" = job && exec {on_node} {sys.executable} "$@"\n'
                f'exec {sys.executable} "$@"\n'
            )
            python.chmod(0o755)
            session = [sys.executable, "-c", textwrap.dedent(SESSION), tmp_path, python]
            session += ["slurm", ""] if AS_ROOT else ["local", "cable"]
            output = subprocess.check_output([*on_login, *session], cwd=Path(__file__).parents[1])
    seen = json.loads(output)
    assert seen["result"] == 6
    assert seen["dialled"].startswith(f"tls://{LOGIN}:")
    ((worker, network),) = seen["networks"].items()
    assert worker.startswith(f"tls://{NODE}:")
    assert network != seen["own"]
    assert "cannot reach the scheduler at tls://127.0.0.1:" in seen["cut"]
    assert f"at tls://{FABRIC}:" in seen["deaf"][0]
    assert "results cannot be fetched" in seen["deaf"][0]
    assert seen["far"] == []
