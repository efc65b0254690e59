"""A resumed run leaves the files of an uninterrupted one, and destroys nobody else's."""

import hashlib
import json
import shutil
import struct
from signal import SIGKILL, SIGTERM

import pytest

from resume.disks import emptied, files_in, interrupted

ANYWAY = {"TPUPORT_RESUME_ANYWAY": 1}
LOGGING = """
import os
log = open("log.txt", "w", buffering=1)
anydevice.save({"step": -1}, "best.pt")
for i in anydevice.resumable(range(6), state=lambda: model):
    step()
    print(i, file=log)
    if i == 1:
        anydevice.save({"step": i}, "best.pt")
with open("results.txt", "a") as results:
    results.write("done\\n")
open("final.txt", "w").write("final")
"""


@pytest.fixture
def disk(tmp_path):
    return emptied(tmp_path / "disk")


@pytest.fixture(scope="module")
def whole(cpu, ported, tmp_path_factory):
    """The output and the files of an uninterrupted run of a script, without a folder."""

    def run(name, forks=cpu):
        disk = tmp_path_factory.mktemp("whole")
        done = forks.run(ported / name, cwd=disk)
        assert done.status == 0, done.errors
        return done.output, files_in(disk)

    return run


@pytest.mark.parametrize("keeps_disk", [True, False])
@pytest.mark.parametrize(
    ("name", "epoch", "expected"),
    [
        ("new_run_folder", 20, "best=0.2012\nfinal_loss=0.2012\n"),
        ("first_weights_as_best", 20, "best=0.2012\nfinal_loss=0.2012\n"),
        ("log_before_loop", 5, "epochs_logged=0,1,2,3,4,5,6,7,8,9\n"),
    ],
)
def test_the_best_model_and_the_log_are_whole(
    cpu, ported, disk, folder, name, epoch, expected, keeps_disk
):
    options = {"folder": folder, "cwd": disk}
    assert cpu.run(ported / f"{name}.py", env={"PREEMPT": epoch}, **options).status == -SIGTERM
    for _ in ("resumed", "finished"):
        if not keeps_disk:
            emptied(disk)
        run = cpu.run(ported / f"{name}.py", **options)
        assert run.output.startswith(expected), run.errors
        assert len(list(disk.iterdir())) == 1


@pytest.mark.parametrize("keeps_disk", [True, False])
@pytest.mark.parametrize("name", ["outputs.py", "stamped_folder.py"])
def test_every_kind_of_output(cpu, ported, whole, disk, folder, name, keeps_disk):
    kills = [[SIGTERM, 3], [SIGKILL, 4], [SIGTERM, 2]] + [[SIGTERM, 4]] * (name == "outputs.py")
    resumed = interrupted(cpu, [ported / name], disk, folder, kills, keeps_disk)
    expected = whole(name)
    assert (resumed.output, files_in(disk)) == expected

    again = cpu.run(ported / name, folder=folder, cwd=disk)
    assert (again.backwards, again.output, files_in(disk)) == (0, *expected), again.errors


def test_every_kind_of_output_on_xla(xla, ported, whole, disk, folder):
    resumed = interrupted(xla, [ported / "outputs.py"], disk, folder, [[SIGTERM, 12]], False)
    assert (resumed.output, files_in(disk)) == whole("outputs.py", xla)


@pytest.mark.parametrize("saved_at", [None, 3])
def test_what_a_killed_run_wrote_after_its_checkpoint_is_taken_back(
    cpu, ported, whole, disk, folder, saved_at
):
    options = {"folder": folder, "cwd": disk}
    if saved_at:
        cpu.run(ported / "outputs.py", kill=[SIGTERM, saved_at], **options)
    assert cpu.run(ported / "outputs.py", kill=[SIGKILL, 12], **options).status == -SIGKILL

    resumed = cpu.run(ported / "outputs.py", **options)

    assert resumed.backwards == 20 - (saved_at or 0), resumed.errors
    assert (resumed.output, files_in(disk)) == whole("outputs.py")


def test_a_project_that_has_moved_takes_its_files_along(cpu, ported, whole, disk, folder, tmp_path):
    cpu.run(ported / "outputs.py", folder=folder, cwd=disk, kill=[SIGTERM, 7])
    copied = shutil.copytree(folder, tmp_path / "copied")
    before = files_in(disk)

    resumed = cpu.run(ported / "outputs.py", folder=copied, cwd=emptied(tmp_path / "elsewhere"))

    assert (resumed.output, files_in(tmp_path / "elsewhere")) == whole("outputs.py")
    assert files_in(disk) == before


