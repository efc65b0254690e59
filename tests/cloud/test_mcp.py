"""The MCP server's cloud tools: what they may spend, and on whose runs."""

import json
import sys

import pytest

from cloud_rig.rig import wait_until
from mcp_wire import Wire

BARE = {"stack": "none", "python": sys.executable}
#: Of a v6e-1 on demand, in US dollars an hour.
LIST_PRICE = 2.7


def serve(rig, *options, folder=None):
    return Wire(rig.binary, folder or rig.project, *options, env=rig.environment)


def test_nothing_is_rented_without_the_users_leave_or_above_the_cap(rig, counter):
    job = {"script": ["count.py"], **BARE}
    with serve(rig) as server:
        assert "may not spend money" in server.refusal("run", max_cost=1, **job)
        plan = server.call("plan", max_cost=1, **job)
        assert (plan["max_cost"], plan["allowance_left"]) == (pytest.approx(1), 0)
        assert {check["status"] for check in server.call("doctor")["checks"]} >= {"ok"}
    with serve(rig, "--max-cost", 3) as server:
        assert "`max_cost` is missing" in server.refusal("run", **job)
        assert "$3.00 is left" in server.refusal("run", max_cost=3.01, **job)
        assert "more than 0" in server.refusal("run", max_cost=-5, **job)
        assert "may not pass on `GATE`" in server.refusal("run", max_cost=1, env=["GATE"], **job)
        for option in ("on", "allow", "yes", "project", "attach", "no_proof"):
            assert "no argument" in server.refusal("run", max_cost=1, **job, **{option: "x"})
        assert "does not exist" in server.refusal("run", max_cost=3, script=["none.py"], **BARE)
        assert server.call("plan", **job)["allowance_left"] == 3
    assert rig.machines.creates == []


def test_the_cap_holds_across_runs_and_a_price_in_the_project_does_not_lift_it(
    rig, counter, tmp_path
):
    rig.write({"tpuport.toml": "[prices.v6e]\non-demand = 0.001\nspot = 0.001\n"})
    job = {"script": ["count.py"], "env": ["GATE"], **BARE}
    options = ("--max-cost", 4, "--env", "GATE")
    with serve(rig, *options) as server:
        run = server.call("run", max_cost=LIST_PRICE, max_hours=100, detach=True, **job)
        assert (run["open"], run["allowance_left"]) == (True, pytest.approx(4 - LIST_PRICE))
        (create,) = rig.machines.creates
        assert 1800 < int(create["scheduling"]["maxRunDuration"]["seconds"]) <= 3600
        assert "$1.30 is left" in server.refusal("run", max_cost=2, **job)

    (tmp_path / "other").mkdir()
    with serve(rig, folder=tmp_path / "other") as stranger:
        assert stranger.call("status")["runs"] == []
        for tool in ("logs", "down"):
            assert "not a run of this project" in stranger.refusal(tool, name=run["name"])

    with serve(rig, *options) as server:
        assert "$1.30 is left" in server.refusal("run", max_cost=2, **job)
        assert [each["name"] for each in server.call("status")["runs"]] == [run["name"]]
        wait_until(lambda: "after step 0" in server.call("logs", name=run["name"])["tail"])
        assert server.call("down", name=run["name"])["problems"] == []
        assert 4 - LIST_PRICE < server.call("plan", **job)["allowance_left"] < 4
    assert (len(rig.machines.creates), rig.machines.all) == (1, {})


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_an_ended_run_gives_its_tpu_back_and_its_token_to_nobody(rig, counter, ending):
    rig.environment["LOGIN"] = secret = "correct-horse-battery"
    leak = "import os\nprint('x' * 9000, os.environ['LOGIN'], flush=True)\nimport count\n"
    rig.write({"leak.py": leak})
    job = {"script": ["leak.py"], "env": ["GATE", "LOGIN"], "max_cost": 1, **BARE}
    with serve(rig, "--max-cost", 9, "--env", "GATE,LOGIN") as server:
        handle = server.call("run", wait_seconds=0, **job)["job"]
        assert f"while {handle} runs" in server.refusal("run", **job)
        wait_until(counter.starts)
        if ending == "kill":
            server.process.kill()
        else:
            result = server.call("cancel", job=handle)
            assert (result["state"], result["status"]) == ("cancelled", "stopped")
            logs = server.call("logs", name=result["name"])
            assert server.whole(logs, "log").endswith(logs["tail"])
            assert "x ***" in logs["tail"]
    (record,) = rig.state.glob("runs/*/run.json")
    wait_until(lambda: json.loads(record.read_text())["closed"])
    assert rig.machines.all == {}
    assert (rig.results() / "files/farewell.txt").exists()
    assert secret not in "".join(server.heard)
