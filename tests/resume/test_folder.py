"""What happens to the checkpoint folder when things go wrong."""

import fcntl
import hashlib
from signal import SIGKILL, SIGTERM

import pytest


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("checkpoint-*"))}


@pytest.fixture
def epochs(cpu, ported, folder):
    """Runs epochs.py with the folder, after two starts that saved steps 2 and 4."""

    def run(*arguments, **options):
        return cpu.run(ported / "epochs.py", *arguments, folder=folder, **options)

    for _ in range(2):
        run(kill=[SIGTERM, 2])
    return run


def test_without_a_folder_nothing_is_written_and_sigterm_kills_at_once(cpu, ported, tmp_path):
    ended = cpu.run(ported / "epochs.py", cwd=tmp_path, kill=[SIGTERM, 2])
    assert (ended.status, ended.errors, list(tmp_path.iterdir())) == (-SIGTERM, "", [])


def test_the_last_three_are_kept(epochs, folder):
    for _ in range(3):
        epochs(kill=[SIGTERM, 1])
    assert list(contents(folder)) == [f"checkpoint-000000000{n}.ckpt" for n in (3, 4, 5)]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-99] + b"?" + b[-98:]]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(cpu, ported, epochs, folder, damage):
    newest = max(folder.glob("checkpoint-*"))
    newest.write_bytes(damage(newest.read_bytes()))
    (folder / ".partial-left").write_text("by a kill")

    resumed = epochs()

    assert resumed.errors.count(f"{newest} is damaged") == 1
    assert (resumed.backwards, resumed.weights) == (19, cpu.run(ported / "epochs.py").weights)
    assert not list(folder.glob(".partial*"))


def test_training_stops_when_nothing_can_be_saved(cpu, script, folder):
    path = script("""
import os, resource, signal, threading
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(os.environ["ROOM"]),) * 2)
for i in anydevice.resumable(range(9), state=lambda: model):
    step()
    [thread.join() for thread in threading.enumerate() if thread.name == "checkpoint"]
""")
    cpu.run(path, folder=folder, kill=[SIGTERM, 2], env={"ROOM": 10**9})
    before = contents(folder)

    stopped = cpu.run(path, folder=folder, minutes=0, env={"ROOM": 4000})

    assert stopped.status == 1
    assert "(File too large); the last is kept" in stopped.errors
    assert "so training stops. Make room there" in stopped.errors
    assert contents(folder) == before
    assert not list(folder.glob(".partial*"))


def test_on_a_full_disk_the_older_checkpoints_give_way(cpu, script, folder):
    path = script("""
import errno, glob, os
def sync(file, plain=os.fsync):
    if len(glob.glob(f"{os.environ['TPUPORT_CHECKPOINT_DIR']}/*.ckpt")) >= 2:
        raise OSError(errno.ENOSPC, "No space left on device")
    plain(file)
os.fsync = sync
for i in anydevice.resumable(range(9), state=lambda: model):
    step()
""")
    for _ in range(3):
        assert "SIGTERM: saved" in cpu.run(path, folder=folder, kill=[SIGTERM, 2]).errors
    assert list(contents(folder)) == [f"checkpoint-000000000{n}.ckpt" for n in (2, 3)]


def test_another_model_or_program_is_refused(cpu, ported, epochs, folder):
    before = contents(folder)
    wider = epochs("--width", 32, env={"TPUPORT_RESUME_ANYWAY": 1})
    other = cpu.run(ported / "tied_lm.py", folder=folder)

    assert wider.status == other.status == 1
    assert "has the shape [16, 6] there, [32, 6] here" in wider.errors
    assert "different model or program" in other.errors
    assert contents(folder) == before


def test_a_folder_in_use_is_refused(epochs, folder):
    before = contents(folder)
    with open(folder / ".lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        refused = epochs()
    assert (refused.status, contents(folder)) == (1, before)
    assert f"another run is using {folder}" in refused.errors


def test_a_run_on_another_machine_is_noticed_by_its_checkpoint(cpu, script, folder):
    path = script("""
for i in anydevice.resumable(range(2), state=lambda: model):
    open(sys.argv[1], "w").write("theirs")
""")
    refused = cpu.run(path, folder / "checkpoint-0000000001.ckpt", folder=folder)
    assert "another run is using" in refused.errors
    assert contents(folder) == {"checkpoint-0000000001.ckpt": b"theirs"}


def test_a_later_format_is_refused(epochs, folder):
    newest = max(folder.glob("checkpoint-*"))
    body = bytearray(newest.read_bytes()[:-32])
    body[8] = 3
    newest.write_bytes(body + hashlib.sha256(body).digest())
    refused = epochs(kill=[SIGKILL, 1])
    assert "has format 3, and this anydevice reads up to format 2" in refused.errors


def test_nothing_is_unpickled(cpu, script, folder):
    path = script("""
sys.addaudithook(lambda event, _: event == "pickle.find_class" and print(event))
for i in anydevice.resumable(range(4), state=lambda: (model, optimizer)):
    step()
""")
    cpu.run(path, folder=folder, kill=[SIGTERM, 2])
    resumed = cpu.run(path, folder=folder)
    assert (resumed.backwards, resumed.output) == (2, "")


@pytest.mark.parametrize("minutes", ["soon", "-1", "nan"])
def test_a_bad_interval_is_named(epochs, minutes):
    assert f"TPUPORT_SAVE_EVERY_MINUTES: '{minutes}' is not" in epochs(minutes=minutes).errors
    assert epochs(f"--save-every-minutes={minutes}").status == 2


def test_a_folder_that_is_a_file_is_named(cpu, ported, folder):
    folder.write_text("mine")
    refused = cpu.run(ported / "epochs.py", folder=folder)
    assert f"cannot keep checkpoints in {folder}" in refused.errors


def test_the_scripts_own_flag_keeps_its_meaning(cpu, script, folder):
    path = script("""
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint-dir")
parser.add_argument("--save-every", type=int)
print(anydevice.add_checkpoint_arguments(parser).parse_args())
for i in anydevice.resumable(range(2), state=lambda: model):
    step()
""")
    run = cpu.run(path, "--checkpoint-dir", folder, "--save-e", 3)
    assert run.output == f"Namespace(checkpoint_dir='{folder}', save_every=3)\n"
    assert not folder.exists()


def test_the_scripts_own_save_is_atomic(cpu, script, tmp_path):
    path = script("""
import os
class Fatal:
    def __reduce__(self):
        os.killpg(0, 9)
anydevice.save({"step": 1}, "link.pt")
anydevice.save({"step": Fatal()}, "link.pt")
""")
    (tmp_path / "link.pt").symlink_to("model.pt")
    assert cpu.run(path).status == -SIGKILL
    assert cpu.run(script("print(torch.load('model.pt'))")).output == "{'step': 1}\n"
    assert (tmp_path / "link.pt").is_symlink()


def test_a_save_reaches_a_hard_link_as_torch_s_does(cpu, script):
    saved = cpu.run(
        script("""
import os
anydevice.save(1, "last.pt")
os.link("last.pt", "other.pt")
anydevice.save(2, "last.pt")
print(torch.load("other.pt"))
""")
    )
    assert saved.output == "2\n"
