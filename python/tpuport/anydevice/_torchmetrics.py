"""torchmetrics without reads. Its checks would run the forward pass twice in every step."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Callable

import torch

from ._patching import around

if TYPE_CHECKING:
    from ._backend import Backend


def adapt(xla: Backend, torchmetrics: Any) -> None:
    @around(torchmetrics.Metric, "_apply")
    def _(original: Callable[..., Any], metric: Any, *args: Any, **kwargs: Any) -> Any:
        moved = original(metric, *args, **kwargs)
        if metric.device.type == xla.device_type and hasattr(metric, "validate_args"):
            metric.validate_args = False
        return moved

    neutral = {"MeanMetric": 0.0, "SumMetric": 0.0, "MaxMetric": -math.inf, "MinMetric": math.inf}
    for name, value in neutral.items():
        _mask_nans(xla, getattr(torchmetrics, name), value)


def _mask_nans(xla: Backend, aggregator: type, neutral: float) -> None:
    """A NaN that would be dropped becomes a value that changes nothing."""

    @around(aggregator, "_cast_and_nan_check_input")
    def _(original: Callable[..., Any], metric: Any, x: Any, weight: Any = None) -> Any:
        strategy = metric.nan_strategy
        if not xla.owns(x) or strategy in ("error", "disable"):
            return original(metric, x, weight)
        x = x.to(metric.dtype)
        weight = torch.ones_like(x) if weight is None else torch.as_tensor(weight).to(x)
        is_nan = x.isnan() | weight.isnan()
        fill, share = (neutral, 0.0) if isinstance(strategy, str) else (strategy, 1.0)
        return x.masked_fill(is_nan, fill), weight.masked_fill(is_nan, share)
