"""Builds native/ into the runtime. Needs Linux on x86-64, and `make envs`."""

import base64
import hashlib
import subprocess
import textwrap
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODULE = ROOT / "python/tpuport/anydevice/_xla_fixes/native_library.py"
TEMPLATE = '''"""native/, compiled and compressed. scripts/native.py writes this file."""

SOURCE_SHA256 = "{digest}"
LIBRARY = """
{lines}
"""
'''


def source_digest() -> str:
    sources = sorted((ROOT / "native").glob("*.[ch]*"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def main() -> None:
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja"], check=True, cwd=ROOT)
    subprocess.run(["cmake", "--build", "build", "--target", "native"], check=True, cwd=ROOT)
    text = base64.b64encode(zlib.compress((ROOT / "build/libnative.so").read_bytes(), 9)).decode()
    MODULE.write_text(TEMPLATE.format(digest=source_digest(), lines=textwrap.fill(text, 100)))


if __name__ == "__main__":
    main()
