"""`run` for a server, whose port comes over SSH. A small HTTP server stands in for vLLM's."""

import signal
import socket
import urllib.request
from pathlib import Path

SERVER = """
import argparse, http.server, os, pathlib

parser = argparse.ArgumentParser()
parser.add_argument("--host", default="0.0.0.0")
parser.add_argument("--port", type=int, default=8000)
options, _ = parser.parse_known_args()
cache = pathlib.Path(os.environ["VLLM_XLA_CACHE_PATH"], "program")
pathlib.Path("state").write_text("warm" if cache.exists() else "cold")
cache.parent.mkdir(exist_ok=True)
cache.touch()
server = http.server.HTTPServer((options.host, options.port), http.server.SimpleHTTPRequestHandler)
print("listening")
server.serve_forever()
"""
FILES = {
    "vllm/entrypoints/cli/main.py": SERVER,
    "server.yaml": "port: 8123\nmax-model-len: 512\n",
}
LINE = ("vllm", "serve", "m", "--host", "0.0.0.0", "--port", 8123, "--config", "server.yaml")


def state():
    try:
        with urllib.request.urlopen("http://127.0.0.1:9123/state") as answer:
            return answer.read()
    except OSError:
        return None


def listeners(port):
    """The addresses on which anything in the rig listens on this port."""
    tables = (Path(f"/proc/thread-self/net/{name}") for name in ("tcp", "tcp6"))
    rows = (row.split() for table in tables if table.exists() for row in table.open())
    return [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]


def test_it_listens_on_the_loopback_only_and_its_cache_outlasts_a_preemption(rig, jax_python):
    rig.write(FILES)
    options = (
        "--yes",
        "--route",
        "tpu-vm",
        "--stack",
        "vllm",
        "--device",
        "auto",
        "--python",
        jax_python,
    )
    run = rig.start("run", *options, "--port", 9123, *LINE)
    run.until(lambda: state() == b"cold")
    assert listeners(8123) + listeners(9123) == [f"0100007F:{port:04X}" for port in (8123, 9123)]

    run.until(lambda: "checkpoints/compiled/program" in rig.storage.files())
    rig.preempt()
    run.until(lambda: state() == b"warm")
    run.popen.send_signal(signal.SIGINT)
    run.wait(3)

    assert "listens on 127.0.0.1 only" in run.text
    assert (listeners(9123), rig.machines.all) == ([], {})
    assert not any("/firewalls" in str(request) for request in rig.google.requests)
    assert not any(create.get("tags") for create in rig.machines.creates)


def test_a_port_that_is_taken_here_is_found_before_renting(rig):
    rig.write(FILES)
    with socket.create_server(("127.0.0.1", 8123)):
        assert "port 8123 is taken here" in rig("run", "--yes", *LINE, code=2).text
    assert rig.google.requests == []
