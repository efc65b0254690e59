"""Whether loading an item leaves everything as it was, apart from the global random generators.

The answer is yes only if all that the loading can reach is known: plain data, library code that is
known only to read, and code of the user's that assigns nothing but its own local variables.
"""

from __future__ import annotations

import builtins
import collections
import dataclasses
import dis
import enum
import functools
import itertools
import pathlib
import sys
import types
from collections.abc import Iterable
from typing import Any

from .._core.optional import torch
from . import reading_names as known
from .ownership import MISSING, attributes_of, is_users, name_of, outer_values

_MOST_OBJECTS = 2_000_000
_ATOMS = frozenset([type(None), type(...), bool, int, float, complex, str, bytes, range])
_SEQUENCES = frozenset([list, tuple, set, frozenset])
_DICTIONARIES = frozenset([dict, collections.OrderedDict])
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
# No object of the user's classes is made or changed while an item is loaded.
_IDLE_METHODS = ("__init__", "__new__", "__post_init__", "__setattr__", "__delattr__")


class _UnknownError(Exception):
    """Something that may keep state."""


def are_stateless(*roots: object, may_seed: bool = False) -> bool:
    try:
        _Walk(known.NAMES | known.SEEDING if may_seed else known.NAMES).run(roots)
    except _UnknownError:
        return False
    return True


def _require(condition: object) -> None:
    if not condition:
        raise _UnknownError


