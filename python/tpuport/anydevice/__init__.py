"""Lets one PyTorch, JAX or Keras program run on a TPU, a CUDA GPU or a CPU.

Each name replaces one CUDA expression, and off XLA does what that expression did. The device
comes from --device, else TPUPORT_DEVICE (auto, tpu, xla, cuda or cpu), else the hardware.
"""

from __future__ import annotations

import importlib.util
import os
import time
from typing import TYPE_CHECKING, Any

from ._runtime import prepare
from ._shared import once

# Name to module. `tpuport port` reads this table, one entry a line, to copy only what is used.
_EXPORTS = {
    "on_xla": "_runtime",
    "DeviceError": "_selection",
    "is_available": "_devices",
    "has_device": "_devices",
    "require_accelerator": "_devices",
    "accelerator_available": "_devices",
    "current_accelerator": "_devices",
    "pick": "_devices",
    "device": "_devices",
    "is_accelerator": "_devices",
    "to": "_devices",
    "to_device": "_devices",
    "pin_memory": "_devices",
    "add_device_argument": "_arguments",
    "FloatTensor": "_tensor_types",
    "DoubleTensor": "_tensor_types",
    "HalfTensor": "_tensor_types",
    "BFloat16Tensor": "_tensor_types",
    "LongTensor": "_tensor_types",
    "IntTensor": "_tensor_types",
    "ShortTensor": "_tensor_types",
    "CharTensor": "_tensor_types",
    "ByteTensor": "_tensor_types",
    "BoolTensor": "_tensor_types",
    "cuda": "_tensor_types",
    "cast": "_tensor_types",
    "set_default_tensor_type": "_tensor_types",
    "device_count": "_cuda",
    "set_device": "_cuda",
    "current_device": "_cuda",
    "device_scope": "_cuda",
    "synchronize": "_cuda",
    "is_bf16_supported": "_cuda",
    "get_device_name": "_cuda",
    "get_device_capability": "_cuda",
    "get_device_properties": "_cuda",
    "mem_get_info": "_cuda",
    "memory_allocated": "_cuda",
    "memory_reserved": "_cuda",
    "max_memory_allocated": "_cuda",
    "max_memory_reserved": "_cuda",
    "reset_peak_memory_stats": "_cuda",
    "reset_max_memory_allocated": "_cuda",
    "Event": "_cuda",
    "manual_seed": "_random",
    "Generator": "_random",
    "get_rng_state": "_random",
    "set_rng_state": "_random",
    "get_rng_state_all": "_random",
    "set_rng_state_all": "_random",
    "save": "_serialization",
    "save_pretrained": "_serialization",
    "load": "_serialization",
    "resumable": "_resume",
    "tracked": "_resume",
    "add_checkpoint_arguments": "_resume",
    "train": "_trainer",
    "use_accelerate": "_accelerate",
    "use_transformers": "_transformers",
    "use_lightning": "_lightning",
    "tokenized": "_transformers_padding",
    "CheckpointError": "_checkpoint_file",
    "use_jax": "_jax",
    "use_keras": "_jax",
    "jax_platform": "_jax",
    "jax_x64": "_jax",
    "jax_attention": "_jax",
    "keras_policy": "_jax",
    "nnx_optimizer": "_jax",
    "fit": "_keras_fit",
    "end_step": "_steps",
    "ready": "_steps",
    "autocast": "_precision",
    "cuda_autocast": "_precision",
    "GradScaler": "_scaler",
    "cuda_grad_scaler": "_scaler",
    "half_dtype": "_precision",
    "half": "_precision",
    "compile": "_execution",
    "inference_mode": "_execution",
    "checkpoint": "_execution",
    "checkpoint_sequential": "_execution",
    "init_process_group": "_process_group",
    "DataParallel": "_parallel",
    "DistributedDataParallel": "_parallel",
    "summed": "_played_ranks",
    "FullyShardedDataParallel": "_fully_sharded",
    "fully_shard": "_fully_sharded",
    "init_device_mesh": "_fully_sharded",
    "launch": "_launch",
    "item": "_numbers",
    "as_float": "_numbers",
    "number": "_numbers",
    "accelerator_count": "_accelerator",
    "accelerator_synchronize": "_accelerator",
    "set_device_index": "_accelerator",
    "where": "_branches",
    "cpu_later": "_copies",
    "fetch": "_copies",
    "later": "_later",
    "flush": "_later",
    "show": "_displays",
    "sliced": "_indexing",
    "power": "_indexing",
    "select": "_masks",
    "masked_select": "_masks",
    "assign": "_masks",
    "pad_sequence": "_padding",
    "bucket": "_padding",
    "flash_attn_func": "_attention",
    "flash_attn_qkvpacked_func": "_attention",
    "memory_efficient_attention": "_attention",
    "LowerTriangularMask": "_attention",
    "FusedAdam": "_fused",
    "FusedSGD": "_fused",
    "FusedLayerNorm": "_fused",
    "FusedRMSNorm": "_fused",
    "cuda_extension": "_packages",
    "vllm_option": "_vllm",
    "vllm_off_tpu": "_vllm",
    "unquantized": "_quantized",
    "BitsAndBytesConfig": "_quantized",
    "Adam8bit": "_quantized",
    "AdamW8bit": "_quantized",
    "PagedAdam8bit": "_quantized",
    "PagedAdamW8bit": "_quantized",
}

