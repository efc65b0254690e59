"""FSDPv2: each chip holds a part of every weight, gradient and optimizer state.

These are the marks that torch_xla's SpmdFullyShardedDataParallel makes, set on the script's own
modules. Its wrapper would rename the keys of a state dict, and refuses a dictionary as output.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, Callable

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._core.backward import after_backward
from .._core.patches import patch
from .._core.patching import around
from .._core.shared import once

if TYPE_CHECKING:
    from .._backends.xla_mesh import Mesh


class Weights:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._models: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()

    @patch("torch.sharded_weights")
    def enable(self) -> None:
        if self._mesh.splits_weights:
            return
        self._mesh.splits_weights = True
        around(nn.Module, "_apply")(self._move)
        after_backward(self._split_gradients)
        around(Optimizer, "load_state_dict")(self._load_state)
        register_optimizer_step_post_hook(self._after_update)

    def take_up(self, model: nn.Module) -> None:
        """For the weights that no move brought here, such as those made on the device."""
        if self._mesh.splits_weights and id(model) not in self._models:
            self._models[id(model)] = model
            for weight in model.parameters():
                self.split(weight)

    def split(self, tensor: Tensor | None) -> None:
        """Along its longest dimension, so that a weight and what belongs to it are cut alike."""
        if tensor is None or not tensor.is_xla or nn.parameter.is_lazy(tensor):
            return
        if tensor.numel() > 1:
            self._mesh.split(tensor, list(tensor.shape).index(max(tensor.shape)))

    def _move(self, original: Callable[..., Any], module: nn.Module, *args: Any, **kw: Any) -> Any:
        """Before anything is sent, so that no chip ever holds the whole model."""
        result = original(module, *args, **kw)
        for weight in module.parameters(recurse=False):
            self.split(weight)
        return result

    def _split_gradients(self) -> None:
        for model in list(self._models.values()):
            for weight in model.parameters():
                self.split(weight.grad)

    def _load_state(self, original: Callable[..., None], optimizer: Optimizer, state: Any) -> None:
        original(optimizer, state)
        self._split_state(optimizer)

    def _after_update(self, optimizer: Optimizer, *_: Any) -> None:
        """The results of a replayed update have no marks, and only the compiler would add them."""
        for model in list(self._models.values()):
            for weight in model.parameters():
                self.split(weight)
        self._split_state(optimizer)

    def _split_state(self, optimizer: Optimizer) -> None:
        for weight, state in optimizer.state.items():
            for value in state.values() if isinstance(state, dict) else ():
                if isinstance(value, Tensor) and value.shape == getattr(weight, "shape", None):
                    self.split(value)


def weights_of(mesh: Mesh) -> Weights:
    return once("split weights", lambda: Weights(mesh))
