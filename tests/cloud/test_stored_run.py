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
