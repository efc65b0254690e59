"""What `run` does, and says, for each kind of error that Google gives through the real gcloud."""

import pytest

from cloud_rig import ApiError

NO_STOCK = "The zone 'projects/demo-proj/zones/a-a1-a' does not have enough resources available."


def zones_tried(rig):
    return [create["zone"] for create in rig.machines.creates]


def test_compute_engine_errors_that_lead_to_another_zone(rig, counter):
    rig.machines.failures = {
        "a-a1-a": ("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", NO_STOCK),
        "a-a1-b": ("QUOTA_EXCEEDED", "Quota 'TPUS' exceeded.  Limit: 0.0 in region a-a1."),
        "b-b1-a": ("UNSUPPORTED_OPERATION", "Instance failed to start due to preemption."),
    }
    zones = "a-a1-a,a-a1-b,a-a1-c,b-b1-a"
    result = rig("run", "--route", "compute", "--zone", zones, *counter.direct, code=2)
    assert zones_tried(rig) == ["a-a1-a", "a-a1-b", "b-b1-a"]
    assert "a-a1-a: no capacity\n  a-a1-b: no quota\n  b-b1-a: preempted while" in result.text
    assert NO_STOCK in result.text
    assert "tpuport doctor" in result.text


def test_tpu_api_errors_that_lead_to_another_zone_and_leave_a_node_behind(rig, counter):
    rig.machines.failures = {
        "a-a1-a": (8, 'There is no more capacity in the zone "a-a1-a"; you can try in another'),
        "a-a1-b": (3, "update is not supported while in state PREEMPTED [EID: 0x1]"),
    }
    rig.machines.failure_leaves_machine = True
    closed = "Location a-a1-c is not found or access is unauthorized."
    rig.google.refuse("/a-a1-c/", ApiError(403, closed))
    lacking = "Cloud TPU received a bad request. the accelerator v6e-1 was not found in zone a-a1-d"
    rig.google.refuse("POST .*/a-a1-d/nodes$", ApiError(400, lacking))
    counter.allow(3)

    zones = "a-a1-a,a-a1-b,a-a1-c,a-a1-d,a-a1-e"
    text = rig("run", "--route", "tpu-vm", "--zone", zones, *counter.direct).text
    assert 'a-a1-a: no capacity: There is no more capacity in the zone "a-a1-a"' in text
    assert "a-a1-b: preempted while it was created" in text
    assert "a-a1-c: the zone is closed to this project" in text
    assert "a-a1-d: the zone does not have this chip" in text
    assert text.count("left a machine behind") == 2
    assert (len(counter.starts()), rig.machines.all, rig.machines.most_at_once) == (1, {}, 1)


@pytest.mark.parametrize(
    ("route", "error", "cause", "remedy"),
    [
        (
            "tpu-vm",
            ApiError(403, "Permission 'tpu.nodes.create' denied on 'projects/demo-proj'"),
            "permission denied: PERMISSION_DENIED: Permission 'tpu.nodes.create' denied",
            "tpuport doctor",
        ),
        (
            "tpu-vm",
            ApiError(
                403,
                "Cloud TPU API has not been used in project demo-proj before or it is disabled. "
                "Enable it by visiting https://console.developers.google.com/apis/api/"
                "tpu.googleapis.com/overview?project=demo-proj then retry.",
            ),
            "an API is not enabled",
            "gcloud services enable tpu.googleapis.com --project=demo-proj",
        ),
        (
            "compute",
            ApiError(403, "This API method requires billing to be enabled."),
            "billing is not enabled",
            "gcloud billing projects link demo-proj",
        ),
        (
            "tpu-vm",
            ApiError(400, 'Cloud TPU received an invalid argument. The "runtime_version" is wrong'),
            "the runtime or image is not valid",
            "versions list",
        ),
    ],
    ids=["permission", "api", "billing", "runtime"],
)
def test_errors_that_stop_at_the_first_zone(rig, counter, route, error, cause, remedy):
    rig.google.refuse("POST" if error.code == 400 else "", error)
    failure = rig.json("run", "--route", route, *counter.direct, code=2)["error"]
    assert cause in failure["cause"]
    assert remedy in failure["next_step"]
    assert sum(request.method == "POST" for request in rig.google.requests) == 1
    assert "no run is open" in rig("down", code=2).text


