"""`up`, `ssh`, `status`, `logs`, `fetch` and `down`."""

import copy
import shutil

from cloud_rig import ApiError
from cloud_rig.jobs import BARE, DIRECT, UNCHECKED
from cloud_rig.rig import wait_until


def test_work_by_hand_on_a_machine_with_os_login(rig):
    def admit_imported_keys(request):
        if rig.account.login_keys:
            (rig.vms[0].home.parent / "keys").write_text(rig.account.login_keys[0])

    rig.google.after.append(admit_imported_keys)
    rig.write({"job.py": "import os; print('device', os.environ['TPUPORT_DEVICE'])"})
    name = rig.json("up", "--os-login", "--flex-start", *BARE)["name"]
    assert rig.machines.creates[0]["scheduling"]["provisioningModel"] == "FLEX_START"

    shell = rig("ssh", "-c", 'python job.py; echo "$USER\'s" > made.txt; exit 7', code=7)
    assert shell.stdout == "device tpu\n"
    (run,) = rig.json("status", name)["runs"]
    assert (run["machine_state"], run["open"]) == ("RUNNING", True)
    assert run["cost"] > 0

    rig("fetch")
    made = rig.results() / "files/made.txt"
    assert made.read_text() == "os_login_user's\n"
    made.write_text("my own notes")
    assert "device auto" in rig("run", "--on", name, "--results", "more", *BARE, "job.py").stdout
    assert "made.txt.1" in rig("down").stdout
    assert made.read_text() == "my own notes"
    assert rig.machines.all == {}


def test_down_asks_an_attached_run_to_end_so_that_it_does_not_resume(rig, counter):
    run = rig.start("run", *counter.line)
    run.until(lambda: "starting after" in run.text)
    assert "starting after step 0" in rig("logs").stdout
    assert "another tpuport is attached" in rig("run", "--attach", code=2).text
    rig("down")
    run.wait(3)
    assert (len(rig.machines.creates), rig.machines.all) == (1, {})
    assert (rig.results() / "files/farewell.txt").exists()


def test_down_all_saves_and_deletes_its_own_on_every_route_without_records(rig):
    rig("up", "--route", "compute", *UNCHECKED, *BARE)
    ups = [rig.start("up", "--route", route, *UNCHECKED, *BARE) for route in ("tpu-vm", "queued")]
    for up in ups:
        up.wait(0)
    shutil.rmtree(rig.state)
    for vm in rig.vms:
        (vm.home / f"{vm.address}.txt").write_text("by hand")
    ours = rig.machines.of_kind("instances")[0].document
    for name, labels in {
        "colleague": {**ours["labels"], "tpuport-owner": "x"},
        "plain": {},
    }.items():
        rig.machines.add(
            "instances", "a-a1-a", name, {**copy.deepcopy(ours), "name": name, "labels": labels}
        )
        node = {
            "name": f"projects/p/locations/a-a1-a/nodes/{name}",
            "labels": labels,
            "state": "READY",
        }
        rig.machines.add("nodes", "a-a1-a", name, node)

    deleted = rig.json("down", "--all")["strays"]
    assert [machine["route"] for machine in deleted] == ["compute", "tpu-vm", "queued"]
    assert sorted(name for _, _, name in rig.machines.all) == ["colleague"] * 2 + ["plain"] * 2
    assert all(machine["bucket"].endswith(machine["run"]) for machine in deleted)
    saved = rig.storage.files()
    assert [saved[f"outside/home/{vm.address}.txt"] for vm in rig.vms] == [b"by hand"] * 3


def test_a_machine_without_a_record_or_a_bucket_is_deleted_only_with_discard(rig):
    rig("up", *DIRECT, *BARE)
    shutil.rmtree(rig.state)
    assert "tpuport down --discard" in rig("down", "--all", code=2).stdout
    assert len(rig.machines.all) == 1
    rig("down", "--all", "--discard")
    assert rig.machines.all == {}


def test_work_by_hand_outlasts_a_preemption_with_that_of_a_run_on_the_same_machine(rig):
    rig.write({"job.py": "import signal; open('guest.txt', 'w'); signal.pause()"})
    name = rig.json("up", *UNCHECKED, *BARE)["name"]
    rig("ssh", "-c", "echo notes > notes.txt")
    guest = rig.json("run", "--on", name, "--detach", "--results", "more", *BARE, "job.py")["name"]
    wait_until(lambda: rig.vms[0].files("files/guest.txt"))
    rig.vms[0].announce_shutdown()
    wait_until(lambda: "files/notes.txt" in rig.storage.files())
    wait_until(lambda: any(path.endswith("/guest.txt") for path in rig.storage.files()))
    rig.preempt()

    rig("run", "--attach", name)
    assert rig("ssh", name, "-c", "cat notes.txt").stdout == "notes\n"
    rig("down", name)
    assert (rig.results() / f"outside/home/.tpuport/runs/{guest}/files/guest.txt").exists()


def test_a_route_that_cannot_be_listed_is_not_called_empty(rig):
    rig.google.refuse("/nodes", ApiError(403, "Permission 'tpu.nodes.list' denied"))
    result = rig("status", code=3)
    assert "the tpu-vm route could not be listed" in result.stdout
    assert "no TPU" not in result.stdout


def test_a_tpu_that_cannot_be_deleted_is_said_to_be_there(rig):
    rig("up", *DIRECT, *BARE)
    rig.google.refuse("DELETE", ApiError(403, "Required 'compute.instances.delete' permission"))
    result = rig("down", code=2)
    assert "may still exist, and cost money" in result.stdout
    assert "gcloud compute instances delete" in result.stdout
    assert "confirms" not in result.stdout
