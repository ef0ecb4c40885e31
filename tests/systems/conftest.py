import contextlib
import shlex
import shutil

import pytest

from support.jupyter import Jupyter
from support.sites.grid_engine import GridEngine
from support.sites.local import Local
from support.sites.slurm import Slurm
from support.sites.stand_ins import Lsf, Pbs
from support.waiting import wait_for

SITES = {site.kind: site for site in (Local, GridEngine, Pbs, Lsf)}
# A file named `lose` costs one submission its answer, and one named `down` fails each listing.
WRAPPERS = {
    "submit": 'case "$*" in *-check*) ;; *) rm {flags}/lose 2>&- && exec >/dev/null;; esac',
    "lister": '[ ! -e {flags}/down ] || {{ echo "The server is away." >&2; exit 1; }}',
}


@pytest.fixture(scope="session")
def sites(request):
    """Gives the site of a kind, which is started at its first use."""
    made = {}
    with contextlib.ExitStack() as stack:

        def site_of(kind):
            if kind == "slurm":
                return Slurm(request.getfixturevalue("slurm"))
            if kind not in made:
                made[kind] = stack.enter_context(SITES[kind]())
            return made[kind]

        yield site_of


def _serve(site, home):
    (home / "flags").mkdir(parents=True)
    commands = {}
    for role, line in WRAPPERS.items() if site.submit else ():
        name = getattr(site, role)
        real = shutil.which(name, path=site.env["PATH"])
        line = line.format(flags=shlex.quote(str(home / "flags")))
        (home / name).write_text(f'#!/bin/sh\n{line}\nexec {real} "$@"\n')
        (home / name).chmod(0o755)
        commands[name] = str(home / name)
    if site.kind != "slurm":
        commands["sbatch"] = "/no/slurm/here"
    usual = {f"{site.kind}_defaults": {"interface": "lo"}, "commands": commands}
    env = {**site.env, "TZ": "Asia/Tokyo", "OF_JUPYTER": "a 'b' $c\nd"}
    server = Jupyter(home, settings=usual, env=env)
    server.site, server.flags = site, home / "flags"
    return server


@pytest.fixture(scope="session")
def servers(sites, tmp_path_factory):
    """Gives the server that has only the system of a kind, and that site as its `site`."""
    made = {}
    with contextlib.ExitStack() as stack:

        def server_of(kind):
            if kind not in made:
                home = tmp_path_factory.mktemp(kind) / "a user's home"
                made[kind] = stack.enter_context(_serve(sites(kind), home))
            return made[kind]

        yield server_of


@pytest.fixture
def start_jupyter(tmp_path, monkeypatch):
    """For a test that needs settings of its own, and no Slurm."""
    with contextlib.ExitStack() as stack:

        def start(**options):
            server = stack.enter_context(Jupyter(tmp_path, **options))
            monkeypatch.setenv("JUPYTER_DATA_DIR", server.env["JUPYTER_DATA_DIR"])
            monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
            return server

        yield start


@pytest.fixture
def server(kind, servers, monkeypatch):
    """Each test finds it with no cluster, and fails if a job or a process outlives its clusters."""
    server = servers(kind)
    monkeypatch.setenv("JUPYTER_DATA_DIR", server.env["JUPYTER_DATA_DIR"])
    monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
    stranger = server.site.submit_other("dask-a-00000000")
    yield server
    try:
        for flag in server.flags.iterdir():
            flag.unlink()
        server.delete_clusters()
        wait_for(lambda: [job.id for job in server.site.jobs()] == [stranger], "only the other job")
        wait_for(lambda: not server.cluster_processes(), "the clusters' processes to end")
    finally:
        server.site.clear()
