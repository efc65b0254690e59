"""Tests of what coding agents use: the MCP server, the skill and the prompt."""

import contextlib
import os

import pytest

from mcp_wire import Wire


@pytest.fixture
def serve(binary, tmp_path):
    """Starts a server for the test's folder."""
    with contextlib.ExitStack() as stack:

        def start(*options, folder=tmp_path, **variables):
            env = {**os.environ, "TPUPORT_STATE_DIR": str(tmp_path / ".state"), **variables}
            return stack.enter_context(Wire(binary, folder, *options, env=env))

        yield start


@pytest.fixture(scope="session")
def environment(repository):
    """The programs of one of .venvs."""

    def programs(name):
        folder = repository / ".venvs" / name / "bin"
        if not folder.exists():
            pytest.fail(f"{folder} is missing; run `make test`", pytrace=False)
        return folder

    return programs
