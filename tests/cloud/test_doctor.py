import pytest

from cloud_rig import ApiError
from cloud_rig.rights import IAP_RANGE, ssh_rule


def checks_of(rig, *arguments, **options):
    checks = rig.json("doctor", *arguments, **options)["checks"]
    return {check["name"]: check for check in checks}


def commands_of(check):
    return [" ".join(words) for words in check["commands"]]


def test_each_failure_comes_with_its_command(rig):
    rig.account.billing = False
    rig.account.services = {"compute.googleapis.com"}
    rig.account.bindings[0]["role"] = "roles/compute.admin"
    rig.account.quotas = {
        "PREEMPTIBLE-TPU-V6E-per-project-region": {"us-east5": 1},
        "TPU-V6E-per-project-region": {"us-east5": 64},
    }
    checks = checks_of(rig, "--chip", "v6e-4", "--zone", "us-east5-b", code=1)

    failed = [name for name, check in checks.items() if check["status"] == "failed"]
    assert failed == ["billing", "apis", "roles", "quota"]
    assert "gcloud billing projects link demo-proj" in commands_of(checks["billing"])[1]
    assert "gcloud services enable tpu.googleapis.com --" in commands_of(checks["apis"])[0]
    assert commands_of(checks["roles"]) == [
        f"gcloud projects add-iam-policy-binding demo-proj --member=user:ada@example.com --role={r}"
        for r in ("roles/iam.serviceAccountUser", "roles/storage.admin")
    ]
    assert "--preferred-value=4 --dimensions=region=us-east5" in commands_of(checks["quota"])[0]


def test_fix_enables_the_apis_and_what_cannot_be_read_is_unknown(rig):
    rig.account.services = set()
    rig.google.refuse("getIamPolicy", ApiError(403, "The caller does not have permission"))
    checks = checks_of(rig, "--fix", "--yes")
    assert rig.account.services == {"compute.googleapis.com", "tpu.googleapis.com"}
    assert {name: c["status"] for name, c in checks.items() if c["status"] != "ok"} == {
        "roles": "unknown",
        "service-account": "unknown",
    }
    assert checks["quota"]["detail"] == "spot v6e-1 in us-east5-a, us-east5-b"


SPOT = {"PREEMPTIBLE-TPU-V6E-per-project-region": {"us-east5": 1536}}
FILLER = {f"OTHER-{number}": {"global": 0} for number in range(30)}


@pytest.mark.parametrize(
    ("options", "quotas", "binding"),
    [
        ([], SPOT, {"GPUS-ALL-REGIONS-per-project": {"global": 0}}),
        (
            ["--on-demand"],
            {},
            {"TPUS-PER-TPU-FAMILY-per-project-region": {"us-east5 CT5P": 8, "us-east5": 0}},
        ),
        (
            ["--chip", "v5e-8"],
            {"TPUV5sPreemptibleLitepodPerProjectPerZoneForTPUAPI": {"us-central1-a": 16}},
            {"TPUV5sPreemptibleLitepodServingPerProjectPerZoneForTPUAPI": {"us-central1-a": 4}},
        ),
        (
            ["--chip", "v6e-64"],
            {"TPUV6EPreemptiblePerProjectPerZoneForTPUAPI": {"us-east1-d": 64}},
            {"IN-USE-ADDRESSES-per-project-region": {"us-east1": 8}},
        ),
    ],
    ids=["new-billing-account", "v6e-on-demand", "v5e-of-one-host", "addresses"],
)
def test_the_quota_that_binds_is_named(rig, options, quotas, binding):
    rig.account.quotas = {**FILLER, **quotas, **binding}
    check = checks_of(rig, *options, code=1)["quota"]
    (name,) = binding
    assert (check["status"], name in check["detail"]) == ("failed", True)
    assert f"--quota-id={name}" in check["commands"][0]
    assert not any("pageToken" in request.query for request in rig.google.requests)


def test_quota_that_only_the_tpu_api_has_will_do(rig):
    rig.account.quotas = {
        **SPOT,
        "GPUS-ALL-REGIONS-per-project": {"global": 0},
        "TPUV6EPreemptiblePerProjectPerZoneForTPUAPI": {"us-east1-d": 16},
    }
    assert checks_of(rig)["quota"]["detail"] == "spot v6e-1 in us-east1-d, on the TPU API only"


@pytest.mark.parametrize(
    ("rules", "status", "detail"),
    [
        ([ssh_rule(targetTags=["ssh"]), ssh_rule(source="10.128.0.0/9")], "failed", "no rule"),
        ([ssh_rule(), ssh_rule("wall", action="denied", priority=9)], "failed", "wall keeps"),
        ([ssh_rule(source=IAP_RANGE), ssh_rule(disabled=True)], "failed", "pass --iap"),
        ([ssh_rule(source="192.0.2.0/24")], "unknown", "must be in 192.0.2.0/24"),
    ],
)
def test_the_firewall(rig, rules, status, detail):
    rig.rights.networks["lab"] = rules
    check = checks_of(rig, "--network", "lab", code=int(status == "failed"))["firewall"]
    assert (check["status"], detail in check["detail"]) == (status, True)


def test_a_placeholder_is_never_sent_and_an_unknown_project_is_named(rig):
    placeholder = checks_of(rig, "--project", "your-project-id", code=1)["project"]
    assert "placeholder" in placeholder["detail"]
    assert rig.google.requests == []
    assert (
        "does not exist" in checks_of(rig, "--project", "other-proj", code=1)["project"]["detail"]
    )


def test_without_gcloud(tpuport, tmp_path):
    result = tpuport("doctor", env={"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert "cloud.google.com/sdk/docs/install" in result.stdout
