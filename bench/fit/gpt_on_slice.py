"""gpt.py on every chip of a slice, for which importing anydevice is enough."""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
importlib.import_module("tpuport.anydevice")
importlib.import_module("gpt")
