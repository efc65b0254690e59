"""A process picks its device once, so each folder here runs in a process of its own.

test_suites.py starts them. To run one directly:
    ANYDEVICE_SUITE=xla python -m pytest tests/python/anydevice/xla
"""

import os

# folder: TPUPORT_DEVICE
SUITES = {"xla": "xla", "chips": "xla", "libraries": "xla", "host": "cpu", "cuda": "auto"}

suite = os.environ.get("ANYDEVICE_SUITE")
collect_ignore = [folder for folder in SUITES if folder != suite]
if suite:
    os.environ["TPUPORT_DEVICE"] = SUITES[suite]
if suite == "chips":
    os.environ["TPUPORT_CHIPS"] = "4"
