"""Libraries' objects that chose the CPU for want of a GPU, and choose again in a job.

For both sides. The notebook notes the arguments that some constructors were given, and the job
calls the same constructor again, on the same object. No code of the user's runs for that.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, NamedTuple

from ...importing import when_imported
from .form import reason
from .kinds import devices

_MADE_WITH = "_offload_made_with"
_LIGHTNINGS = ("lightning.pytorch", "pytorch_lightning")
_NOTED = {
    "torch.amp.grad_scaler": "GradScaler",
    "accelerate.accelerator": "Accelerator",
    "lightning.fabric.fabric": "Fabric",
    "lightning_fabric.fabric": "Fabric",
    **{
        f"{each}.trainer.connectors.accelerator_connector": "_AcceleratorConnector"
        for each in _LIGHTNINGS
    },
}
_PREPARED = ("_models", "_optimizers", "_schedulers", "_dataloaders")
_ADDED_SINCE = (
    *("trackers", "_custom_objects"),
    *("_save_model_state_pre_hook", "_load_model_state_pre_hook"),
)


def _note_arguments(module: str) -> None:
    cls = getattr(sys.modules[module], _NOTED[module], None)
    if cls is None or hasattr(cls.__init__, _MADE_WITH):
        return
    construct = cls.__init__

    @functools.wraps(construct)
    def noting(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if devices.missing_kinds():
            vars(self)[_MADE_WITH] = args, kwargs

    setattr(noting, _MADE_WITH, True)
    cls.__init__ = noting


def watch() -> None:
    """In the notebook, from now on."""
    for module in _NOTED:
        when_imported(module, functools.partial(_note_arguments, module))


def _is_noted(value: object) -> bool:
    return _MADE_WITH in vars(value)


def _options(value: object) -> dict[str, Any]:
    return dict(vars(value).get(_MADE_WITH, ((), {}))[1])


def _construct_again(value: Any) -> None:
    args, kwargs = vars(value).pop(_MADE_WITH)
    bases: Any = type(value).__mro__
    next(c for c in bases if _NOTED.get(c.__module__) == c.__name__).__init__(
        value, *args, **kwargs
    )


def _scaler_chose(scaler: Any) -> bool:
    asked_for = _options(scaler).get("enabled", True)
    return bool(asked_for and getattr(scaler, "_device", "cuda") == "cuda" and not scaler._enabled)


def _is_on_cpu(accelerator: Any) -> bool:
    return getattr(vars(accelerator.state).get("device"), "type", None) == "cpu"


def _accelerator_chose(accelerator: Any) -> bool:
    is_told = vars(accelerator.state).get("_cpu")
    return not is_told and (_is_on_cpu(accelerator) or _is_noted(accelerator))


def _accelerator_is_unused(accelerator: Any) -> bool:
    return _is_noted(accelerator) and not any(getattr(accelerator, name) for name in _PREPARED)


def _mend_accelerator(accelerator: Any) -> None:
    kept = {name: each for name, each in vars(accelerator).items() if name in _ADDED_SINCE}
    if _is_on_cpu(accelerator):  # all of them share that state
        accelerator.state._reset_state(reset_partial_state=True)
    _construct_again(accelerator)
    vars(accelerator).update(kept)


def _arguments_chose(arguments: Any) -> bool:
    chosen = vars(arguments).get("_setup_devices")
    return chosen is not None and chosen.type == "cpu" and not arguments.use_cpu


def _mend_arguments(arguments: Any) -> None:
    del arguments._setup_devices
    _ = arguments.device


def _mend_trainer(trainer: Any) -> None:
    if _arguments_chose(trainer.args):
        _mend_arguments(trainer.args)
    trainer.create_accelerator_and_postprocess()
    if trainer.place_model_on_device:
        trainer._move_model_to_device(trainer.model, trainer.args.device)
    trainer._train_batch_size = trainer.args.train_batch_size


def _trainer_chose(trainer: Any) -> bool:
    return not trainer.args.use_cpu and _accelerator_chose(trainer.accelerator)


def _lightning_chose(made: Any, connector: Any) -> bool:
    is_free = _options(made).get("accelerator", "auto") == "auto"
    return bool(is_free and connector._accelerator_flag == "cpu")


def _names_its_strategy(made: Any) -> bool:
    """One that was given as an object has been bound to the CPU."""
    return _is_noted(made) and isinstance(_options(made).get("strategy", "auto"), str)


class _Rule(NamedTuple):
    chose_the_cpu: Callable[[Any], bool]
    is_safe: Callable[[Any], bool]
    mend: Callable[[Any], None]


_LIGHTNING = _Rule(
    lambda t: _lightning_chose(t._accelerator_connector, t._accelerator_connector),
    lambda t: _names_its_strategy(t._accelerator_connector) and t.strategy.model is None,
    lambda t: _construct_again(t._accelerator_connector),
)
_FABRIC = _Rule(
    lambda fabric: _lightning_chose(fabric, fabric._connector),
    lambda fabric: _names_its_strategy(fabric) and not fabric._models_setup,
    _construct_again,
)
_SCALER = _Rule(_scaler_chose, _is_noted, _construct_again)
# Holders come before what they hold.
_RULES = {
    "transformers.Trainer": _Rule(_trainer_chose, lambda t: not t.state.global_step, _mend_trainer),
    "transformers.TrainingArguments": _Rule(_arguments_chose, lambda _: True, _mend_arguments),
    "accelerate.Accelerator": _Rule(_accelerator_chose, _accelerator_is_unused, _mend_accelerator),
    "lightning.Trainer": _LIGHTNING,
    "pytorch_lightning.Trainer": _LIGHTNING,
    "lightning.Fabric": _FABRIC,
    "lightning_fabric.Fabric": _FABRIC,
    "torch.GradScaler": _SCALER,
}
CLASS_NAMES = frozenset(name.partition(".")[2] for name in _RULES)


def _name_of_rule(cls: type) -> str | None:
    names = (f"{str(c.__module__).partition('.')[0]}.{c.__name__}" for c in cls.__mro__)
    return next((name for name in names if name in _RULES), None)


def chooses_a_device(value: object) -> bool:
    return _name_of_rule(type(value)) is not None


def is_bound_to_cpu(value: object) -> bool:
    """It chose the CPU by itself, and has been used since, or was made before we watched."""
    rule = _RULES.get(_name_of_rule(type(value)) or "")
    return rule is not None and rule.chose_the_cpu(value) and not rule.is_safe(value)


def _in_order(arrived: Mapping[int, Any]) -> Iterator[tuple[int, _Rule]]:
    names = {cls: _name_of_rule(cls) for cls in set(map(type, arrived.values()))}
    for name in filter({*names.values()}.__contains__, _RULES):
        yield from ((t, _RULES[name]) for t, value in arrived.items() if names[type(value)] == name)


def choose_again(arrived: Mapping[int, Any]) -> dict[int, str]:
    """In a job, for objects by their tokens. Returns why, for those that have failed."""
    failures = {}
    for token, rule in _in_order(arrived) if arrived and "torch" in sys.modules else ():
        value = arrived[token]
        try:
            if not devices.missing_kinds() and rule.chose_the_cpu(value) and rule.is_safe(value):
                rule.mend(value)
        except Exception as error:
            failures[token] = f"it chose the CPU in the notebook, and now fails: {reason(error)}"
    return failures


def choose_for_ranks(arrived: Mapping[int, Any], named: Container[int]) -> dict[int, str]:
    """`choose_again`, in a rank. What was made for one process would train there all alone.

    `named` has the ids of the variables' values. Others, such as a model's last trainer, may stay.
    """
    failures = {}
    for token, rule in _in_order(arrived) if "torch" in sys.modules else ():
        value = arrived[token]
        try:
            if rule is _SCALER or not (id(value) in named or rule.is_safe(value)):
                continue
            if not rule.is_safe(value):
                raise ValueError("it has been used, and cannot choose again")
            if rule.mend is _mend_trainer:
                _mend_arguments(value.args)
            rule.mend(value)
        except Exception as error:
            failures[token] = f"it was not made for this cell's ranks: {reason(error)}"
    return failures | choose_again(arrived)
