"""Notes a model's calls of torch instead of tracing them, and makes them all at once.

The model's own Python runs as ever, so its branches, counters and hooks need no guard. It computes
on stand-ins, which have a shape and a type. When it returns, or does something that cannot wait,
each stand-in that it still holds becomes the real tensor.
"""

from __future__ import annotations

import collections
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.overrides import _get_current_function_mode_stack as _outer_modes
from torch.utils._device import DeviceContext, _device_constructors

from .._core.frames import users_line
from .._xla_fixes.native import library
from . import history, placeholders, plans
from .calls import Run
from .computations import UnsupportedError, xla_backend
from .effects import Effect, Settings, is_torchs, leaves
from .known_plans import KnownPlans
from .placeholders import kind_of
from .stand_ins import SLOT, StandIns

#: Fewer calls are traced about as quickly as they are replayed.
FEWEST_CALLS = 16
_EFFECTS_KEPT = 20_000

_PROPERTIES = "shape dtype device ndim requires_grad layout is_xla is_cuda is_cpu is_meta is_nested"
_METHODS = "size dim ndimension numel nelement __len__ is_floating_point is_complex is_contiguous"
#: What a stand-in answers by itself.
QUERIES = frozenset(
    [getattr(Tensor, name).__get__ for name in f"{_PROPERTIES} is_sparse is_quantized".split()]
    + [getattr(Tensor, name) for name in f"{_METHODS} element_size __hash__".split()]
    + [torch.is_floating_point, torch.is_complex, torch.numel, torch.result_type]
)
_EXACT = frozenset(
    [type(None), type(...), str, torch.dtype, torch.device, torch.layout, torch.memory_format]
)
_UPLOADS = frozenset([torch.tensor, torch.as_tensor, torch.asarray])


def is_plain_context() -> bool:
    """Not inside something that has to see each operation when it is made."""
    return bool(
        torch._C._is_fwd_grad_enabled()  # It is off inside an autograd.Function.
        and torch._C._autograd._top_saved_tensors_default_hooks(True) is None
        and all(type(mode) is DeviceContext for mode in _outer_modes())
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        and not torch.is_anomaly_enabled()
    )


class Counts:
    """Of the calls of large models."""

    def __init__(self) -> None:
        self.replayed = 0
        self.traced: collections.Counter[str] = collections.Counter()  # by cause

    @property
    def total(self) -> int:
        return self.replayed + sum(self.traced.values())


