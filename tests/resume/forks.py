"""Runs scripts in forks of one process that has imported torch, and interrupts them.

As a program, this is that process: it reads one job a line and answers with its exit status.
"""

import atexit
import contextlib
import gc
import hashlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

ROUND_ALIKE = "--xla_cpu_parallel_codegen_split_count=1"  # as in probe/compiler.py


@dataclass
class Outcome:
    status: int  # negative for a signal
    output: str
    errors: str
    backwards: int | None  # these two only if the script ran to its end
    weights: str | None


class Forks:
    def __init__(self, python, device, scratch, preloaded=()):
        self._scratch = Path(scratch)
        environment = {**os.environ, "TPUPORT_DEVICE": device, "OMP_NUM_THREADS": "1"}
        environment["XLA_FLAGS"] = f"{environment.get('XLA_FLAGS', '')} {ROUND_ALIKE}".strip()
        self._server = subprocess.Popen(
            [python, __file__, *preloaded],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**environment, "PYTHONHASHSEED": "0", "PJRT_DEVICE": "CPU"},
        )

    def close(self):
        self._server.communicate()

    def run(self, script, *arguments, folder=None, minutes=None, kill=None, env=None, cwd=None):
        """`kill` is a signal, the backward pass before which the process group gets it, and
        optionally a delay in seconds."""
        settings = {"TPUPORT_CHECKPOINT_DIR": folder, "TPUPORT_SAVE_EVERY_MINUTES": minutes}
        job = {
            "argv": [str(script), *map(str, arguments)],
            "cwd": str(cwd or Path(script).parent),
            "env": {k: str(v) for k, v in {**settings, **(env or {})}.items() if v is not None},
            "kill": kill,
            "scratch": str(self._scratch),
        }
        (self._scratch / "end").write_text("[null, null]")
        print(json.dumps(job), file=self._server.stdin, flush=True)
        status = int(self._server.stdout.readline())
        texts = [(self._scratch / name).read_text() for name in ("output", "errors", "end")]
        return Outcome(status, texts[0], texts[1], *json.loads(texts[2]))


def _watch(kill):
    """Gives the backward passes so far, and every module that was made."""
    backwards, modules = [], []
    backward = torch.Tensor.backward

    def count(*args, **kwargs):
        backwards.append(None)
        if kill and len(backwards) == kill[1]:
            if kill[2:]:
                threading.Timer(kill[2], os.killpg, (0, kill[0])).start()
            else:
                os.killpg(0, kill[0])
        return backward(*args, **kwargs)

    def noting(method):
        return lambda module, *args: modules.append(module) or method(module, *args)

    torch.Tensor.backward = count
    for name in ("__init__", "__setstate__"):
        setattr(torch.nn.Module, name, noting(getattr(torch.nn.Module, name)))
    return backwards, modules


def _digest(modules):
    tensors = [t for m in modules for t in (*m.parameters(False), *m.buffers(False))]
    rows = {t.detach().cpu().flatten().view(torch.uint8).numpy().tobytes() for t in tensors}
    return hashlib.sha256(b"".join(sorted(rows))).hexdigest()


def _child(job):
    os.setpgid(0, 0)
    os.chdir(job["cwd"])
    os.environ.update(job["env"])
    for descriptor, name in ((1, "output"), (2, "errors")):
        os.dup2(
            os.open(f"{job['scratch']}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor
        )
    sys.argv, sys.dont_write_bytecode = job["argv"], False
    sys.path[:1] = [os.path.dirname(sys.argv[0]), *job["env"].get("PYTHONPATH", "").split(":")]
    torch.seed()  # as in a new process
    numpy.random.seed()
    backwards, modules = _watch(job["kill"])
    runpy.run_path(sys.argv[0], run_name="__main__")
    ending = Path(job["scratch"], "ending")  # the signal may still come
    ending.write_text(json.dumps([len(backwards), _digest(modules)]))
    ending.replace(ending.with_name("end"))


def _serve():
    gc.freeze()
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            status = 0
            atexit._clear()
            try:
                _child(json.loads(line))
            except SystemExit as error:
                status = error.code if isinstance(error.code, int) else int(bool(error.code))
            except BaseException as error:
                traceback.print_exc()
                status, sys.last_value = 1, error
            atexit._run_exitfuncs()
            sys.stdout.flush()
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # its loaders' workers
        print(status, flush=True)


if __name__ == "__main__":
    if os.environ["TPUPORT_DEVICE"] == "xla":
        import torch_xla  # noqa: F401
    else:
        sys.modules["torch_xla"] = None
    import numpy.random
    import torch._dynamo

    with contextlib.suppress(ImportError):
        import torchvision  # noqa: F401
    for package in sys.argv[1:]:
        __import__(package)
    _serve()