def test_a_create_that_gcloud_repeats_into_its_own_node_is_adopted(rig, counter):
    rig.google.refuse("POST .*/nodes$", ApiError(503, "Try again."), times=1, after=True)
    counter.allow(3)
    assert "the machine was created" in rig("run", "--route", "tpu-vm", *counter.direct).text
    assert (len(rig.vms), len(counter.starts()), rig.machines.all) == (1, 1, {})


def test_a_node_of_the_same_name_and_other_labels_is_left_alone(rig, counter):
    def take_the_name(request):
        if request.method == "POST":
            rig.machines.add("nodes", "a-a1-a", request.query["nodeId"], {"state": "READY"})

    rig.google.before.append(take_the_name)
    result = rig("run", "--route", "tpu-vm", "--zone", "a-a1-a", *counter.direct, code=2)
    assert "the name is taken" in result.text
    assert len(rig.machines.all) == 1


def test_a_queued_resource_that_fails_is_deleted_since_it_holds_quota(rig, counter):
    rig.machines.failures = {"a-a1-a": (8, "Insufficient capacity. Try again later.")}
    result = rig("run", "--route", "queued", "--zone", "a-a1-a", *counter.direct, code=2)
    assert "a-a1-a: no capacity" in result.text
    assert "--wait" in result.text
    assert rig.machines.all == {}


@pytest.mark.parametrize(
    ("route", "failures"),
    [
        (
            "tpu-vm",
            [
                (3, 'FLEX_START provisioning model is not supported for accelerator type "v6e-1"'),
                (8, "You have reached IN_USE_ADDRESSES limit. [EID: 0x1]"),
                (13, "an internal error has occurred"),
            ],
        ),
        (
            "compute",
            [
                ("INVALID_FIELD_VALUE", "No default subnetwork was found"),
                ("RESOURCE_OPERATION_RATE_EXCEEDED", "Operation rate exceeded"),
            ],
        ),
    ],
)
def test_any_other_error_leads_to_the_next_zone(rig, counter, route, failures):
    zones = [f"a-a{number}-a" for number in range(len(failures) + 1)]
    rig.machines.failures = dict(zip(zones, failures, strict=False))
    counter.allow(3)
    rig("run", "--route", route, "--zone", ",".join(zones), *counter.direct)
    assert list(dict.fromkeys(zones_tried(rig))) == zones
    assert (len(counter.starts()), rig.machines.all) == (1, {})


def test_without_quota_on_compute_engine_the_tpu_api_is_asked(rig, counter):
    message = "Quota 'GPUS_ALL_REGIONS' exceeded.  Limit: 0.0 globally."
    rig.google.refuse("POST .*/instances$", ApiError(403, message))
    counter.allow(3)
    result = rig.json("run", *counter.direct)
    assert (result["status"], result["route"]) == ("finished", "tpu-vm")
    assert rig.machines.creates[0]["runtimeVersion"] == "v2-alpha-tpuv6e"


def test_a_port_that_never_answers_is_given_up_early_and_the_firewall_is_named(rig, counter):
    rig.rights.networks["default"] = []
    hurried = {"SSH_OPTIONS": "-oConnectTimeout=1"}
    failure = rig.json("run", *counter.direct, env=hurried, code=2)["error"]
    assert "A firewall drops SSH" in failure["next_step"]
    assert (-rig.vms[0].refusals, rig.machines.all) == (12, {})


def test_nobody_is_logged_in(rig, counter):
    logged_out = {"CLOUDSDK_AUTH_ACCESS_TOKEN_FILE": "", "CLOUDSDK_CORE_ACCOUNT": ""}
    assert "gcloud auth login" in rig("run", *counter.line, env=logged_out, code=2).text
    assert rig.google.requests == []