class Recorder(TorchFunctionMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.history = history.current
        self.last_cause = "the model makes few calls"  # for which calls were traced
        self._counts = counts
        self._default_device: torch.device | None = None
        self._checks = xla_backend().checks
        self._stand_ins = StandIns()
        self._describe = library().call_describer(SLOT, _EXACT, torch.Size)
        self._effects: dict[Any, tuple[Effect, int, Any] | None] = {}
        self._forms: dict[Any, int] = {}
        self._plans = KnownPlans(self.history)
        self._clear()

    def __enter__(self) -> Any:
        self._excluded = torch._C._dispatch_tls_local_exclude_set()
        return super().__enter__()

    def _clear(self) -> None:
        self._run = Run()
        self._owners: dict[int, int] = {}  # of the views' memory
        self._slots: dict[int, int] = {}  # of the given tensors, by address

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in QUERIES:
            return function(*args, **kwargs) if kwargs else function(*args)
        kwargs = kwargs or {}
        if not self._run.calls:
            if not is_plain_context():
                return function(*args, **kwargs)
            self._default_device = next((mode.device for mode in _outer_modes()[-1:]), None)
        if self._default_device is not None and function in _device_constructors():
            kwargs = {**kwargs, "device": kwargs.get("device") or self._default_device}
        return self._call(function, args, kwargs)

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        key, operands = self._describe(
            function, args, kwargs, self._checks.is_paused, self._run.kinds, self._take
        ) or (None, [])
        is_ours = key and (operands or _names_xla(kwargs)) and function not in _UPLOADS
        if is_ours:
            found: Any = self._effects.get(key, False)
            if found is False:
                found = self._learn(key, function, args, kwargs, operands)
            if found is not None and not (found[0].writes and self._is_seen(found[0], operands)):
                return self._record(found, args, kwargs, operands)
        if is_ours or not _leaves_device_alone(function, args, kwargs):
            if self._run.calls:
                name = getattr(function, "__name__", function)
                self.last_cause = f"{name} cannot wait for the model's end, in {users_line()}"
            self.flush()
        return function(*args, **kwargs)

    def _take(self, x: Tensor) -> int | None:
        if (known := self._slots.get(x._cdata)) is not None:
            return known
        if not x.is_xla or not (type(x) is nn.Parameter or placeholders.is_as_labelled(x)):
            return None
        slot = self._slots[x._cdata] = len(self._run.kinds)
        self._run.kinds.append(kind_of(x))
        self._run.values[slot] = x
        return slot

    def _learn(self, key: Any, function: Any, args: Any, kwargs: Any, operands: list[int]) -> Any:
        if len(self._effects) > _EFFECTS_KEPT:
            self._effects.clear()
        self._effects[key] = None
        kinds = [self._run.kinds[slot] for slot in operands]
        if is_torchs(function):
            try:
                effect = Effect(function, args, kwargs, kinds, Settings.now(self._checks.is_paused))
            except UnsupportedError:
                return None
            form = self._forms.setdefault(effect.form(kinds), len(self._forms))
            self._effects[key] = effect, form, key
        return self._effects[key]

    def _is_seen(self, effect: Effect, operands: list[int]) -> bool:
        """Whether the call writes where the history of a tensor from outside would change, or
        behind the back of autograd."""
        for slot in (operands[i] for i in effect.writes):
            owner = self._owners.get(slot, slot)
            is_hidden = not self._run.kinds[slot].requires_grad
            if self._run.kinds[owner].requires_grad and (owner in self._run.values or is_hidden):
                return True
        return False

    def _record(self, found: Any, args: Any, kwargs: Any, operands: list[int]) -> Any:
        (effect, form, key), run = found, self._run
        first = len(run.kinds)
        if not effect.does_nothing:
            if effect.has_checks:
                run.places[len(run.calls)] = users_line()
            run.calls.append((effect, operands, first))
            run.keys.append(key)
            run.outline.append(form)
            run.outline += operands
        if effect.viewed is not None:
            owner = self._owners.get(viewed := operands[effect.viewed], viewed)
            for slot in range(first, first + len(effect.new)):
                self._owners[slot] = owner
        if effect.only is not None:
            return self._stand_ins.add(effect.only, run.kinds)
        if effect.returns_first and args and isinstance(args[0], Tensor):
            return args[0]
        tensors = [x for x in leaves([args, *kwargs.values()]) if isinstance(x, Tensor)]
        return effect.result_of(tensors, [self._stand_ins.add(k, run.kinds) for k in effect.new])

    def flush(self) -> None:
        """Makes the calls that wait."""
        if placeholders.are_in_use():
            return
        run = self._run
        self._clear()
        if not run.calls:
            return
        held = self._stand_ins.take_held(run.kinds)
        # A constructor such as LongTensor reads its arguments with autograd and views switched off.
        keys = torch._C._dispatch_tls_local_include_set(), self._excluded
        with torch._C.DisableTorchFunction(), torch._C._ForceDispatchKeyGuard(*keys):
            known = self._plans.find(run, list(held)) if len(run) >= FEWEST_CALLS else None
            if known is not None and known.plan is not None:
                known.plan.run(run, held)
                self._counts.replayed += len(run)
                return
            if known is not None:
                self.last_cause = f"{known.refusal}, in {users_line()}"
            self._counts.traced[self.last_cause] += len(run)
            plans.trace(enumerate(run), run.values, run.places, held)


def _names_xla(kwargs: dict[str, Any]) -> bool:
    device = kwargs.get("device")
    return isinstance(device, (str, torch.device)) and str(device).startswith("xla")


def _leaves_device_alone(function: Any, args: Any, kwargs: Any) -> bool:
    """So that it need not wait for the recorded calls. An upload counts as such."""
    if _names_xla(kwargs) and function not in _UPLOADS and function is not Tensor.to:
        return False
    return all(map(_is_on_host, leaves([args, *kwargs.values()])))


def _is_on_host(value: Any) -> bool:
    if isinstance(value, Tensor):
        return type(value) in (Tensor, nn.Parameter) and value.is_cpu
    if isinstance(value, slice):
        return all(map(_is_on_host, (value.start, value.stop, value.step)))
    is_numpys = type(value).__module__ == "numpy"
    return (
        is_numpys or type(value) in _EXACT or isinstance(value, (int, float, complex, torch.Size))
    )
