"""A job that needs no framework, and that a test steers through files."""

import sys

#: Saves a checkpoint for each of three steps. Step N waits for the file `gate/goN`.
COUNTER = """
import os, pathlib, signal, sys, time

gate = pathlib.Path(os.environ["GATE"])
folder = pathlib.Path(os.environ["TPUPORT_CHECKPOINT_DIR"])

def leave(*_):
    pathlib.Path("farewell.txt").write_text("saved on SIGTERM")
    sys.exit(143)

signal.signal(signal.SIGTERM, leave)
done = max((int(path.name[5:]) for path in folder.glob("step-*")), default=0)
with (gate / "starts").open("a") as starts:
    print(os.environ["HOME"], done, file=starts)
print("starting after step", done)
for step in range(done + 1, 4):
    while not (gate / f"go{step}").exists():
        time.sleep(0.05)
    with open("history.txt", "a") as history:
        print(step, file=history)
    (folder / ".partial").write_text(f"state {step}")
    (folder / ".partial").rename(folder / f"step-{step}")
    (folder / f"step-{step - 2}").unlink(missing_ok=True)
    print("step", step)
pathlib.Path("model.bin").write_bytes(bytes(range(256)) * 2048)
"""

MODEL = bytes(range(256)) * 2048

#: The options for a script that needs nothing installed.
BARE = ("--yes", "--stack", "none", "--python", sys.executable)
#: For tests that are not about the checks, or the bucket, whose gcloud calls take time.
UNCHECKED = ("--skip-check", "quota,firewall,service-account")
DIRECT = (*UNCHECKED, "--no-bucket")


class Counter:
    def __init__(self, rig):
        self.gate = rig.folder / "gate"
        self.gate.mkdir()
        rig.write({"count.py": COUNTER})
        rig.environment["GATE"] = str(self.gate)
        self.line = (*BARE, "--env", "GATE", "count.py")
        self.unchecked = (*UNCHECKED, *self.line)
        self.direct = (*DIRECT, *self.line)

    def allow(self, steps):
        for step in range(1, steps + 1):
            (self.gate / f"go{step}").touch()

    def starts(self):
        """For each start: the machine's home folder, and the step that it went on from."""
        file = self.gate / "starts"
        lines = file.read_text().splitlines() if file.exists() else []
        return [(home, int(step)) for home, step in map(str.split, lines)]
