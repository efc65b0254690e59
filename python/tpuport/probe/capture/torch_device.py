"""Stands at every place where torch_xla would execute a graph or move data.

Transfers are caught in the dispatcher, through which every spelling and every CPU fallback passes.
That matters, because torch_xla crashes on reading a tensor that has no buffer.
"""

from __future__ import annotations

import functools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..on_torch.tensors import unobserved
from ..patching import Function, around
from . import torch_upsampling
from .recorder import Recorder
from .torch_graph import Pending
from .torch_guesses import guess_of, made_up
from .torch_host import is_large
from .torch_live import Census

_VIEW = re.compile(r"aten::((?!_to_copy)\w+_copy(\.\w+)?)")
_DUMPS = "*.before_optimizations.hlo.pb"


def _module_in(dump: bytes) -> bytes:
    """The first field of an HloProto, after its tag and its length."""
    start = next(index for index in range(1, 11) if dump[index] < 128) + 1
    length = sum((byte & 127) << 7 * place for place, byte in enumerate(dump[1:start]))
    return dump[start : start + length]


def prepare(recorder: Recorder) -> None:
    """To be called before torch_xla is imported."""
    # Above this many inputs torch_xla would pass one tuple, whose parts cannot be told apart.
    os.environ["XLA_PARAMETER_WRAPPING_THREADSHOLD"] = str(2**30)
    os.environ.pop("XLA_PERSISTENT_CACHE_PATH", None)
    if not recorder.is_dry:
        flags = f"--xla_dump_hlo_as_proto --xla_dump_to='{recorder.folder / 'dumps'}'"
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}"