class _Walk:
    def __init__(self, harmless: frozenset[str]) -> None:
        self._harmless = harmless
        self._pending: list[Any] = []
        self._seen: dict[int, Any] = {}
        self._used: set[str] = set()  # the attributes that the user's code names
        self._used_of_any: set[str] = set()  # those of them whose owner may be a library's object
        self._members: set[str] = set()  # of the user's objects, classes and modules
        self._unused: dict[str, list[Any]] = collections.defaultdict(list)  # members, by name
        self._methods: set[types.FunctionType] = set()
        kinds = (*_SEQUENCES, *_DICTIONARIES, pathlib.Path, torch.Tensor)
        self._of_libraries = {name for kind in kinds for name in dir(kind)}
        if "numpy" in sys.modules:
            self._of_libraries.update(dir(sys.modules["numpy"].memmap))

    def run(self, roots: Iterable[object]) -> None:
        self._pending += roots
        while self._pending:
            value = self._pending.pop()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value)
                _require(len(self._seen) + len(self._pending) < _MOST_OBJECTS)
        _require(self._used - self._harmless <= self._members)
        _require(self._of_libraries.isdisjoint(self._used_of_any - self._harmless))

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in _SEQUENCES:
            self._visit_items(value)
        elif kind in _DICTIONARIES:
            self._visit_items(value.keys())
            self._visit_items(value.values())
        elif kind is torch.Tensor:
            _require(value.is_cpu and not value.requires_grad)
        elif name_of(kind) in known.ARRAYS:
            _require(not value.dtype.hasobject)
        elif kind is types.ModuleType:
            self._visit_module(value)
        else:
            self._visit_code_or_object(value)

    def _visit_code_or_object(self, value: Any) -> None:
        kind = type(value)
        if kind is functools.partial:
            _require(known.WRITING_KEYWORDS.isdisjoint(value.keywords))
            self._pending += value.func, value.args, value.keywords
        elif kind in (property, staticmethod):
            self._pending.append(value.fget if kind is property else value.__func__)
        elif kind is types.FunctionType and is_users(value.__globals__.get("__name__")):
            self._visit_function(value)
        elif kind is types.MethodType and is_users(type(value.__self__).__module__):
            self._pending += value.__self__, value.__func__
        elif not _is_constant(value) and not self._is_harmless_function(value):
            self._visit_object(value)

    def _visit_items(self, items: Any) -> None:
        """Quick for the usual table of a data set, which is a long list of pairs."""
        kinds = set(map(type, items))
        if kinds <= _SEQUENCES:
            kinds = set(map(type, itertools.chain.from_iterable(items)))
        if not kinds <= _ATOMS:
            _require(len(items) < _MOST_OBJECTS)
            self._pending += items

    def _visit_module(self, module: types.ModuleType) -> None:
        members = dict(vars(module))
        if module.__name__ in known.MODULES:
            self._of_libraries.update(members)
            members = {k: v for k, v in members.items() if type(v) is types.ModuleType}
            self._offer({k: v for k, v in members.items() if v.__name__ in known.MODULES})
        else:
            _require(is_users(module.__name__) or known.is_transform(module.__name__))
            self._offer(members)

    def _is_harmless_function(self, value: Any) -> bool:
        if isinstance(value, (type, types.FunctionType)) and (
            known.is_transform(value.__module__) or name_of(value) in known.FUNCTIONS
        ):
            return True
        if not isinstance(value, (type, types.FunctionType, *known.BUILT_IN)):
            return False
        modules = filter(None, map(sys.modules.get, known.MODULES))
        name = value.__name__
        return name in self._harmless and any(vars(one).get(name) is value for one in modules)

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        if id(kind.__mro__) not in self._seen:
            self._seen[id(kind.__mro__)] = kind.__mro__
            self._visit_class(kind)
        attributes = attributes_of(value)
        _require(attributes.get("inplace", False) is False)
        self._members.update(attributes)
        self._visit_items(attributes.values())

    def _visit_class(self, kind: type) -> None:
        _require(kind is not object)
        inherited = [base for base in kind.__mro__ if not is_users(base.__module__)]
        active = [base for base in inherited if name_of(base) not in known.EMPTY_CLASSES]
        _require(all(map(known.is_reading_class, active)))
        self._of_libraries.update(name for base in active for name in dir(base))
        idle = _IDLE_METHODS + (("__repr__", "__eq__") if dataclasses.is_dataclass(kind) else ())
        for base in (base for base in kind.__mro__ if base not in inherited):
            members = {name: value for name, value in vars(base).items() if name not in idle}
            self._methods.update(one for one in members.values() if type(one) is types.FunctionType)
            self._offer(members)
            # Python calls the special methods, and a library's base class may use any member.
            self._pending += [
                value
                for name, value in members.items()
                if (callable(value) if name.startswith("__") else active)
            ]

    def _offer(self, members: dict[str, Any]) -> None:
        """Each counts from when some code names it."""
        self._members.update(members)
        for name, value in members.items():
            (self._pending if name in self._used else self._unused[name]).append(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._pending += function.__defaults__, function.__kwdefaults__
        for name, value in outer_values(function).items():
            if name != "__class__":  # the cell for `super()`
                self._pending.append(getattr(builtins, name, value) if value is MISSING else value)
        is_method = function in self._methods and code.co_argcount
        self._read(code, code.co_freevars, code.co_varnames[0] if is_method else None)

    def _read(self, code: types.CodeType, outer: tuple[str, ...], own: str | None) -> None:
        """`own` is the name of `self`."""
        steps = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
        fresh = _fresh_lists(code, steps)
        for before, step in zip(steps, steps[1:]):
            _require(not _may_write(step, outer) and (own is None or own not in _assigned(step)))
            if step.opname not in _ATTRIBUTE_LOADS:
                continue
            owner = None if step.is_jump_target else _loaded(before)
            if owner in fresh and step.argval in ("append", "extend"):
                continue
            self._used.add(step.argval)
            self._pending += self._unused.pop(step.argval, [])
            if owner is None or owner != own:
                self._used_of_any.add(step.argval)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._read(constant, outer, own if own in constant.co_freevars else None)
            elif isinstance(constant, tuple):  # which is how a call names its keywords
                _require(known.WRITING_KEYWORDS.isdisjoint(constant))


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if isinstance(value, (enum.Enum, pathlib.PurePath)):
        return not is_users(kind.__module__)
    is_scalar = kind.__module__ == "numpy" and isinstance(value, sys.modules["numpy"].number)
    return is_scalar or name_of(kind) in known.CONSTANTS


def _may_write(step: dis.Instruction, outer: tuple[str, ...]) -> bool:
    action, _, place = step.opname.partition("_")
    if action in ("STORE", "DELETE"):
        return not place.startswith("FAST") and (place != "DEREF" or step.argval in outer)
    if step.opcode in dis.hasname:  # An import, for one, reaches what nothing has looked at.
        return step.opname not in (*_ATTRIBUTE_LOADS, "LOAD_GLOBAL")
    return action == "INPLACE" or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))


def _variables(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one instruction may name two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _assigned(step: dis.Instruction) -> tuple[str, ...]:
    return _variables(step) if step.opname.startswith(("STORE_FAST", "STORE_DEREF")) else ()


def _loaded(step: dis.Instruction) -> str | None:
    return _variables(step)[-1] if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) else None


def _fresh_lists(code: types.CodeType, steps: list[dis.Instruction]) -> set[str]:
    """The local variables that are only ever given a new list."""
    fresh: set[str] = set()
    others = {*code.co_cellvars, *code.co_freevars}
    others.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for before, step in zip(steps, steps[1:]):
        is_new = before.opname == "BUILD_LIST" and step.opname == "STORE_FAST"
        (fresh if is_new and not step.is_jump_target else others).update(_assigned(step))
    return fresh - others
