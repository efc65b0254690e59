"""What `run` finds out from Google before it spends, and the rights that it gives the machine."""

from cloud_rig.google import MACHINE_ACCOUNT
from cloud_rig.jobs import MODEL


def refusal_of(rig, *arguments):
    error = rig.json("run", *arguments, code=2)["error"]
    assert (rig.machines.creates, rig.state.exists()) == ([], False)
    return f"{error['cause']}\n{error['next_step']}"


def test_a_closed_firewall(rig, counter):
    rig.rights.networks["default"] = []
    refusal = refusal_of(rig, *counter.line)
    assert "gcloud compute firewall-rules create allow-ssh --network=default" in refusal
    assert "--skip-check firewall" in refusal


def test_a_service_account_gets_the_bucket_but_must_be_able_to_delete_its_machine(rig, counter):
    rig.account.bindings[1]["role"] = "roles/logging.logWriter"
    remedy = f"--member={MACHINE_ACCOUNT} --role=roles/compute.instanceAdmin.v1"
    assert remedy in refusal_of(rig, *counter.line)

    rig.account.bindings[1]["role"] = "roles/compute.instanceAdmin.v1"
    rig.storage.add("ours", {"location": "europe-west4"})
    assert "buckets add-iam-policy-binding gs://ours" in refusal_of(
        rig, "--bucket=ours", *counter.line
    )

    counter.allow(3)
    assert "gets roles/storage.admin on that bucket" in rig("run", *counter.line).stdout
    assert rig.storage.files()["files/model.bin"] == MODEL


def test_data_in_a_bucket_must_exist_and_fit(rig, counter):
    rig.storage.add("ours", {"location": "us-east5"})
    size = {"name": "set/0", "bucket": "ours", "size": str(250 << 30)}
    rig.storage.buckets["ours"]["set/0"] = (size, b"")
    assert "--disk-gb 400" in refusal_of(rig, "--data", "gs://ours/set", *counter.unchecked)
    assert "gs://absent" in refusal_of(rig, "--data", "gs://absent/set", *counter.unchecked)


def test_a_lack_of_quota_is_said_and_the_region_of_the_users_bucket_comes_first(rig, counter):
    rig.account.quotas["GPUS-ALL-REGIONS-per-project"] = {"global": 0}
    rig.storage.add("ours", {"location": "us-east1"})
    counter.allow(3)
    assert "GPUS-ALL-REGIONS" in rig("run", "--bucket", "ours", *counter.line).text
    assert [create["zone"] for create in rig.machines.creates] == ["us-east1-d"]
