"""What one call of a torch function does, learned by making it on placeholders."""

from __future__ import annotations

import contextlib
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.patching import around
from .._xla_fixes.checks import Check
from . import placeholders, seeds
from .computations import UnsupportedError, native, xla_backend
from .placeholders import Kind, kind_of

_PYTHON_MODULES = (
    "torch.nn.functional",
    "torch.functional",
    "torch._tensor",
    "torch._jit_internal",
)
_NATIVE_MODULES = (
    "torch",
    "torch._C._nn",
    "torch._C._linalg",
    "torch._C._special",
    "torch._C._fft",
)
_PROPERTIES = (Tensor.T.__get__, Tensor.mT.__get__)
#: These change something other than values, which a trial might not show.
_NEVER = {
    *("as_strided_", "backward", "detach_", "rename_", "requires_grad_", "resize_", "resize_as_"),
    *("retain_grad", "set_", "share_memory_", "squeeze_", "swapaxes_", "swapdims_", "t_"),
    *("transpose_", "unsqueeze_"),
}


class Settings(NamedTuple):
    """What a call's result depends on, besides its arguments."""

    has_gradients: bool
    autocast: Any  # its type, or False
    default_type: torch.dtype
    is_unchecked: bool

    @staticmethod
    def now(is_unchecked: bool) -> Settings:
        cast = torch.is_autocast_enabled("xla") and torch.get_autocast_dtype("xla")
        return Settings(torch.is_grad_enabled(), cast, torch.get_default_dtype(), is_unchecked)

    def apply(self) -> None:
        torch._C._set_grad_enabled(self.has_gradients)
        torch.set_autocast_enabled("xla", bool(self.autocast))
        if self.autocast:
            torch.set_autocast_dtype("xla", self.autocast)
        if self.default_type is not torch.get_default_dtype():
            torch.set_default_dtype(self.default_type)


@contextlib.contextmanager
def settings_kept() -> Iterator[None]:
    """For a block that runs effects, each under its own settings."""
    narrow, before = torch.get_autocast_dtype("xla"), Settings.now(False)
    try:
        yield
    finally:
        before.apply()
        torch.set_autocast_dtype("xla", narrow)
        if not before.autocast:  # No block of autocast is left to drop the weights' casts.
            torch.clear_autocast_cache()


class _Operand:
    """The place of a tensor among a call's arguments."""


def leaves(values: Any) -> Iterator[Any]:
    for value in values:
        if type(value) in (tuple, list):
            yield from leaves(value)
        else:
            yield value


def _replaced(value: Any, kind: type, parts: Iterator[Any]) -> Any:
    if isinstance(value, kind):
        return next(parts)
    if type(value) in (tuple, list):
        return type(value)([_replaced(part, kind, parts) for part in value])
    return value


def is_torchs(function: Any) -> bool:
    """Other functions that reach a mode may do anything, so they are not tried."""
    if getattr(function, "__name__", "") in _NEVER:
        return False
    if isinstance(function, types.FunctionType):
        module = function.__globals__.get("__name__")
        is_patched = module == around.__module__
        return is_torchs(inspect.unwrap(function)) if is_patched else module in _PYTHON_MODULES
    if isinstance(function, types.BuiltinFunctionType):
        return function.__module__ in _NATIVE_MODULES
    return getattr(function, "__objclass__", None) is torch._C.TensorBase or function in _PROPERTIES


