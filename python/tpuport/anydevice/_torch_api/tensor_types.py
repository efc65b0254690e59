"""Stand-ins for torch.cuda.FloatTensor and its kin."""

from __future__ import annotations

from typing import Any

import torch

from .._core.patches import patch
from .._core.patching import replace
from .._core.runtime import backend, means_cuda, on_xla
from .._core.shared import once
from .devices import device

_CUDA_PREFIX = "torch.cuda."
_NAMES = [
    f"{kind}Tensor"
    for kind in (
        "Float",
        "Double",
        "Half",
        "BFloat16",
        "Long",
        "Int",
        "Short",
        "Char",
        "Byte",
        "Bool",
    )
]


class _XlaTensorType(type):
    dtype: torch.dtype
    is_xla = True
    is_cuda = False

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        kwargs.pop("device", None)
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            return args[0].to(device(), cls.dtype)
        host: torch.Tensor = getattr(torch, cls.__name__)(*args, **kwargs)
        return host.to(device())

    def __instancecheck__(cls, value: Any) -> bool:
        xla = backend()
        return xla is not None and xla.owns(value) and value.dtype == cls.dtype


class _XlaTypes:
    """torch.cuda, for a script that takes its tensor types from that module or from torch."""

    def __getattr__(self, name: str) -> Any:
        return __getattr__(name) if name in _NAMES else getattr(torch.cuda, name)


def __getattr__(name: str) -> Any:
    if name == "cuda":
        return _XlaTypes() if on_xla() else torch.cuda
    if name not in _NAMES:
        raise AttributeError(name)
    if not on_xla():
        return getattr(torch.cuda if means_cuda() else torch, name)
    return once(name, lambda: _XlaTensorType(name, (), {"dtype": getattr(torch, name).dtype}))


def _picked(kind: Any) -> Any:
    if isinstance(kind, str):
        name = kind[len(_CUDA_PREFIX) :] if kind.startswith(_CUDA_PREFIX) else None
    else:
        name = kind.__name__ if getattr(kind, "is_cuda", None) is True else None
    return __getattr__(name) if name in _NAMES and not means_cuda() else kind


def cast(x: Any, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """x.type(kind), where `kind` may name a CUDA tensor type."""
    kind = _picked(kind)
    return x.type(kind, *args, **kwargs)


def set_default_tensor_type(kind: Any, /) -> None:
    """torch.set_default_tensor_type(kind)."""
    kind = _picked(kind)
    if getattr(kind, "is_xla", None) is True:
        torch.set_default_dtype(kind.dtype)
        torch.set_default_device(device())
        once("legacy constructor", _follow_default_device)
        return
    if on_xla():
        torch.set_default_device("cpu")
    torch.set_default_tensor_type(kind)


@patch("torch.default_tensor")
def _follow_default_device() -> None:
    """torch.Tensor(...) follows the default tensor type, but not the default device."""
    original = torch.Tensor.__new__

    def construct(cls: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = original(cls, *args, **kwargs)
        bare = cls is torch.Tensor and not kwargs and not any(map(torch.is_tensor, args))
        return tensor.to(torch.get_default_device()) if bare else tensor

    replace(torch.Tensor, "__new__", staticmethod(construct))