def test_more_epochs_leave_the_files_of_the_longer_run(cpu, ported, whole, disk, folder):
    cpu.run(ported / "outputs.py", folder=folder, cwd=disk, env={"EPOCHS": 2})
    longer = cpu.run(ported / "outputs.py", folder=folder, cwd=disk)
    assert (longer.backwards, longer.output, files_in(disk)) == (10, *whole("outputs.py"))


def test_a_file_that_someone_has_changed_is_kept_beside(cpu, script, disk, folder):
    path = script(LOGGING)
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 3])
    best = (disk / "best.pt").read_bytes()
    (disk / "best.pt").write_text("my model")
    (disk / "log.txt").write_text("my log")

    resumed = cpu.run(path, folder=folder, cwd=disk)

    assert f"That version is now {disk}/best.pt.changed" in resumed.errors
    assert files_in(disk) == {
        "best.pt": best,
        "best.pt.changed": b"my model",
        "log.txt": b"0\n1\n2\n3\n4\n5\n",
        "log.txt.changed": b"my log",
        "results.txt": b"done\n",
        "final.txt": b"final",
    }


def test_rows_that_someone_has_appended_stay(cpu, script, disk, folder):
    path = script(LOGGING)
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 3])
    with open(disk / "log.txt", "a") as log:
        log.write("a note\n")
    cpu.run(path, folder=folder, cwd=disk)
    assert (disk / "log.txt").read_text() == "0\n1\n2\na note\n3\n4\n5\n"


def test_after_sigkill_what_may_be_someone_elses_is_kept(cpu, script, disk, folder):
    path = script(LOGGING)
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGKILL, 3])
    with open(disk / "log.txt", "a") as log:
        log.write("a note\n")

    resumed = cpu.run(path, folder=folder, cwd=disk)

    (kept,) = folder.glob("replaced-files/*/*")
    assert kept.read_text() == "0\n1\n2\n3\na note\n"
    assert f"(log.txt) is kept in {kept.parent}" in resumed.errors
    assert (disk / "log.txt").read_text() == "0\n1\n2\n3\n4\n5\n"


def test_a_finished_run_spares_the_results_that_others_have_changed(cpu, script, disk, folder):
    path = script(LOGGING)
    cpu.run(path, folder=folder, cwd=disk)
    (disk / "final.txt").write_text("mine")
    with open(disk / "results.txt", "a") as results:
        results.write("another run\n")

    cpu.run(path, folder=folder, cwd=disk)

    assert (disk / "final.txt.changed").read_text() == "mine"
    assert (disk / "results.txt").read_text().startswith("done\nanother run\n")


def test_set_up_code_that_clears_its_folder_spares_what_is_not_the_runs(cpu, script, disk, folder):
    path = script("""
import os, shutil
shutil.rmtree("out")
os.mkdir("out")
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
    open(f"out/{i}", "w").write("row")
""")
    (disk / "out").mkdir()
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    (disk / "out/notes").write_text("mine")

    resumed = cpu.run(path, folder=folder, cwd=disk)

    assert list(files_in(disk / "out")) == ["0", "1", "2", "3", "notes"], resumed.errors


@pytest.mark.parametrize("how", ["refused", "broken"])
def test_a_start_that_fails_leaves_the_files_as_they_were(cpu, script, disk, folder, how):
    path = script(LOGGING.replace("for i", "assert 'BROKEN' not in os.environ\nfor i"))
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 3])
    before = files_in(disk)

    arguments, env = (["--other"], {}) if how == "refused" else ([], {"BROKEN": 1})
    assert cpu.run(path, *arguments, folder=folder, cwd=disk, env=env).status == 1

    assert files_in(disk) == before
    assert "warning" not in cpu.run(path, folder=folder, cwd=disk).errors


def test_a_start_that_only_evaluates_sees_the_files(cpu, script, disk, folder):
    path = script(f"""
import os
if "--evaluate" in sys.argv and os.path.exists("best.pt") or "EVALUATE" in os.environ:
    print(torch.load("best.pt"))
    sys.exit()
{LOGGING}""")
    cpu.run(path, folder=folder, cwd=disk)
    assert cpu.run(path, "--evaluate", folder=folder, cwd=disk).output == "{'step': 1}\n"
    assert cpu.run(path, folder=folder, cwd=disk, env={"EVALUATE": 1}).output == "{'step': 1}\n"


def test_a_log_that_is_opened_before_the_flag_is_parsed(cpu, script, disk, folder):
    path = script("""
import argparse
log = open("log.txt", "w")
log.write("header\\n")
anydevice.add_checkpoint_arguments(argparse.ArgumentParser()).parse_args()
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
    print(i, file=log)
""")
    cpu.run(path, "--checkpoint-dir", folder, cwd=disk, kill=[SIGTERM, 2])
    cpu.run(path, "--checkpoint-dir", folder, cwd=disk)
    assert files_in(disk) == {"log.txt": b"header\n0\n1\n2\n3\n"}


