"""What the cluster's status says of background cells, and what a cell is warned of."""

import re

from dask_offload.cli.views import cluster_text
from dask_offload.client.card import as_html
from dask_offload.model.status import Cluster
from support.cells import START
from support.kernel import Kernel
from support.waiting import wait_for


def test_cells_are_listed_warned_and_cancelled(server):
    def listed(*states):
        def are_so(cluster):
            return [each["state"] for each in cluster["background"]] == list(states)

        return server.until("long", are_so, f"cells that are {states}")

    server.create("long", "slurm", jobs=0, walltime="2h")
    with Kernel(server, notebook="night.ipynb") as kernel:
        kernel.run(START)
        first = kernel.cell("%%offload long -b\nsteps = 1 < 2; print('begun'); time.sleep(600)")
        assert "lacks keep_running" in first.stderr
        assert "long is scaled to no jobs, so no cell starts" in first.stderr
        text = cluster_text(Cluster(**listed("waiting")), None)
        assert re.search(r"\[2\] of night.ipynb, `steps = .*`, has waited .* for its job", text)

        second = kernel.cell("%%offload long -b\nsteps = 2")
        server.scale("long", 1)
        server.until("long", lambda cluster: cluster["kernels"], "its remote kernel")
        cluster = listed("running", "waiting")
        running, behind = cluster["background"]
        assert (running["kernel"], behind["behind"]) == (cluster["kernels"][0]["id"], 2)
        assert "1 &lt; 2" in as_html(Cluster(**cluster))
        wait_for(lambda: "begun" in first.stdout, "the cell to begin")
        assert re.search(r"Job \d+ reaches its walltime in (1 h 5\d min|2 h), on", first.stderr)

        assert server.request("POST", "clusters/long/background/nope/cancel").status_code == 404
        server.call("POST", f"clusters/long/background/{running['queue']}/cancel")
        listed("cancelled", "cancelled")
        assert kernel.run("%offload cancel") == ""
        assert kernel.run("print(steps)") == "True"
        third = kernel.start("%%offload long -b\n{}['lr']").finish()
        cluster = listed("cancelled", "cancelled", "failed")
        assert cluster["background"][-1]["error"] == "KeyError: 'lr'"
        assert "Background" not in cluster_text(Cluster(**cluster), None)
        assert second.stderr == third.stderr == ""
