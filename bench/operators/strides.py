"""Holds the strides that the runtime follows on XLA to the CPU's, for PyTorch's operator samples.

Each sample runs with contiguous inputs, and with their dimensions stored in other orders. An entry
is listed if `reshape` of its result would copy on one device and not on the other.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from cases import ENTRIES, Case, cases_of, placing, tensors
from tpuport import anydevice

_SAMPLES = 2
_ORDERS: dict[str, Callable[[Tensor], Tensor]] = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.mT.contiguous().mT,
    "channels last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
}


def _results(case: Case, device: Any, order: Callable[[Tensor], Tensor]) -> list[Tensor]:
    def place(tree: Any) -> Any:
        return tree_map_only(
            Tensor, lambda x: order(x) if x.dim() > 1 else x, placing(device)(tree)
        )

    with torch.no_grad():
        return tensors(case.call(place).outputs)


def main() -> None:
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # for the few that read values
    device = anydevice.device()
    from tpuport.anydevice._xla_fixes.copies import strides_of

    compared = set()
    wrong: dict[str, set[str]] = {}
    for entry in ENTRIES:
        cases = cases_of(entry, "float32", _SAMPLES) or cases_of(entry, "int64", _SAMPLES)
        for case in cases[:_SAMPLES]:
            for name, order in _ORDERS.items():
                with contextlib.suppress(RuntimeError, TypeError):
                    for x, y in zip(_results(case, "cpu", order), _results(case, device, order)):
                        compared.add(entry)
                        if y.is_xla and x.is_contiguous() != (strides_of(y) is None):
                            fault = "copies" if x.is_contiguous() else "shares"
                            wrong.setdefault(f"{fault}, {name}", set()).add(entry)
    print(f"{len(compared)} entries, of which {len(set().union(*wrong.values()))} differ")
    for kind, entries in sorted(wrong.items()):
        print(f"XLA {kind}: {' '.join(sorted(entries))}")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