def test_output_may_share_the_checkpoint_folder(cpu, script, disk):
    path = script(LOGGING)
    cpu.run(path, folder=disk, cwd=disk, kill=[SIGTERM, 3])
    cpu.run(path, folder=disk, cwd=disk)
    assert (disk / "log.txt").read_text() == "0\n1\n2\n3\n4\n5\n"


def test_a_file_is_stored_once_and_data_and_caches_are_not(cpu, script, disk, folder):
    path = script("""
import os
if not os.path.exists("data"):
    print("downloading")
    os.mkdir("data")
    open("data/train.bin", "wb").write(bytes(9_000_000))
    open("data/labels.txt", "w").write("labels")
assert os.path.exists("data/labels.txt")
if not os.path.exists("words.txt"):
    print("preparing")
    open("words.txt", "w").write("words")
open("words.txt").read()
os.makedirs(".cache", exist_ok=True)
for i in anydevice.resumable(range(12), state=lambda: model):
    step()
    open(f".cache/{i}", "wb").write(os.urandom(1_000_000))
    open("latest.bin", "wb").write(os.urandom(100_000))
    if i == 0:
        open("large.bin", "wb").write(os.urandom(2_000_000))
""")
    cpu.run(path, folder=folder, cwd=disk, minutes=0, kill=[SIGTERM, 4])
    assert cpu.run(path, folder=folder, cwd=disk, minutes=0).output == ""
    stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    assert 2_000_000 < stored < 2_600_000


def test_a_checkpoint_without_its_stored_files(cpu, script, disk, folder):
    path = script(LOGGING)
    for _ in range(2):
        cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    (folder / "stored-files/0" / hashlib.sha256(b"0\n1\n2\n3\n").hexdigest()).unlink()
    earlier = cpu.run(path, folder=folder, cwd=emptied(disk))
    assert (earlier.backwards, (disk / "log.txt").read_text()) == (4, "0\n1\n2\n3\n4\n5\n")

    shutil.rmtree(folder / "stored-files")
    assert cpu.run(path, folder=folder, cwd=disk).status == 1
    assert "is missing or damaged" in cpu.run(path, folder=folder, cwd=emptied(disk)).errors
    assert cpu.run(path, folder=folder, cwd=disk, env=ANYWAY).status == 0


def test_output_outside_the_project_is_restored_where_the_script_names_it(
    cpu, script, disk, folder, tmp_path
):
    path = script("""
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
    open(f"{sys.argv[1]}/{i}.txt", "w").write("row")
""")
    outside = emptied(tmp_path / "outside")
    cpu.run(path, outside, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    copied = shutil.copytree(folder, tmp_path / "copied")
    cpu.run(path, emptied(outside), folder=copied, cwd=disk)
    assert len(files_in(outside)) == 4


@pytest.mark.parametrize("name", ["{apart}/log.txt", "{disk}/../{apart.name}/x", "{disk}/hook.py"])
def test_a_checkpoint_cannot_write_elsewhere(cpu, script, disk, folder, tmp_path_factory, name):
    path, apart = script(LOGGING), tmp_path_factory.mktemp("apart")
    cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    (checkpoint,) = folder.glob("*.ckpt")
    content = checkpoint.read_bytes()[:-32]
    (length,) = struct.unpack("<Q", content[12:20])
    other = name.format(apart=apart, disk=disk).replace("/../", "/../../")
    old, new = (json.dumps(str(one)).encode() for one in (disk / "log.txt", other))
    text = content[20 : 20 + length].replace(old, new)
    content = content[:12] + struct.pack("<Q", len(text)) + text + content[20 + length :]
    checkpoint.write_bytes(content + hashlib.sha256(content).digest())

    refused = cpu.run(path, folder=folder, cwd=disk)

    assert "as a place for output" in refused.errors
    assert not list(apart.iterdir())
    assert sorted(files_in(disk)) == ["best.pt", "log.txt"]


def test_an_open_compressed_log_is_refused(cpu, script, disk, folder):
    path = script("""
import gzip
log = gzip.open("log.gz", "wt")
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
    print(i, file=log)
""")
    ended = cpu.run(path, folder=folder, cwd=disk, kill=[SIGTERM, 2])
    assert "so resuming from here will be refused" in ended.errors
    assert "log.gz is held open in a format" in cpu.run(path, folder=folder, cwd=disk).errors
