"""The flags that a port adds take nothing from the script's own command line."""

import json
import os
import subprocess
import sys

import pytest

HEAD = """import argparse, json, os
from tpuport import anydevice
parser = argparse.ArgumentParser()
"""
TAIL = """
anydevice.add_device_argument(parser)
anydevice.add_checkpoint_arguments(parser)
args = parser.{parse}
names = ("TPUPORT_SAVE_EVERY_MINUTES", "CUDA_VISIBLE_DEVICES")
print(json.dumps([vars(args), *map(os.environ.get, names), len(parser._actions)]))
"""
SUBCOMMANDS = """commands = parser.add_subparsers()
own = commands.add_parser("own")
own.add_argument("--device")
own.add_argument("--save-every-minutes")
commands.add_parser("plain").add_argument("data")
"""
REMAINDER = 'parser.add_argument("program"); parser.add_argument("rest", nargs=argparse.REMAINDER)'
OURS = ["--device", "cpu", "--save-every-minutes", "3"]


@pytest.fixture
def parse(repository, tmp_path):
    """Gives the namespace, the interval that was taken, and the GPUs that are visible."""

    def run(options, *words, parse="parse_args()"):
        (tmp_path / "main.py").write_text(HEAD + options + TAIL.format(parse=parse))
        env = {"PYTHONPATH": str(repository / "python"), "CUDA_VISIBLE_DEVICES": "3"}
        env = {**os.environ, **env, "TPUPORT_DEVICE": ""}
        printed = subprocess.check_output(
            [sys.executable, "main.py", *words], cwd=tmp_path, env=env
        )
        return json.loads(printed)[:3]

    return run


def test_they_leave_nothing_in_the_namespace(parse):
    assert parse('parser.add_argument("data")', *OURS, "x") == [{"data": "x"}, "3", ""]


def test_a_subcommand_keeps_its_own_and_gains_those_that_it_lacks(parse):
    own = {"device": "cpu", "save_every_minutes": "3"}
    assert parse(SUBCOMMANDS, "own", *OURS) == [own, None, "3"]
    assert parse(SUBCOMMANDS, "plain", *OURS, "x") == [{"data": "x"}, "3", ""]


@pytest.mark.parametrize("device", ["cpu", "tpu"])
def test_a_remainder_keeps_its_words(parse, device):
    words = ["--device", device, "--save-every-minutes", "3"]
    assert parse(REMAINDER, "other", *words) == [{"program": "other", "rest": words}, None, "3"]


def test_a_parser_that_drops_unknown_words_still_does(parse):
    assert parse("", "--device", "0", parse="parse_known_args()[0]") == [{}, None, "3"]


@pytest.mark.parametrize("words", [["--checkpoint-dir", "mine"], ["--device", "0"]])
def test_unknown_words_that_the_script_uses_reach_it(cpu, ported, tmp_path, words):
    run = cpu.run(ported / "unknown_arguments.py", *words, cwd=tmp_path)
    assert run.output.startswith(str(dict([words]))), run.errors
    assert not list(tmp_path.iterdir())
