"""Loads the C++ of native/, whose sources say what each function does."""

from __future__ import annotations

import base64
import ctypes
import functools
import os
import zlib
from typing import Any

import torch

from .._core.patches import patch
from .._core.releases import LIBRARIES
from .._core.shared import once
from .native_library import LIBRARY

_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_OBJECT = ctypes.py_object
_PARAMETERS = {
    "complete_graph_keys": [],
    "follow_strides": [],
    "strides_of": [_OBJECT],
    "set_strides": [_OBJECT, _OBJECT],
    "find_computations": [],
    "compute": [ctypes.c_char_p, _OBJECT, _OBJECT, _OBJECT, ctypes.c_int],
    "write_values": [_OBJECT, _OBJECT],
    "shapes_of": [_OBJECT],
    "are_one_count": [_OBJECT],
    "set_counts": [_OBJECT, ctypes.c_float],
    "detach_gradients_quickly": [],
    "detached": [_OBJECT],
    "call_describer": [_OBJECT, _OBJECT, _OBJECT],
    "shares_memory": [_OBJECT, _OBJECT],
}


@functools.cache
def library() -> Any:
    return once("native library", _load)


def _load() -> Any:
    """From memory, since a folder may be read-only or forbid programs. Some Pythons lack
    os.memfd_create. The file stays open, so that no other library is loaded under its name."""
    if not LIBRARIES["torch_xla"].supports(torch.__version__):
        raise ImportError(f"tpuport's compiled code was not built for torch {torch.__version__}")
    descriptor = ctypes.CDLL(None).memfd_create(b"tpuport_native", _CLOSE_ON_EXEC)
    try:
        os.write(descriptor, zlib.decompress(base64.b64decode(LIBRARY)))
        loaded = ctypes.PyDLL(f"/proc/self/fd/{descriptor}")
    except OSError as error:
        raise ImportError(error) from error
    for name, parameters in _PARAMETERS.items():
        function = getattr(loaded, name)
        function.argtypes, function.restype = parameters, _OBJECT
    return loaded


@patch("torch_xla.graph_keys")
def complete_graph_keys() -> None:
    """Keeps torch_xla from running one graph in place of another."""
    if not once("graph keys", library().complete_graph_keys):
        raise AttributeError("its graphs' keys cannot be reached")
