"""Ask this host's driver about its GPUs, by whichever means it has. These calls block.

Used by the launcher, and by the server for its own machine.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MIB = 2**20
_TOOL_SECONDS = 15
_AMD_TOOLS = ("rocm-smi", "amd-smi")
_QUERY = "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total,name"


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one slice of a GPU that MIG has cut up."""

    index: int | None  # None for a slice, which only its UUID names
    uuid: str | None
    name: str | None
    utilization: int | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None

    @property
    def handle(self) -> str:
        """How a list such as CUDA_VISIBLE_DEVICES names it."""
        return str(self.uuid if self.index is None else self.index)


def is_amd() -> bool:
    """Device files decide, since sites put one image, with both makers' tools, on all nodes."""
    amd, nvidia = Path("/dev/kfd").exists(), Path("/dev/nvidiactl").exists()
    if not (amd or nvidia):
        amd, nvidia = any(map(shutil.which, _AMD_TOOLS)), bool(shutil.which("nvidia-smi"))
    return amd and not nvidia


def read(nvml: bool = False) -> list[Gpu]:
    """This host's GPUs. `nvml` saves starting a program, but must not come before a fork."""
    for reader in (*([_nvml] if nvml else []), _nvidia_smi, _rocm_smi, _amd_smi):
        # Any failure at all means "ask the next": the tools' output changes between versions.
        with contextlib.suppress(Exception):
            if found := list(reader()):
                return found
    return []


def pick(gpus: Sequence[Gpu], names: Sequence[str]) -> list[Gpu | None]:
    """The GPU that each entry of a list such as CUDA_VISIBLE_DEVICES means."""

    def named(name: str) -> Gpu | None:
        if name.isdigit():
            return next((gpu for gpu in gpus if gpu.index == int(name)), None)
        return next((gpu for gpu in gpus if (gpu.uuid or "").startswith(name)), None)

    found = [named(name) for name in names]
    # A job that is fenced in sees only its own GPUs, numbered afresh.
    return list(gpus) if None in found and len(gpus) == len(names) else found


def _ask(*words: str) -> str:
    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", timeout=_TOOL_SECONDS, check=True
    ).stdout


def _ask_json(*words: str) -> Any:
    """AMD's tools print notices before the JSON."""
    text = _ask(*words, "--json")
    start = re.search(r"^[\[{]", text, re.MULTILINE)
    return json.JSONDecoder().raw_decode(text, start.start() if start else 0)[0]


def _number(value: object, unit: int = 1) -> int | None:
    """None for the likes of `[N/A]` and `[Insufficient Permissions]`."""
    try:
        number = float(value.get("value", "") if isinstance(value, dict) else str(value))
    except ValueError:
        return None
    return round(number * unit) if math.isfinite(number) and number >= 0 else None


def _nvml() -> Iterator[Gpu]:
    nvml = importlib.import_module("pynvml")

    def attempt(call: Callable[..., Any], *arguments: object) -> Any:
        try:
            answer = call(*arguments)
        except nvml.NVMLError:
            return None
        return answer.decode() if isinstance(answer, bytes) else answer

    def describe(index: int | None, handle: object) -> Gpu:
        rates = attempt(nvml.nvmlDeviceGetUtilizationRates, handle)
        memory = attempt(nvml.nvmlDeviceGetMemoryInfo, handle)
        return Gpu(
            index,
            attempt(nvml.nvmlDeviceGetUUID, handle),
            attempt(nvml.nvmlDeviceGetName, handle),
            None if rates is None else rates.gpu,
            *(() if memory is None else (memory.used, memory.total)),
        )

    nvml.nvmlInit()
    try:
        for index in range(nvml.nvmlDeviceGetCount()):
            whole = attempt(nvml.nvmlDeviceGetHandleByIndex, index)
            if whole is None:
                continue
            places = range(attempt(nvml.nvmlDeviceGetMaxMigDeviceCount, whole) or 0)
            found = (attempt(nvml.nvmlDeviceGetMigDeviceHandleByIndex, whole, i) for i in places)
            slices = [describe(None, handle) for handle in found if handle is not None]
            yield from slices or [describe(index, whole)]
    finally:
        nvml.nvmlShutdown()


def _nvidia_smi() -> Iterator[Gpu]:
    rows = _ask("nvidia-smi", _QUERY, "--format=csv,noheader,nounits").splitlines()
    slices: dict[str, list[tuple[str, str]]] | None = None
    for row in rows:
        cells = [cell.strip() for cell in row.split(",", 5)]
        if len(cells) < 6 or not cells[0].isdigit():
            continue
        index, uuid, use, used, total, name = cells
        if _number(use) is None and slices is None:  # as it is wherever MIG is on
            slices = _mig_slices()
        if slices and index in slices:
            yield from (Gpu(None, own, f"{name} MIG {profile}") for profile, own in slices[index])
        else:
            yield Gpu(
                int(index), uuid, name, _number(use), _number(used, _MIB), _number(total, _MIB)
            )


def _mig_slices() -> dict[str, list[tuple[str, str]]]:
    """Profiles and UUIDs, by the index of their GPU."""
    slices: dict[str, list[tuple[str, str]]] = {}
    parent = ""
    for line in _ask("nvidia-smi", "-L").splitlines():
        if whole := re.match(r"GPU (\d+):", line):
            parent = whole[1]
        elif part := re.match(r"\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (\S+)\)", line):
            slices.setdefault(parent, []).append((part[1], part[2]))
    return slices


def _rocm_smi() -> Iterator[Gpu]:
    options = ("--showuse", "--showmeminfo", "vram", "--showproductname", "--showuniqueid")
    answer = _ask_json("rocm-smi", *options)
    cards = sorted((int(key[4:]), key) for key in answer if re.fullmatch(r"card\d+", key))
    for index, key in cards:
        card = {field.lower(): value for field, value in answer[key].items()}
        unique = str(card.get("unique id", ""))
        yield Gpu(
            index,
            f"GPU-{unique[2:].zfill(16)}" if unique.startswith("0x") else None,
            card.get("card series"),
            _number(card.get("gpu use (%)")),
            _number(card.get("vram total used memory (b)")),
            _number(card.get("vram total memory (b)")),
        )


def _amd_smi() -> Iterator[Gpu]:
    def ask(*words: str) -> list[Any]:
        answer = _ask_json("amd-smi", *words)
        return list(answer["gpu_data"] if isinstance(answer, dict) else answer)  # ROCm 7, or 6

    def part(entry: Any, section: str, field: str) -> Any:
        return entry[section].get(field) if isinstance(entry.get(section), dict) else None

    names = {entry["gpu"]: part(entry, "asic", "market_name") for entry in ask("static", "--asic")}
    for entry in ask("metric", "--usage", "--mem-usage"):
        yield Gpu(
            int(entry["gpu"]),
            None,
            names.get(entry["gpu"]),
            _number(part(entry, "usage", "gfx_activity")),
            _number(part(entry, "mem_usage", "used_vram"), _MIB),
            _number(part(entry, "mem_usage", "total_vram"), _MIB),
        )
