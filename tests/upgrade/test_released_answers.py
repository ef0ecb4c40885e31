"""The release's own models parse whatever today's server would send to a kernel of theirs."""

import json

from releases import Environment

from dask_offload.model.site import Profile
from dask_offload.model.spec import Fixed, Options, Resolved, Spec
from dask_offload.model.status import Check, Cluster
from dask_offload.server.released import as_released

READ = """
import json, sys
from dask_offload.model.site import Profile
from dask_offload.model.status import Cluster

(cluster,), check, profile = json.load(sys.stdin)
running = Cluster.model_validate(cluster).resolved.model_dump(mode="json")
assert check["resolved"] == running  # `create` looks each of its fields up there
print(json.dumps([cluster["spec"], Profile.model_validate(profile).spec.model_dump()]))
"""


def test_new_fields_and_values_are_left_out_of_every_spec(trees, tmp_path):
    fields = {"cores": 8, "threads_per_worker": 1, "env": {"threads_per_worker": "stays"}}
    resolved = Resolved(name="a", kind="slurm", workers_per_job=1, scaling=Fixed(jobs=1), **fields)
    texts = dict.fromkeys(("message", "snippet", "plain_snippet"), "")
    spec = Spec(name="a", **fields).model_copy(update={"release_after": "a later word"})
    answers = (
        [Cluster(name="a", spec=spec, resolved=resolved, state="running", **texts)],
        Check(resolved=resolved),
        Profile(name="p", source="user", spec=Options(release_after="9m", **fields)),
    )
    sent = json.dumps(list(map(as_released, answers)))
    read = Environment(tmp_path, trees["released"]).run("-Ic", READ, input=sent)
    known = {"cores": 8, "env": fields["env"]}
    assert json.loads(read) == [{"name": "a", **known}, {"release_after": "9m", **known}]
