"""A walltime is a minute at least, so the jobs of all systems wait for theirs side by side."""

import pytest
from kinds import IDLE, OTHERS

from support.jupyter import live
from support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("walltimes")]


@pytest.fixture(scope="module")
def started(servers):
    """By kind: its server, and the first job of each cluster."""
    found = {}
    for kind in ("slurm", *OTHERS):
        server = servers(kind)
        server.create("stuck", kind, jobs=1, walltime="1m", **IDLE)
        if kind in OTHERS:  # tests/clusters has Slurm's renewal
            server.create("renewed", kind, jobs=1, walltime="1m")
        names = [cluster["name"] for cluster in server.call("GET", "clusters")]
        found[kind] = server, {n: server.until(n, live, "a job")["jobs"][0]["id"] for n in names}
    yield found
    for server, _ in found.values():
        server.delete_clusters()
    for server, _ in found.values():
        wait_for(lambda server=server: not server.site.jobs(), "an empty queue")


@pytest.mark.parametrize("kind", OTHERS)
def test_a_job_is_renewed_and_that_is_no_failure(started, kind):
    server, first = started[kind]

    def is_renewed(cluster):
        return cluster["workers"] and first["renewed"] not in [job["id"] for job in live(cluster)]

    server.until("renewed", is_renewed, "a successor")
    assert server.record("renewed")["start"]["retry"]["attempt"] == 0
    server.call("DELETE", "clusters/renewed")


@pytest.mark.parametrize("kind", [*OTHERS, "slurm"])
def test_a_job_that_reaches_its_walltime_says_so(started, kind):
    server, first = started[kind]

    def why(cluster):
        ended = (job for job in cluster["jobs"] if job not in live(cluster))
        return next((job["explanation"] for job in ended if job["id"] == first["stuck"]), None)

    assert why(server.until("stuck", why, "its end")) == "It reached its walltime of 1 min."
