"""Ports of tests/cases to plain torch_xla, made by small substitutions."""

import re
from pathlib import Path

CASES = Path(__file__).resolve().parent.parent / "cases"
NEEDS_PADDING = "sentence_tagger"  # and so `--unsafe-fixes`

_DEVICE_SWAPS = [
    (r"""["']cuda(:0)?["'] if torch\.cuda\.is_available\(\) else ["']cpu["']""", '"xla"'),
    (r'torch\.device\("cuda"\)', "torch_xla.device()"),
    (r"torch\.cuda\.is_available\(\)", "True"),
    (r"\.cuda\(\)", ".to(torch_xla.device())"),
    (r"^import torch$", "import torch\nimport torch_xla"),
]
_BARRIER = (r"^( +)([\w.]*opt\w*\.step\(\)|scaler\.update\(\))$", r"\1\2\n\1torch_xla.sync()")
_PARALLEL_LOADER = [
    (r"^( *for .* in (?:enumerate\()?)([\w.]*loader)", r'\1pl.MpDeviceLoader(\2, "xla")'),
    (r"^import torch_xla$", "import torch_xla\nimport torch_xla.distributed.parallel_loader as pl"),
]


def _rewritten(text: str, rewrites: list[tuple[str, str]]) -> str:
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def swapped(case: str) -> str:
    """Only the device is changed."""
    return _rewritten((CASES / f"{case}.py").read_text(), _DEVICE_SWAPS)


def naive(case: str, *edits: tuple[str, str]) -> str:
    """The device swapped and a barrier after each optimizer step; then each (old, new) edit."""
    text = _rewritten(swapped(case), [_BARRIER])
    for old, new in edits:
        assert old in text, f"{case} has no {old!r}"
        text = text.replace(old, new)
    return text


def recipe(case: str) -> str:
    """What porting guides give: that barrier, and torch_xla's loader around a DataLoader."""
    return _rewritten(naive(case), _PARALLEL_LOADER)
