"""Turn a spec's `kernel` or `python` into the command that starts Python. These calls block."""

import contextlib
import json
import os
import re
import shlex
import sys
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

from ..model.errors import Invalid
from ..model.interpreter import Interpreter
from ..model.site import Kernel
from ..model.units import listing

# jupyter_client starts these with the server's own interpreter, not the first on PATH.
_OWN_PYTHON = {
    "python",
    "python{}".format(*sys.version_info),
    "python{}.{}".format(*sys.version_info),
}
_USE_PYTHON = "Choose another kernel, or name the interpreter in python."


def _on_this_host(word: str) -> str:
    return os.path.expandvars(os.path.expanduser(word))  # noqa: PTH111 (Path's raises for ~nobody)


def _is_file(word: str) -> bool:
    return os.path.isfile(_on_this_host(word))  # noqa: PTH113 (Path's raises for a long name)


def _usable(variables: dict[str, object]) -> dict[str, str]:
    return {k: str(v) for k, v in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", k, re.ASCII)}


def _conda_variables(prefix: Path) -> dict[str, str]:
    """The variables that a conda environment sets: its packages', then the user's own."""
    variables: dict[str, object] = {}
    for file in [*sorted(prefix.glob("etc/conda/env_vars.d/*")), prefix / "conda-meta" / "state"]:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(file.read_bytes())
            variables.update(stored["env_vars"] if file.name == "state" else stored)
    return _usable({name: value for name, value in variables.items() if value != "***unset***"})


def _activated(command: list[str], env: dict[str, str]) -> Interpreter:
    """Add the variables that activation would set, so that tasks find the environment's programs
    and libraries.
    """
    python = Path(_on_this_host(command[0]))
    prefix = python.parent.parent
    if not (python.is_absolute() and python.parent.name == "bin" and _is_file(command[0])):
        return Interpreter(command=command, env=env)
    path = {"PATH": f"{python.parent}:$PATH"}
    if (prefix / "pyvenv.cfg").exists():
        return Interpreter(command=command, env={"VIRTUAL_ENV": str(prefix), **path, **env})
    if (prefix / "conda-meta").exists():
        active = os.environ.get("CONDA_PREFIX") == str(prefix)
        scripts = [] if active else sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))
        variables = {"CONDA_PREFIX": str(prefix), **path, **_conda_variables(prefix), **env}
        return Interpreter(command=command, env=variables, activate=scripts)
    return Interpreter(command=command, env=env)


def _from_python(text: str) -> Interpreter:
    try:
        words = [text] if _is_file(text) else shlex.split(text)
    except ValueError:
        words = []
    if not words or not words[0]:
        raise Invalid.at("python", "It has an open quote, or names no command.")
    return _activated(words, {})


def _from_kernel(name: str, kernel_specs: KernelSpecManager) -> tuple[str, Interpreter]:
    """A kernel's interpreter and its display name. Raises ValueError with the reason."""
    try:
        spec = kernel_specs.get_kernel_spec(name)
        argv = [word.replace("{resource_dir}", spec.resource_dir) for word in spec.argv]
    except Exception as error:  # any package may supply the manager, and anyone the file
        raise ValueError(f"Its kernel.json cannot be read: {error}.") from None
    if spec.language.lower() not in ("python", ""):
        raise ValueError(f"It runs {spec.language}, not Python.")
    if "-m" not in argv[1:]:
        raise ValueError("It starts through a script, which hides the Python that it uses.")
    # The last -m: nb_conda_kernels puts `python -m its_runner` before the real command.
    command = argv[: len(argv) - 1 - argv[::-1].index("-m")]
    command = [word.replace("{prefix}", sys.prefix) for word in command]
    if command[0] in _OWN_PYTHON:
        command[0] = sys.executable
    if is_missing(command[0]):
        raise ValueError(f"Its interpreter, {command[0]}, is gone.")
    return spec.display_name, _activated(command, _usable(spec.env))


def is_missing(program: str) -> bool:
    """Whether a program is known not to exist.

    Only a full path can be judged: a prologue may put anything else on PATH.
    """
    return program.startswith(("/", "~")) and "$" not in program and not _is_file(program)


def list_kernels(kernel_specs: KernelSpecManager) -> list[Kernel]:
    kernels = []
    for name in sorted(kernel_specs.find_kernel_specs()):
        try:
            shown, _ = _from_kernel(name, kernel_specs)
            kernels.append(Kernel(name=name, display_name=shown or name))
        except ValueError as error:
            kernels.append(Kernel(name=name, display_name=name, usable=False, reason=str(error)))
    return kernels


def find_interpreter(
    kernel: str | None, python: str | None, kernel_specs: KernelSpecManager
) -> Interpreter:
    """The interpreter that `kernel` or `python` names, or else Jupyter's own. Raises Invalid."""
    if python:
        return _from_python(python)
    if not kernel:
        return _activated([sys.executable], {})
    installed = {name.lower(): name for name in kernel_specs.find_kernel_specs()}
    if kernel.lower() not in installed:
        usable = listing(each.name for each in list_kernels(kernel_specs) if each.usable)
        way_out = f"Choose {usable}." if usable else "Leave it out."
        raise Invalid.at("kernel", f"There is no kernel {kernel!r}. {way_out}")
    try:
        return _from_kernel(installed[kernel.lower()], kernel_specs)[1]
    except ValueError as error:
        raise Invalid.at("kernel", f"{error} {_USE_PYTHON}") from None
