"""Programs rely on the names in names.txt. A line may be added to it, and never taken away."""

import ast
import re
from pathlib import Path

from mcp_wire import Wire

PINNED = Path(__file__).with_name("names.txt")


def commands(tpuport):
    for command in re.findall(r"^  ([a-z]+) ", tpuport("--help").stdout, re.MULTILINE):
        options = tpuport(command, "--help").stdout.partition("\nOptions:\n")[2]
        for names in re.findall(r"^  (-\S+)", options, re.MULTILINE):
            yield from (f"option {command} {name}" for name in names.split(","))


def rules(tpuport):
    return (f"rule {rule['code']} {rule['name']}" for rule in tpuport.json("explain")[1]["rules"])


def tools(tpuport):
    with Wire(tpuport.binary, tpuport.folder) as server:
        for name, tool in server.tools.items():
            yield f"tool {name}"
            yield from (f"tool {name} {key}" for key in tool["inputSchema"].get("properties", ()))


def functions(repository):
    module = ast.parse((repository / "python/tpuport/anydevice/__init__.py").read_text())
    table = next(node for node in ast.walk(module) if isinstance(node, ast.Dict))
    return (f"anydevice {name}" for name in ast.literal_eval(table))


def test_public_names_are_pinned(tpuport, repository, assert_pinned):
    names = {*commands(tpuport), *rules(tpuport), *tools(tpuport), *functions(repository)}
    assert_pinned(names, PINNED)
