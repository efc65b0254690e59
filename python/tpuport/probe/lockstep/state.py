"""Finds the tensors that a script keeps from step to step, by the same keys in each run."""

from __future__ import annotations

import gc
import itertools
import types
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from ..patching import Function, around
from ..trace import user_frames
from .points import Quantity

_WRAPPED = ("module", "_orig_mod", "_orig_module")
_LONGEST_CONTAINER = 5000
_NOT_HOLDERS = (
    Module,
    Optimizer,
    type,
    types.ModuleType,
    types.FunctionType,
    torch.utils.data.Dataset,
)


@dataclass
class Kept:
    key: str
    label: str
    quantity: Quantity
    tensor: Tensor
    owner: Module | Optimizer | None = None
    # Whether it takes over the reference's value.
    follows: bool = True


def unwrapped(model: Module) -> Module:
    children = dict(model.named_children())
    if len(children) == 1 and (name := next(iter(children))) in _WRAPPED:
        return unwrapped(children[name])
    return model


def held_by(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def has_values(tensor: object) -> bool:
    return (
        isinstance(tensor, Tensor)
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and not torch.nn.parameter.is_lazy(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _own_tensors(module: Module) -> Iterator[tuple[str, Quantity, Any]]:
    yield from ((name, "weight", x) for name, x in vars(module).get("_parameters", {}).items())
    yield from ((name, "buffer", x) for name, x in vars(module).get("_buffers", {}).items())


class State:
    def __init__(self) -> None:
        self.is_paused = False
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._new: list[weakref.ref[Any]] = []
        self._names: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._counts: Counter[str] = Counter()
        # Held, so that they outlast the function that trains.
        self._models: list[Module] = []
        self.optimizers: list[Optimizer] = []
        for kind, method in itertools.product((Module, Optimizer), ("__init__", "__setstate__")):
            around(kind, method)(self._note)

    def _note(self, original: Function, owner: Any, *args: Any, **kwargs: Any) -> None:
        original(owner, *args, **kwargs)
        if not self.is_paused and not torch.compiler.is_compiling():
            self._alive[id(owner)] = owner
            self._new.append(weakref.ref(owner))

    def name_of(self, owner: Module | Optimizer) -> str:
        """Its class, and from the second of that class on a number."""
        owner = unwrapped(owner) if isinstance(owner, Module) else owner
        known = self._names.get(id(owner))
        if known is None or known[0]() is not owner:
            kind = "optimizer" if isinstance(owner, Optimizer) else type(owner).__name__
            self._counts[kind] += 1
            number = f"#{self._counts[kind]}" if self._counts[kind] > 1 else ""
            known = self._names[id(owner)] = weakref.ref(owner), kind + number
        return known[1]

    def refresh(self) -> None:
        new, self._new = [reference() for reference in self._new], []
        if not any(
            isinstance(x, Optimizer) or (x is not None and any(_own_tensors(x))) for x in new
        ):
            return
        del new
        gc.collect()  # Which garbage is left would differ from run to run.
        alive = list(self._alive.values())
        modules = [
            owner for owner in alive if isinstance(owner, Module) and "_modules" in vars(owner)
        ]
        parts = {id(child) for module in modules for child in module._modules.values()}
        self._models = [
            module
            for module in modules
            if id(module) not in parts and any(map(any, map(_own_tensors, module.modules())))
        ]
        self.optimizers = [owner for owner in alive if isinstance(owner, Optimizer)]
        for owner in (*self._models, *self.optimizers):
            self.name_of(owner)

    def of_models(self) -> list[Kept]:
        """A tensor that several layers share comes once for each."""
        self.refresh()
        kept = []
        for model in self._models:
            root = self.name_of(model)
            for path, module in model.named_modules(remove_duplicate=False):
                parts = [root, *(part for part in path.split(".") if part and part not in _WRAPPED)]
                for name, quantity, tensor in _own_tensors(module):
                    if has_values(tensor):
                        key = ".".join([*parts, name])
                        kept.append(Kept(key, key, quantity, tensor, module))
        return kept

    def all(self) -> list[Kept]:
        kept = self.of_models()
        known = {id(one.tensor) for one in kept}
        for optimizer in self.optimizers:
            for position, tensor in enumerate(held_by(optimizer), 1):
                if id(tensor) not in known and has_values(tensor):
                    known.add(id(tensor))
                    key = f"tensor {position} of the {self.name_of(optimizer)}"
                    kept.append(Kept(key, key, "weight", tensor, optimizer))
        return kept

    def in_variables(self, kept: list[Kept]) -> list[Kept]:
        """Weights that no module has, and collections shaped like weights, such as averages."""
        known = {id(one.tensor) for one in kept}
        collections = dict(_collections_in_variables())
        found = []
        for name, members in collections.items():
            for key, tensor in members:
                if tensor.requires_grad and tensor.is_leaf and id(tensor) not in known:
                    known.add(id(tensor))
                    found.append(Kept(f"${name}{key}", f"`{name}{key}`", "weight", tensor))
        shapes = {one.tensor.shape for one in (*kept, *found)}
        for name, members in collections.items():
            sizes = {tensor.shape for key, tensor in members if key}
            if any(sizes) and sizes <= shapes:
                found += [
                    Kept(f"${name}{key}", f"`{name}{key}`", "buffer", tensor, follows=False)
                    for key, tensor in members
                    if id(tensor) not in known
                ]
        return found


def _collections_in_variables() -> Iterator[tuple[str, list[tuple[str, Tensor]]]]:
    frames = list(user_frames())
    scopes = {id(scope): scope for f in reversed(frames) for scope in (f.f_globals, f.f_locals)}
    seen: set[int] = set()
    for scope in scopes.values():
        for name, value in list(scope.items()):
            yield from _collections(name, value, seen, depth=2)


def _collections(
    name: str, value: Any, seen: set[int], depth: int
) -> Iterator[tuple[str, list[tuple[str, Tensor]]]]:
    kind = type(value)  # `isinstance` would run the code of a proxy.
    if name.startswith("__") or id(value) in seen or issubclass(kind, _NOT_HOLDERS):
        return
    seen.add(id(value))
    if issubclass(kind, Tensor):
        if has_values(value):
            yield name, [("", value)]
    elif issubclass(kind, (dict, list, tuple)):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        if 0 < len(value) <= _LONGEST_CONTAINER and has_values(next(iter(items))[1]):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            keyed = enumerate(items)
            yield (
                name,
                [
                    (f"[{key!r}]" if isinstance(key, str) else f"[{position}]", x)
                    for position, (key, x) in keyed
                    if has_values(x)
                ],
            )
    elif depth and kind.__dictoffset__:
        for attribute, part in list(object.__getattribute__(value, "__dict__").items()):
            yield from _collections(f"{name}.{attribute}", part, seen, depth - 1)
