"""A run that an earlier release left open is taken up by today's."""

import json
import shutil
import time

import pytest

from surface.stored import RELEASES, RIG


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_stored_run_goes_on_with_its_code_and_checkpoint(release, rig, counter):
    (rig.project / "count.py").unlink()
    shutil.copytree(release / "runs", rig.state / "runs")
    for file in rig.state.rglob("*.json"):
        file.write_text(file.read_text().replace(RIG, str(rig.folder)))
    (path,) = rig.state.glob("runs/*/run.json")
    stored = json.loads(path.read_text())
    now = int(time.time())
    stored.update(began=now, deadline=now + 3600)
    path.write_text(json.dumps(stored))
    counter.allow(3)

    result = rig.json("run", "--attach")

    assert (result["status"], result["preemptions"]) == ("finished", 1)
    assert [step for _, step in counter.starts()] == [1]
    assert (rig.results() / "files/history.txt").read_text() == "1\n2\n3\n"
    rewritten = json.loads(path.read_text())
    for part in ("order", "job"):
        assert stored[part].items() <= rewritten[part].items()
    assert stored["machines"][0].items() <= rewritten["machines"][0].items()


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_long_stored_log_is_shown_whole(end, tpuport, tmp_path):
    (stored,) = shutil.copytree(RELEASES[-1] / "runs", tmp_path / "state/runs").iterdir()
    text = "".join(f"step {step}: é\n\n" for step in range(30_000)) + "x" * 100_000 + end
    (stored / "output/logs/1.txt").write_text(text)
    nothing = {"PATH": str(tmp_path / "none"), "TPUPORT_STATE_DIR": str(tmp_path / "state")}

    code, document = tpuport.json("logs", env=nothing)

    assert (code, document["log"]) == (0, text)
