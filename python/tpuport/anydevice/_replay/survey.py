"""Watches a model's first call for work that a recorder would not be shown."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, Callable

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._core.frames import users_line
from .recorder import QUERIES
from .stand_ins import SLOT


class _Operators(TorchDispatchMode):
    """Those that no function of torch's leads to: TorchScript's, or an extension's."""

    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self._survey = survey
        self._included = torch._C._dispatch_tls_local_include_set()
        self._excluded = torch._C._dispatch_tls_local_exclude_set()

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction(), contextlib.ExitStack() as stack:
            if any(isinstance(x, Tensor) and SLOT in vars(x) for x in tree_leaves((args, kwargs))):
                # A stand-in has skipped the keys that the real tensor needs.
                stack.enter_context(torch._C._ForceDispatchKeyGuard(self._included, self._excluded))
                self._survey.before_compiled_code()
                stack.enter_context(torch._C._AutoDispatchBelowADInplaceOrView())
            result = operator(*args, **(kwargs or {}))
            if any(isinstance(x, Tensor) and x.is_xla for x in tree_leaves((args, result))):
                self._survey.note(f"{operator} is called from compiled code")
        return result


class Survey(TorchFunctionMode):
    def __init__(self, before_compiled_code: Callable[[], None]) -> None:
        super().__init__()
        self.before_compiled_code = before_compiled_code
        self.calls = 0
        self.obstacles: list[str] = []
        self._operators = _Operators(self)

    def note(self, cause: str) -> None:
        self.obstacles.append(f"{cause}, in {users_line()}")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        sys.setprofile(self._see)
        try:
            with self._operators, self:
                yield
        finally:
            sys.setprofile(None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        profile = sys.getprofile()
        sys.setprofile(None)
        count = torch._C._len_torch_dispatch_stack()
        is_top = count and torch._C._get_dispatch_stack_at(count - 1) is self._operators
        if is_top:
            torch._C._pop_torch_dispatch_stack(None)
        try:
            yield
        finally:
            if is_top:
                torch._C._push_on_torch_dispatch_stack(self._operators)
            sys.setprofile(profile)

    def _see(self, _frame: Any, event: str, function: Any) -> None:
        if event != "c_call":
            return
        package = str(getattr(function, "__module__", None) or "builtins").partition(".")[0]
        if package == "_XLAC":
            self.note(f"torch_xla's {function.__name__} is called")
        elif function is torch._C._dynamo.eval_frame.set_eval_frame:
            self.note("torch.compile or a checkpoint is used")
        elif package in sys.stdlib_module_names or package in ("torch", "numpy"):
            return
        self.before_compiled_code()

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """What happens inside the call is its own business, and must take its usual path."""
        self.calls += function not in QUERIES
        with self.paused():
            return function(*args, **(kwargs or {}))
