"""A site installs the extension for everyone, and most of them never make a cluster."""

import psutil

from dask_offload.model.settings import Settings
from dask_offload.server.traits import SettingTraits


def has_loaded_its_parts(jupyter):
    libraries = psutil.Process(jupyter.process.pid).memory_maps()
    return any("pydantic_core" in library.path for library in libraries)


def test_polling_loads_nothing_until_there_is_a_cluster(start_jupyter):
    idle = start_jupyter()
    assert idle.call("GET", "clusters") == []
    assert idle.request("GET", "site", headers={}).status_code == 403
    assert not has_loaded_its_parts(idle)

    start_jupyter().create("theirs", "local", jobs=0)
    assert [cluster["name"] for cluster in idle.call("GET", "clusters")] == ["theirs"]
    assert has_loaded_its_parts(idle)


def test_every_setting_is_a_trait_with_help():
    traits = SettingTraits.class_traits(config=True)
    assert {name for name, trait in traits.items() if trait.help} == set(Settings.model_fields)