class Effect:
    """Raises UnsupportedError for a call that cannot wait until a model returns."""

    def __init__(
        self, function: Any, args: Any, kwargs: Any, kinds: Sequence[Kind], settings: Settings
    ) -> None:
        self._function, self._names, self.settings = function, tuple(kwargs), settings
        marks = iter(_Operand, None)
        self._arguments = _replaced([*args, *kwargs.values()], Tensor, marks)
        placeholders.run_on_placeholders(lambda checks: self._try(kinds, checks))
        if self.viewed is not None and (self.writes or self.draws or self.has_checks):
            raise UnsupportedError
        self.new = [kind for kind in self.results if isinstance(kind, Kind)]
        #: The one new tensor, if that is all that the call returns.
        self.only = self.new[0] if self.new and self._container is Tensor else None
        self.returns_first = self.results == [0] and issubclass(self._container, Tensor)
        self.does_nothing = not (self.new or self.writes or self.draws or self.has_checks)

    @property
    def name(self) -> str:
        return str(self._function.__name__)

    def _try(self, kinds: Sequence[Kind], checks: list[Check]) -> None:
        inputs = [placeholders.variable(placeholders.placeholder(k), k, False) for k in kinds]
        kept = [
            x.detach().clone() for x in inputs
        ]  # so that no new value gets an old one's address
        states = [(native()._unique_id_for_ir_and_data(x), x._version) for x in inputs]
        seed = seeds.current()
        with settings_kept():
            result = self._call(inputs)
        self.draws, self.has_checks = seeds.current() != seed, bool(checks)
        #: The operands that it writes to, and whether autograd is told.
        self.writes = {
            i: x._version != version
            for i, (x, (value, version)) in enumerate(zip(inputs, states))
            if x._version != version or native()._unique_id_for_ir_and_data(x) != value
        }
        del kept
        is_unseen = not self.settings.has_gradients
        if list(map(kind_of, inputs)) != kinds or any(
            is_unseen and kinds[i].requires_grad for i in self.writes
        ):
            raise UnsupportedError
        self._container = type(result)
        parts = list(result) if isinstance(result, (tuple, list)) else [result]
        #: For each part of the result: the number of the operand that it is, its kind, or None.
        self.results = [_describe(part, inputs) for part in parts]
        if not self.writes and not any(isinstance(part, Tensor) for part in parts):
            raise UnsupportedError
        new = [part for part, kind in zip(parts, self.results) if isinstance(kind, Kind)]
        #: The operand of which the new tensors are views.
        self.viewed = _viewed(new, inputs)

    def _call(self, operands: Sequence[Tensor]) -> Any:
        values = _replaced(self._arguments, _Operand, iter(operands))
        count = len(values) - len(self._names)
        self.settings.apply()
        with xla_backend().unchecked() if self.settings.is_unchecked else contextlib.nullcontext():
            return self._function(*values[:count], **dict(zip(self._names, values[count:])))

    def run(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Gives the new tensors. It leaves its settings in force."""
        result = self._call(operands)
        parts = result if isinstance(result, (tuple, list)) else [result]
        return [part for part, kind in zip(parts, self.results) if isinstance(kind, Kind)]

    def result_of(self, operands: Sequence[Tensor], new: Sequence[Tensor]) -> Any:
        """What the call returns, made of these tensors."""
        made = iter(new)
        parts = [
            next(made) if isinstance(part, Kind) else None if part is None else operands[part]
            for part in self.results
        ]
        return self._container(parts) if issubclass(self._container, (tuple, list)) else parts[0]

    def form(self, kinds: Sequence[Kind]) -> tuple[Any, ...]:
        """Equal for calls that differ only in numbers, with results of the same kinds."""
        others = [x for x in leaves(self._arguments) if not isinstance(x, _NUMBERS)]
        given = self._function, self.settings, self._names, tuple(kinds), tuple(others)
        return *given, tuple(self.results), tuple(self.writes), self.viewed, self.has_checks


_NUMBERS = (int, float, complex, slice, _Operand)


def _describe(part: Any, inputs: Sequence[Tensor]) -> int | Kind | None:
    if part is None:
        return None
    for i, operand in enumerate(inputs):
        if part is operand:
            return i
    is_plain = type(part) is Tensor and part.is_xla and not vars(part)
    if (
        not is_plain
        or not placeholders.is_as_labelled(part)
        or (part.requires_grad and part.is_leaf)
    ):
        raise UnsupportedError
    return kind_of(part)


def _viewed(new: Sequence[Tensor], inputs: Sequence[Tensor]) -> int | None:
    storages = list(map(torch._C._storage_address, new))
    given = list(map(torch._C._storage_address, inputs))
    if len(set(map(id, new))) == len(new) and len(set(storages)) == 1 and storages[0] in given:
        return given.index(storages[0])
    if len({*storages, *given}) != len(storages) + len(given):
        raise UnsupportedError
    return None