class Device:
    def __init__(self, recorder: Recorder, xla: Any) -> None:
        # The answer to give if the call that is running reads its first argument.
        self.guess: float | None = None
        # In a dry run, what is left to do of a flush once its read has been answered.
        self._end_flush: Callable[[], None] | None = None
        self._recorder = recorder
        self._xla = xla
        self._library = torch.library.Library("aten", "IMPL")
        torch_upsampling.install(self._library)
        around(xla, "_xla_step_marker")(self._barrier)
        around(xla, "_xla_sync_live_tensors")(self._flush)
        around(xla, "_xla_get_cpu_tensors")(self._fetch)
        self._intercept("_to_cpu", self._fetch)
        self._intercept("_to_copy", self._convert)
        self._intercept("_copy_from", self._copy)
        self._intercept("_copy_from_and_resize", self._copy)
        # A view keeps its base alive, and a barrier computes both. Having once passed through
        # Python, the base keeps an object there by which the census finds it.
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("XLA"):
            if view := _VIEW.fullmatch(name):
                self._intercept(
                    view[1], lambda original, *args, **kwargs: original(*args, **kwargs)
                )
        if recorder.is_dry:
            around(xla, "_xla_sync_multi")(lambda *_, **__: None)
            around(xla, "_xla_tensors_from_aten")(self._upload_many)
            around(xla, "_xla_mark_sharding")(self._mark)
            around(xla, "_xla_user_computation")(self._compute)
            around(xla, "_set_use_eager_mode")(lambda *_: None)
            around(xla, "_xla_warm_up_cache")(lambda *_, **__: None)

    def _intercept(self, name: str, kernel: Function) -> None:
        original = torch.library.get_kernel(f"aten::{name}", "XLA")

        def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
            with unobserved():
                return kernel(lambda *a, **k: original.call_boxed(keys, *a, **k), *args, **kwargs)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns when a kernel is replaced.
            self._library.impl(name, call, "XLA", with_keyset=True)

    def _record(self, graph: Pending, census: Census, cause: str) -> None:
        if not self._recorder.knows(graph.digest):
            self._recorder.add(graph.digest, graph.lower())
        self._recorder.execute(graph.digest, cause, census.resident(graph.arguments))

    def _record_barrier(self) -> str | None:
        """Gives the graph's digest if it is a new one."""
        census = Census(self._xla)
        if not census.pending:
            return None
        graph = Pending(self._xla, census.pending, donates=True)
        is_new = not self._recorder.knows(graph.digest)
        self._record(graph, census, "barrier")
        return graph.digest if is_new else None

    def _barrier(self, original: Function, *args: Any, **kwargs: Any) -> None:
        with unobserved():
            digest = self._record_barrier()
        if self._recorder.is_dry:
            self._skip_work(original, *args, **kwargs)
            return
        dumps = self._recorder.folder / "dumps"
        earlier = set(dumps.glob(_DUMPS))
        original(*args, **kwargs)
        self._xla._xla_wait_device_ops([])  # To look at a split result that is not there crashes.
        # What XLA really compiled replaces our own lowering of it.
        for dump in set(dumps.glob(_DUMPS)) - earlier if digest else ():
            (self._recorder.folder / f"{digest}.hlo").write_bytes(_module_in(dump.read_bytes()))

    def _skip_work(self, original: Function, *args: Any, **kwargs: Any) -> None:
        self._end_flush = None
        self._xla._clear_pending_irs(self._xla._xla_get_default_device())
        original(*args, **kwargs)

    def _flush(self, original: Function, *args: Any, **kwargs: Any) -> None:
        """anydevice runs all pending work before a read. A dry run must first answer that read,
        while it can still compute a small value."""
        if not self._recorder.is_dry:
            self._barrier(original, *args, **kwargs)
            return
        with unobserved():
            self._record_barrier()
        self._end_flush = functools.partial(self._skip_work, original, *args, **kwargs)

    def _can_read(self, tensors: Sequence[Tensor]) -> bool:
        """Records the graph that a read executes, and says whether to let it happen."""
        tensors = [tensor for tensor in tensors if tensor.is_xla]
        waits = self._xla._check_tensor_need_materialization(tensors)
        if pending := [tensor for tensor, flag in zip(tensors, waits, strict=True) if flag]:
            graph = Pending(self._xla, pending, donates=False)
            if self._end_flush is None:
                self._record(graph, Census(self._xla), "read")
            if self._recorder.is_dry and not graph.is_quick():
                return False
        _, buffers = self._xla._get_tensors_xla_device_data_node(tensors)
        return not self._recorder.is_dry or not any(map(self._xla._is_placecholder, buffers))

    def _made_up(self, tensor: Tensor) -> Tensor:
        if not tensor.is_xla:
            return tensor
        self._recorder.guess()
        guess = guess_of(tensor)
        return made_up(tensor, self.guess if guess is None else guess)

    def _fetch(self, original: Function, tensors: Sequence[Tensor]) -> Any:
        with unobserved():
            if self._can_read(tensors):
                fetched = original(tensors)
            else:  # A fallback to the CPU needs the true values of its sizes and indices.
                fetched = [
                    original([tensor])[0] if self._has_value(tensor) else self._made_up(tensor)
                    for tensor in tensors
                ]
            if self._end_flush is not None:
                self._end_flush()
            return fetched

    def _has_value(self, tensor: Tensor) -> bool:
        return tensor.is_xla and Pending(self._xla, [tensor], donates=False).is_quick()

    def _placeholder(self, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        from torch_xla.core.xla_builder import create_placeholder_tensor

        return create_placeholder_tensor(tuple(like.shape), dtype or like.dtype)

    def _stays_home(self, tensor: Tensor) -> bool:
        return self._recorder.is_dry and tensor.is_cpu and is_large(tensor)

    def _convert(self, original: Function, tensor: Tensor, **options: Any) -> Any:
        target = options.get("device") or tensor.device
        if target.type == "xla" and self._stays_home(tensor):
            return self._placeholder(tensor, options.get("dtype"))
        if target.type == "cpu" and not self._can_read([tensor]):
            return self._made_up(tensor).to(options.get("dtype") or tensor.dtype)
        return original(tensor, **options)

    def _copy(self, original: Function, source: Tensor, target: Tensor, *rest: Any) -> Any:
        if target.is_xla and self._stays_home(source):
            return original(self._placeholder(source, target.dtype), target, *rest)
        if target.is_cpu and not self._can_read([source]):
            return target.resize_(source.shape).copy_(self._made_up(source))
        return original(source, target, *rest)

    def _mark(self, original: Function, tensor: Tensor, sharding: Any) -> None:
        """torch_xla would fetch a stored tensor to split it, and a placeholder has no values."""
        is_on_host = "Tensor on host: with" in self._xla._get_xla_tensor_debug_info(tensor)
        (original if is_on_host else self._xla._xla_annotate_custom_sharding)(tensor, sharding)

    def _compute(self, original: Function, name: str, inputs: list[Tensor], *rest: Any) -> Any:
        """Unlike a buffer, a placeholder shows its sharding in a graph only once that is asked."""
        results = original(name, inputs, *rest)
        for tensor in inputs:
            self._xla._get_xla_sharding_spec(tensor)
        return results

    def _upload_many(
        self, original: Function, tensors: Sequence[Tensor], devices: Sequence[str], *_: Any
    ) -> list[Tensor]:
        return [
            self._placeholder(tensor)
            if self._stays_home(tensor)
            else original([tensor], [device])[0]
            for tensor, device in zip(tensors, devices, strict=True)
        ]