if TYPE_CHECKING:
    from ._accelerate import use_accelerate as use_accelerate
    from ._accelerator import accelerator_count as accelerator_count
    from ._accelerator import accelerator_synchronize as accelerator_synchronize
    from ._accelerator import set_device_index as set_device_index
    from ._arguments import add_device_argument as add_device_argument
    from ._attention import LowerTriangularMask as LowerTriangularMask
    from ._attention import flash_attn_func as flash_attn_func
    from ._attention import flash_attn_qkvpacked_func as flash_attn_qkvpacked_func
    from ._attention import memory_efficient_attention as memory_efficient_attention
    from ._branches import where as where
    from ._checkpoint_file import CheckpointError as CheckpointError
    from ._copies import cpu_later as cpu_later
    from ._copies import fetch as fetch
    from ._cuda import Event as Event
    from ._cuda import current_device as current_device
    from ._cuda import device_count as device_count
    from ._cuda import device_scope as device_scope
    from ._cuda import get_device_capability as get_device_capability
    from ._cuda import get_device_name as get_device_name
    from ._cuda import get_device_properties as get_device_properties
    from ._cuda import is_bf16_supported as is_bf16_supported
    from ._cuda import max_memory_allocated as max_memory_allocated
    from ._cuda import max_memory_reserved as max_memory_reserved
    from ._cuda import mem_get_info as mem_get_info
    from ._cuda import memory_allocated as memory_allocated
    from ._cuda import memory_reserved as memory_reserved
    from ._cuda import reset_max_memory_allocated as reset_max_memory_allocated
    from ._cuda import reset_peak_memory_stats as reset_peak_memory_stats
    from ._cuda import set_device as set_device
    from ._cuda import synchronize as synchronize
    from ._devices import accelerator_available as accelerator_available
    from ._devices import current_accelerator as current_accelerator
    from ._devices import device as device
    from ._devices import has_device as has_device
    from ._devices import is_accelerator as is_accelerator
    from ._devices import is_available as is_available
    from ._devices import pick as pick
    from ._devices import pin_memory as pin_memory
    from ._devices import require_accelerator as require_accelerator
    from ._devices import to as to
    from ._devices import to_device as to_device
    from ._displays import show as show
    from ._execution import checkpoint as checkpoint
    from ._execution import checkpoint_sequential as checkpoint_sequential
    from ._execution import compile as compile
    from ._execution import inference_mode as inference_mode
    from ._fully_sharded import FullyShardedDataParallel as FullyShardedDataParallel
    from ._fully_sharded import fully_shard as fully_shard
    from ._fully_sharded import init_device_mesh as init_device_mesh
    from ._fused import FusedAdam as FusedAdam
    from ._fused import FusedLayerNorm as FusedLayerNorm
    from ._fused import FusedRMSNorm as FusedRMSNorm
    from ._fused import FusedSGD as FusedSGD
    from ._indexing import power as power
    from ._indexing import sliced as sliced
    from ._jax import jax_attention as jax_attention
    from ._jax import jax_platform as jax_platform
    from ._jax import jax_x64 as jax_x64
    from ._jax import keras_policy as keras_policy
    from ._jax import nnx_optimizer as nnx_optimizer
    from ._jax import use_jax as use_jax
    from ._jax import use_keras as use_keras
    from ._keras_fit import fit as fit
    from ._later import flush as flush
    from ._later import later as later
    from ._launch import launch as launch
    from ._lightning import use_lightning as use_lightning
    from ._masks import assign as assign
    from ._masks import masked_select as masked_select
    from ._masks import select as select
    from ._numbers import as_float as as_float
    from ._numbers import item as item
    from ._numbers import number as number
    from ._packages import cuda_extension as cuda_extension
    from ._padding import bucket as bucket
    from ._padding import pad_sequence as pad_sequence
    from ._parallel import DataParallel as DataParallel
    from ._parallel import DistributedDataParallel as DistributedDataParallel
    from ._played_ranks import summed as summed
    from ._precision import autocast as autocast
    from ._precision import cuda_autocast as cuda_autocast
    from ._precision import half as half
    from ._precision import half_dtype as half_dtype
    from ._process_group import init_process_group as init_process_group
    from ._quantized import Adam8bit as Adam8bit
    from ._quantized import AdamW8bit as AdamW8bit
    from ._quantized import BitsAndBytesConfig as BitsAndBytesConfig
    from ._quantized import PagedAdam8bit as PagedAdam8bit
    from ._quantized import PagedAdamW8bit as PagedAdamW8bit
    from ._quantized import unquantized as unquantized
    from ._random import Generator as Generator
    from ._random import get_rng_state as get_rng_state
    from ._random import get_rng_state_all as get_rng_state_all
    from ._random import manual_seed as manual_seed
    from ._random import set_rng_state as set_rng_state
    from ._random import set_rng_state_all as set_rng_state_all
    from ._resume import add_checkpoint_arguments as add_checkpoint_arguments
    from ._resume import resumable as resumable
    from ._resume import tracked as tracked
    from ._runtime import on_xla as on_xla
    from ._scaler import GradScaler as GradScaler
    from ._scaler import cuda_grad_scaler as cuda_grad_scaler
    from ._selection import DeviceError as DeviceError
    from ._serialization import load as load
    from ._serialization import save as save
    from ._serialization import save_pretrained as save_pretrained
    from ._steps import end_step as end_step
    from ._steps import ready as ready
    from ._tensor_types import BFloat16Tensor as BFloat16Tensor
    from ._tensor_types import BoolTensor as BoolTensor
    from ._tensor_types import ByteTensor as ByteTensor
    from ._tensor_types import CharTensor as CharTensor
    from ._tensor_types import DoubleTensor as DoubleTensor
    from ._tensor_types import FloatTensor as FloatTensor
    from ._tensor_types import HalfTensor as HalfTensor
    from ._tensor_types import IntTensor as IntTensor
    from ._tensor_types import LongTensor as LongTensor
    from ._tensor_types import ShortTensor as ShortTensor
    from ._tensor_types import cast as cast
    from ._tensor_types import cuda as cuda
    from ._tensor_types import set_default_tensor_type as set_default_tensor_type
    from ._trainer import train as train
    from ._transformers import use_transformers as use_transformers
    from ._transformers_padding import tokenized as tokenized
    from ._vllm import vllm_off_tpu as vllm_off_tpu
    from ._vllm import vllm_option as vllm_option


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = f"{__name__}.{_EXPORTS[name]}"
    try:
        value = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise AttributeError(
            f"this copy of anydevice was made without {name!r}; run `tpuport port` to add it"
        ) from None
    globals()[name] = value
    return value


once("time of the import", time.time_ns)  # a file that is newer is this start's own
prepare()
if os.environ.get("TPUPORT_CHECKPOINT_DIR") and importlib.util.find_spec(f"{__name__}._resume"):
    importlib.import_module(f"{__name__}._resume").current_run("import")
