"""Hides modules from the script, and acts on others once the script has imported them."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .patching import Function, around

_hidden: set[str] = set()
_waiting: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)
_preparations: dict[str, Callable[[], None]] = {}
# Nothing waits for these, but they too are imported with the collector paused.
_waiting.update({"torch": [], "torch._dynamo": []})


def hide(*packages: str) -> None:
    """Makes packages look as if they were not installed."""
    _hidden.update(packages)


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _waiting[name].append(action)


def before_import(name: str, action: Callable[[], None]) -> None:
    _preparations[name] = action
    _waiting.setdefault(name, [])


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Importing a framework makes a million objects that live on; searching them is time lost."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


class _Finder(PathFinder):
    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in _hidden:
            return None
        spec = super().find_spec(fullname, path, target)
        if fullname in _waiting and spec is not None and spec.loader is not None:

            @around(spec.loader, "exec_module")
            def execute(original: Function, module: ModuleType) -> None:
                _preparations.pop(fullname, lambda: None)()
                with collector_paused():
                    original(module)
                for action in _waiting.pop(fullname, []):
                    action(module)

        return spec


def install() -> None:
    sys.meta_path[sys.meta_path.index(PathFinder)] = _Finder
