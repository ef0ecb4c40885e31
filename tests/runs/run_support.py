"""The `runs` routes of one cluster, and commands that end when a test lets them."""

import json
from datetime import datetime

from support.waiting import wait_for

# It says which devices it sees, then lasts until there is a file `go` or `go-<its id>`.
GATED = [
    "sh",
    "-c",
    'echo "devices=$CUDA_VISIBLE_DEVICES"; echo $RUN_ID >> starts;'
    " until [ -e go ] || [ -e go-$RUN_ID ]; do sleep 0.1; done",
]


class Runs:
    def __init__(self, jupyter, cluster, folder):
        self.jupyter, self.cluster, self.folder = jupyter, cluster, folder
        self.route = f"clusters/{cluster}/runs"

    def stage(self, *command, times=None, **fields):
        run = {"command": list(command or GATED), "cwd": str(self.folder), **fields}
        if times is None:
            return self.jupyter.call("POST", self.route, run)["id"]
        return [each["id"] for each in self.jupyter.call("POST", self.route, [run] * times)]

    def get(self, run_id):
        return self.jupyter.call("GET", f"{self.route}/{run_id}")

    def log(self, run_id):
        return self.jupyter.call("GET", f"{self.route}/{run_id}/log")["text"]

    def stop(self, run_id):
        return self.jupyter.call("POST", f"{self.route}/{run_id}/stop")

    def let_go(self, *ids):
        for name in [f"go-{run_id}" for run_id in ids] or ["go"]:
            (self.folder / name).touch()

    def starts(self):
        """The id of each gated command that has really started, as often as it did."""
        path = self.folder / "starts"
        return path.read_text().split() if path.exists() else []

    def until_started(self, *ids):
        wait_for(lambda: set(ids) <= set(self.starts()), f"runs {ids} to start")

    def until(self, state, *ids):
        """Returns those runs, once all are in that state."""
        __tracebackhide__ = True
        last = []

        def reached():
            last[:] = map(self.get, ids)
            return all(run["state"] == state for run in last)

        try:
            wait_for(reached, f"runs {ids} to be {state}")
        except AssertionError as error:
            scheduler = self.jupyter.call("GET", f"clusters/{self.cluster}/logs/scheduler")["text"]
            raise AssertionError(f"{error}\n{json.dumps(last, indent=1)}\n{scheduler}") from None
        return last

    def until_ended(self, run_id):
        wait_for(lambda: self.get(run_id)["state"] not in ("staged", "running"), "the run's end")
        return self.get(run_id)

    def devices(self, run_id):
        self.until_started(run_id)
        return self.log(run_id).strip().removeprefix("devices=")


def most_at_once(runs):
    def at(run, field):
        return datetime.fromisoformat(run[field].replace("Z", "+00:00"))

    spans = [(at(run, "started"), at(run, "ended")) for run in runs]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
