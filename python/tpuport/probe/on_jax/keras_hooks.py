"""What Keras needs beyond JAX's hooks: its back end, its epochs and its precision."""

from __future__ import annotations

import os
from typing import Any

from .. import imports
from ..patching import Function, around
from ..trace import Trace


def check_back_end(trace: Trace, *, is_reference: bool) -> None:
    """The reference runs on JAX too: each back end draws other weights from the same seed."""

    def check() -> None:
        chosen = os.environ.get("KERAS_BACKEND") or "tensorflow"
        if is_reference:
            os.environ["KERAS_BACKEND"] = "jax"
        elif chosen != "jax":
            name = f"Keras, with its {chosen} back end,"
            trace.emit("forward", at=trace.here(), name=name, device="cpu")
            raise SystemExit

    imports.before_import("keras", check)


def shorten_epochs(trace: Trace, kept: int) -> None:
    """Cuts long epochs short, to reach validation and what follows `fit`."""

    def install(module: Any) -> None:
        @around(module.EpochIterator, "__init__")
        def make(original: Function, batches: Any, *args: Any, **kwargs: Any) -> None:
            original(batches, *args, **kwargs)
            most = kept * batches.steps_per_execution
            # `predict` must still return a row for each that it is given.
            predicts = not {"y", "class_weight"} & kwargs.keys()
            if not predicts and (batches.num_batches or 0) > 2 * most:
                trace.emit("shortened")
                batches.steps_per_epoch = most

    imports.when_imported("keras.src.trainers.epoch_iterator", install)


def fix_for_comparison(trace: Trace, *, mixed: bool) -> None:
    """Unscaled losses, and mixed precision only if asked for."""

    def fix_policies(module: Any) -> None:
        @around(module.DTypePolicy, "__init__")
        def make(original: Function, policy: Any, name: Any = None) -> None:
            if isinstance(name, str) and name.startswith("mixed_"):
                trace.emit("autocast", at=trace.here(), name=name.removeprefix("mixed_"))
                name = name if mixed else "float32"
            original(policy, name)

    def unscale(module: Any) -> None:
        # Its update is then wrong, but only the first loss of a run in mixed precision is used.
        module.LossScaleOptimizer.scale_loss = lambda _, loss: loss

    imports.when_imported("keras.src.dtype_policies.dtype_policy", fix_policies)
    if mixed:
        imports.when_imported("keras.src.optimizers.loss_scale_optimizer", unscale)
