"""Makes the name of a GPU platform mean the CPU in JAX."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import imports
from ..patching import Function, around
from .answers import Answers, is_called_by_user

_GPU_NAMES = ("gpu", "cuda", "rocm")


def _map_platforms(bridge: Any) -> None:
    @around(bridge, "backends")
    def start(original: Function) -> Any:
        config = sys.modules["jax"].config
        if any(name in _GPU_NAMES for name in (config.jax_platforms or "").split(",")):
            config.update("jax_platforms", "cpu")
        return original()

    around(bridge, "canonicalize_platform")(
        lambda original, name: "cpu" if name in _GPU_NAMES else original(name)
    )


def _answer(answers: Answers, jax: Any) -> None:
    @around(jax, "default_backend")
    def default_backend(original: Function) -> Any:
        name = original()
        return "gpu" if is_called_by_user() and answers.ask() else name

    real = jax.Device.platform

    def platform(device: Any) -> Any:
        return "gpu" if is_called_by_user() and answers.ask() else real.__get__(device)

    jax.Device.platform = property(platform)

    def attend(original: Function, *args: Any, implementation: Any = None, **kwargs: Any) -> Any:
        plain = "xla" if implementation == "cudnn" else implementation
        return original(*args, implementation=plain, **kwargs)

    if hasattr(jax.nn, "dot_product_attention"):
        around(jax.nn, "dot_product_attention")(attend)


def install(answers: Answers) -> None:
    imports.when_imported("jax._src.xla_bridge", _map_platforms)
    imports.when_imported("jax", functools.partial(_answer, answers))
