"""What an agent has spent outlasts its server."""

import json
import shutil

import pytest

#: Of a v6e-1 on demand, in US dollars an hour.
LIST_PRICE = 2.7


@pytest.fixture
def record_run(repository, tmp_path):
    """Leaves the record of a run of one hour that ended at this time."""
    stored = repository / "tests/surface/fixtures/0.1.0/runs/count-94366f/run.json"

    def record(name, closed):
        run = json.loads(stored.read_text())
        run["machines"][0].update(asked=closed - 3600, ready=closed - 3600, gone=closed)
        run.update(name=name, closed=closed, results=str(tmp_path / "tpuport-results" / name))
        (tmp_path / ".state/runs" / name).mkdir(parents=True)
        (tmp_path / ".state/runs" / name / "run.json").write_text(json.dumps(run))

    return record


def test_a_restart_gives_nothing_back(serve, record_run, tmp_path):
    def refusal(cap):
        return serve("--max-cost", cap).refusal("run", script=["train.py"], max_cost=100)

    record_run("earlier", closed=10_000)
    assert "$4.00 is left" in refusal(4)
    (ledger,) = tmp_path.glob(".state/spending/*.json")
    ledger.write_text(json.dumps({**json.loads(ledger.read_text()), "since": 20_000}))

    record_run("allowed", closed=30_000)
    assert f"${4 - LIST_PRICE:.2f} is left" in refusal(4)
    shutil.rmtree(tmp_path / ".state/runs")
    assert f"${9 - LIST_PRICE:.2f} is left" in refusal(9)

    ledger.write_text("{")
    assert "what has been spent is not known" in refusal(4)
    ledger.unlink()
    assert "$4.00 is left" in refusal(4)
