"""Whether two Pythons can work together, and the command that mends it where they cannot.

Used by the scheduler, the jobs and kernels. `boot.py` imports this before it knows that distributed
is there.
"""

from __future__ import annotations

import importlib.util
import shlex
import sys
from pathlib import Path

_OLDEST_DISTRIBUTED = (2024, 5)

#: How `why_unusable` starts its advice. A client that sees it adds its own side.
INSTALL_ADVICE = "Install it with: "


def _installer() -> str:
    python = shlex.quote(sys.executable)
    if Path(sys.prefix, "conda-meta").is_dir():
        return f"conda install -p {shlex.quote(sys.prefix)}"
    if importlib.util.find_spec("pip") is None:
        return f"uv pip install --python {python}"
    return f"{python} -m pip install"


def why_unusable() -> str | None:
    """What keeps this Python's packages from running a scheduler or a worker, or None."""
    python = shlex.quote(sys.executable)
    if importlib.util.find_spec("distributed") is None:
        return f"{python} lacks Dask. {INSTALL_ADVICE}{_installer()} distributed"
    from importlib import metadata

    try:
        version = metadata.version("distributed")
    except metadata.PackageNotFoundError:
        return None
    numbers = tuple(int(part) for part in version.split(".")[:2] if part.isdigit())
    if (1,) < numbers < _OLDEST_DISTRIBUTED:  # a checkout without tags calls itself 0
        command = f"{_installer()} 'distributed>=2024.5'"
        return f"{python} has Dask {version}, and needs a newer one. {INSTALL_ADVICE}{command}"
    return None


def why_too_new() -> str | None:
    """Where distributed has moved what we rely on, the way out. This imports it."""
    from .compat.insides import first_missing

    if (name := first_missing()) is None:
        return None
    side = this_side()
    return (
        f"Dask {side['distributed']} lacks {name}, which this dask-offload needs: upgrade "
        f"dask-offload, or run: {side['installer']} 'distributed<{side['distributed']}'"
    )


def this_side() -> dict[str, str]:
    """This process's Python and distributed, and the command that installs packages for it."""
    import distributed

    return {
        "executable": sys.executable,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "distributed": distributed.__version__,  # type: ignore[attr-defined]
        "installer": _installer(),
    }


def side_from(versions: dict[str, dict[str, str]]) -> dict[str, str] | None:
    """The versions as in `this_side`, from those that a Dask client or worker reports."""
    packages = versions.get("packages") or {}
    if not (packages.get("python") and packages.get("distributed")):
        return None
    python = ".".join(packages["python"].split(".")[:2])
    return {"python": python, "distributed": packages["distributed"]}


def describe(side: dict[str, str]) -> str:
    """A result of `this_side` or `side_from`, in words."""
    where = f" ({side['executable']})" if "executable" in side else ""
    return f"Python {side['python']} with distributed {side['distributed']}{where}"


def mismatch(cluster: dict[str, str], other: dict[str, str], who: str) -> str | None:
    """How the versions of `who` differ from the cluster's and what to do, or None if they match."""
    if all(cluster[part] == other[part] for part in ("python", "distributed")):
        return None
    both = f"The cluster runs {describe(cluster)}, but {who} runs {describe(other)}."
    move = "set its kernel or python to that environment"
    if "executable" in other:
        move = f"set its python to {other['executable']}"
    if cluster["python"] != other["python"]:
        return f"{both} Stop the cluster and {move}, or use a kernel of the cluster's environment."
    command = f"{cluster['installer']} distributed=={other['distributed']}"
    return f"{both} Stop the cluster, and either {move} or run: {command}"
