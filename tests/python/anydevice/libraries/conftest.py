"""The adapters change their libraries for the whole process, so they have one of their own."""

import os

import pytest

from python.anydevice.xla.conftest import counts  # noqa: F401
from tpuport import anydevice

anydevice.use_transformers(pad=True)
anydevice.use_lightning()


@pytest.fixture(autouse=True)
def _fresh_accelerator():
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
    os.environ.pop("ACCELERATE_MIXED_PRECISION", None)  # which Transformers 4 leaves behind
    anydevice.manual_seed(0)
