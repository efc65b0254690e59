"""Makes stock torch behave on XLA as it does on CUDA, in libraries' code too. Runs only on XLA."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any, Callable

import torch

from .._core.imports import when_imported
from .._core.patches import patch
from .._core.patching import around
from .._core.selection import WORKER_VARIABLE
from .._distributed import spawn
from .._integrations import safetensors, torchmetrics
from .._torch_api import execution
from . import (
    arithmetic,
    attention,
    autocast,
    checkpoints,
    complex_numbers,
    copies,
    draws,
    embeddings,
    errors,
    factors,
    fallbacks,
    host,
    lbfgs,
    linear_algebra,
    moves,
    native,
    operands,
    operators,
    ordering,
    packing,
    pooling,
    reads,
    recurrences,
    resizing,
    scatters,
    special,
)
from .kernels import Kernels

if TYPE_CHECKING:
    from .._backends.xla import TorchXla
    from .._core.backend import Backend


# A later module's kernel is asked before an earlier one's for the same operator.
_OPERATORS = (
    *(operators, autocast, fallbacks, resizing, packing, pooling, arithmetic, special, ordering),
    *(scatters, embeddings, draws, complex_numbers, linear_algebra, factors, recurrences),
    *(attention, operands),
)


def install(backend: TorchXla) -> None:
    native.complete_graph_keys()
    for module in _OPERATORS:
        module.KERNELS.install()
    copies.install()
    host.install()
    draws.accept_device_generators()
    embeddings.train_sparse_tables()
    reads.install(backend)
    errors.install(backend)
    checkpoints.install(backend)
    lbfgs.install(backend)
    _claim_at_first_tensor(backend)
    _claim_before_backward(backend)
    _seed_with_torch(backend)
    _clip_one_by_one()
    _apply_masks_unread(backend)
    _leave_compiling_to_xla()
    when_imported("safetensors.torch", functools.partial(safetensors.adapt, backend))
    when_imported("torchmetrics", functools.partial(torchmetrics.adapt, backend))
    install_common(backend)


def install_common(backend: Backend) -> None:
    """What does not depend on torch_xla's faults."""
    moves.install(backend)
    _keep_workers_off_chip()
    spawn.install()
    _infer_without_inference_tensors()
    _accept_type_names(backend)
    _count_averages_on_host(backend)


def _claim_at_first_tensor(backend: Backend) -> None:
    """Not when a device is named, so that a parent can choose one and then spawn its ranks."""
    kernels = Kernels()

    def make(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        backend.claim()
        return original(*args, **kwargs)

    for name in ("empty.memory_format", "empty_strided"):  # `_to_copy` is in reads.py
        kernels.wrap(name, "XLA")(make)
    kernels.install()
    backend.after_barrier.append(kernels.remove)


@patch("torch.workers_off_chip")
def _keep_workers_off_chip() -> None:
    """A spawned worker imports the script again, with any tensor that it makes at the top."""

    @around(torch.utils.data.DataLoader, "_get_iterator")
    def patched_get_iterator(original: Callable[..., Any], loader: Any) -> Any:
        if not loader.num_workers or WORKER_VARIABLE in os.environ:
            return original(loader)
        os.environ[WORKER_VARIABLE] = "1"
        try:
            return original(loader)
        finally:
            os.environ.pop(WORKER_VARIABLE, None)


@patch("torch.claim_at_backward")
def _claim_before_backward(backend: Backend) -> None:
    """Autograd counts devices once, at the first backward pass, even if that is on the host."""

    @around(torch.autograd, "_engine_run_backward")
    def patched_engine_run_backward(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        backend.claim()
        return original(*args, **kwargs)


@patch("torch.seeds")
def _seed_with_torch(backend: Backend) -> None:
    """torch.manual_seed and torch.seed end in this hook, however they were imported."""

    @around(torch.random, "_seed_custom_device")
    def patched_seed_custom_device(original: Callable[[int], None], seed: int) -> None:
        original(seed)
        backend.seed(int(seed))

    @around(torch.random, "fork_rng")
    def patched_fork_rng(
        original: Callable[..., Any], devices: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """It would fork the generators of GPUs, and leave XLA's as a seed inside has set it."""
        if len(args) > 3 or kwargs.get("device_type", "cuda") != "cuda":
            return original(devices, *args, **kwargs)
        is_asked = devices is None or list(devices)
        return original([0] if is_asked else [], *args, **{**kwargs, "device_type": "xla"})


@patch("torch.inference_mode")
def _infer_without_inference_tensors() -> None:
    """Views of XLA tensors, and our checks for writes, need the version counter that inference
    mode leaves out."""

    @around(torch.inference_mode, "__enter__")
    def patched_enter(_original: object, self: Any) -> None:
        self._inference_mode_context = torch.no_grad() if self.mode else torch.enable_grad()
        self._inference_mode_context.__enter__()


@patch("torch.type_names")
def _accept_type_names(backend: Backend) -> None:
    """Let x.type(T) take what y.type() returns, and this package's tensor types."""
    prefix = f"torch.{backend.device_type}."

    @around(torch.Tensor, "type")
    def patched_type(original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get("dtype")
        if isinstance(target, str) and target.startswith(prefix):
            return self.to(backend.device_type, getattr(torch, target[len(prefix) :]).dtype)
        if isinstance(target, type) and getattr(target, "is_xla", None) is True:
            backend.claim()
            return self.to(backend.device_type, vars(target)["dtype"])
        return original(self, *args, **kwargs)


@patch("torch.clipping")
def _clip_one_by_one() -> None:
    """foreach=True only asks for speed, and torch refuses it on a device without such kernels."""

    def ignore_foreach(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("foreach"):
            kwargs["foreach"] = None
        return original(*args, **kwargs)

    around(torch.nn.utils, "clip_grad_norm_")(ignore_foreach)
    around(torch.nn.utils, "clip_grad_value_")(ignore_foreach)


@patch("torch.compile")
def _leave_compiling_to_xla() -> None:
    """For the calls that `port` cannot edit: a library's, and that of `model.compile()`."""
    # Once a script has switched TorchScript's older fuser on, that refuses XLA's tensors.
    torch._C._set_graph_executor_optimize(False)

    @around(torch, "compile")
    def patched_compile(original: Callable[..., Any], model: Any = None, **options: Any) -> Any:
        is_for_gpu = options.get("backend", "inductor") in ("inductor", "cudagraphs")
        return (execution.compile if is_for_gpu else original)(model, **options)


@patch("torch.causal_masks")
def _apply_masks_unread(backend: Backend) -> None:
    """nn.Transformer reads its mask to see if it is causal, which only chooses a GPU's kernel."""

    @around(torch.nn.modules.transformer, "_detect_is_causal_mask")
    def patched_detect_is_causal_mask(
        original: Callable[..., bool], mask: Any, is_causal: Any = None, size: Any = None
    ) -> bool:
        return is_causal is True if backend.owns(mask) else original(mask, is_causal, size)


@patch("torch.averaged_model")
def _count_averages_on_host(backend: Backend) -> None:
    """AveragedModel branches on its counter at every update."""

    @around(torch.optim.swa_utils.AveragedModel, "update_parameters")
    def patched_update_parameters(
        original: Callable[..., None], self: Any, model: torch.nn.Module
    ) -> None:
        if backend.owns(self.n_averaged):
            self.n_averaged = self.n_averaged.cpu()
        original(self, model)
