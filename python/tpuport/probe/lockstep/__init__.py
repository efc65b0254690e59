"""Runs that meet at the same points of a script, where each takes over the reference's values.

So rounding errors cannot grow from step to step, and every step can be judged by itself.
"""

from __future__ import annotations

from ..plan import Plan
from ..trace import Trace
from . import clock, logged, printed
from .files import Files
from .points import Points


def install(plan: Plan, trace: Trace) -> Points:
    """What holds for every framework: the script's output, its files and its clock."""
    points = Points(plan, trace)
    clock.install(plan.clock, plan.clock_rate, points)
    printed.install(trace)
    logged.install(trace)
    own = [plan.folder, plan.handover, plan.bytecode, *plan.replaced, *plan.streams]
    points.files = Files(trace, own)
    return points
