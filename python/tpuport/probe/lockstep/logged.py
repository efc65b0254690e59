"""Records the numbers that the script gives to a tracker, as if it had printed them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from .. import imports
from ..patching import Function, around
from ..trace import Trace
from .printed import Lines


def _numbers(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _numbers(f"{name} {key}".strip(), part)
    elif isinstance(value, Real) or (hasattr(value, "item") and getattr(value, "ndim", 0) == 0):
        number = value.item() if hasattr(value, "item") else value
        yield f"{name}: {number}\n"


def install(trace: Trace) -> None:
    def record(owner: Any, method: str, tracker: str, *parameters: str) -> None:
        """The last of these parameters holds the numbers, and the one before it their name."""
        lines = Lines(trace, tracker)

        @around(owner, method)
        def log(original: Function, *args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(parameters, args, strict=False)), **kwargs}
            name = str(given.get(parameters[-2], "")) if len(parameters) > 1 else ""
            for line in _numbers(name, given.get(parameters[-1])):
                lines.add(line)
            return original(*args, **kwargs)

    def watch_tensorboard(module: Any) -> None:
        writer = module.SummaryWriter
        record(writer, "add_scalar", "TensorBoard", "self", "tag", "scalar_value")
        record(writer, "add_scalars", "TensorBoard", "self", "main_tag", "tag_scalar_dict")

    def watch_mlflow(mlflow: Any) -> None:
        record(mlflow, "log_metric", "MLflow", "key", "value")
        record(mlflow, "log_metrics", "MLflow", "metrics")

    def watch_wandb(wandb: Any) -> None:
        @around(wandb, "init")
        def init(original: Function, *args: Any, **kwargs: Any) -> Any:
            run = original(*args, **kwargs)
            record(run, "log", "Weights & Biases", "data")
            wandb.log = run.log
            return run

    imports.when_imported("torch.utils.tensorboard", watch_tensorboard)
    imports.when_imported("tensorboardX", watch_tensorboard)
    imports.when_imported("wandb", watch_wandb)
    imports.when_imported("mlflow", watch_mlflow)
