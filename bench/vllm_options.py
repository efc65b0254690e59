"""Holds what tpuport knows of vllm-tpu to the installed release, on a machine without a TPU.

    tpuport env --stack vllm -r /dev/null --no-libtpu --path ENV
    scripts/offline.sh ENV/bin/python bench/vllm_options.py build/tpuport

It checks the list of options (--write renews it), and that `audit` accepts exactly the
quantizations and types that vllm-tpu does. Then it ports some server lines, and has vLLM's own
parser read what they become on a TPU. No model is loaded.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import json
import os
import subprocess
import tempfile
import textwrap
import typing
from pathlib import Path
from typing import Any

LIST = Path(__file__).resolve().parents[1] / "src/project/vllm_options.inc"
#: vLLM gives these another name once it has seen the checkpoint.
ALIASES = {"awq": "auto_awq", "awq_marlin": "auto_awq", "mxfp4": "gpt_oss_mxfp4"}
LINES = """
vllm serve m --swap-space 4 --enforce-eager --dtype=half --disable-log-requests --port 8001
vllm serve m -q bitsandbytes --load-format bitsandbytes --kv-cache-dtype nvfp4 --max-model-len auto
vllm serve --model m --cpu-offload-gb 8 --enable-sleep-mode --num_scheduler_steps 8
"""


def find(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(importlib.import_module(module), member)


def server_parser() -> Any:
    parser = find("vllm.utils.argparse_utils.FlexibleArgumentParser")()
    return find("vllm.entrypoints.launchers.cli_args.make_arg_parser")(parser)


def listing(parser: Any) -> str:
    names = {name[2:] for name in parser._option_string_actions if name.startswith("--")}
    names |= {field.name for field in dataclasses.fields(find("vllm.AsyncEngineArgs"))}
    names |= set(inspect.signature(find("vllm.LLM")).parameters) - {"kwargs"}
    names = {name.replace("_", "-") for name in names if not name.startswith(("no-", "_"))}
    lines = textwrap.wrap(" ".join(sorted(names)), 96, break_on_hyphens=False)
    return "// Written by bench/vllm_options.py.\n" + "".join(f'"{line} "\n' for line in lines)


def passed_by_audit(binary: str, folder: Path, option: str, values: list[str]) -> set[str]:
    (folder / "a.sh").write_text("".join(f"vllm serve m {option} {value}\n" for value in values))
    words = [binary, "audit", "--select", "SRV001,SRV002", "--output-format", "json", "a.sh"]
    result = subprocess.run(words, cwd=folder, capture_output=True, check=False)
    refused = {values[found["line"] - 1] for found in json.loads(result.stdout)["findings"]}
    return set(values) - refused


def check_values(binary: str, folder: Path) -> None:
    supported = find("tpu_inference.platforms.tpu_platform.TpuPlatform").supported_quantization
    methods = find("vllm.model_executor.layers.quantization.QUANTIZATION_METHODS")
    accepted = {method for method in methods if ALIASES.get(method, method) in supported}
    assert passed_by_audit(binary, folder, "--quantization", methods) == accepted
    print(f"{len(accepted)} of {len(methods)} quantizations are accepted by both")

    types = list(typing.get_args(find("vllm.config.cache.CacheDType")))
    accepted = {"auto"}
    for name in types:
        with contextlib.suppress(TypeError):
            find("tpu_inference.utils.to_jax_dtype")(name)
            accepted.add(name)
    assert passed_by_audit(binary, folder, "--kv-cache-dtype", types) == accepted
    print(f"{len(accepted)} of {len(types)} types of cache are accepted by both")
    assert not hasattr(find("tpu_inference.worker.tpu_worker.TPUWorker"), "update_max_model_len")


def check_port(binary: str, folder: Path, parser: Any) -> None:
    (folder / "a.sh").write_text('vllm() { shift; echo "$@"; }' + LINES)
    subprocess.run([binary, "port", "--unsafe-fixes"], cwd=folder, capture_output=True, check=True)
    variables = {**os.environ, "TPUPORT_DEVICE": "tpu"}
    lines = subprocess.check_output(["sh", folder / "a.sh"], env=variables, text=True).splitlines()
    for line in lines:
        parsed = parser.parse_args(line.split())
        assert (parsed.max_model_len, parsed.enforce_eager) == (2048, False), line
    print(f"vLLM's parser accepts {len(lines)} ported lines")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("binary", type=os.path.abspath)
    options.add_argument("--write", action="store_true")
    arguments = options.parse_args()
    # Without the last four, importing tpu_inference asks the cloud's metadata server.
    os.environ.update(
        JAX_PLATFORMS="cpu",
        TPU_SKIP_MDS_QUERY="1",
        TPU_NAME="none",
        TPU_ACCELERATOR_TYPE="v6e-1",
        TPU_WORKER_ID="0",
    )
    parser = server_parser()
    if arguments.write:
        LIST.write_text(listing(parser))
        return
    assert LIST.read_text() == listing(parser), "the options have changed; pass --write"
    with tempfile.TemporaryDirectory() as folder:
        check_values(arguments.binary, Path(folder))
        check_port(arguments.binary, Path(folder), parser)


if __name__ == "__main__":
    main()
