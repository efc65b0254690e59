"""Compute Engine and the TPU API. Each machine that they create is a real sshd."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from .google import ApiError, route
from .vm import Vm

COMPUTE = r"/compute/v1/projects/([^/]+)"
ZONE = COMPUTE + r"/zones/([^/]+)"
LOCATION = r"/v2/projects/([^/]+)/locations/([^/]+)"
BASE = "http://127.0.0.1:8080/compute/v1/projects"


@dataclass
class Machine:
    kind: str  # instances, nodes or queuedResources
    zone: str
    name: str
    document: dict
    vms: list[Vm] = field(default_factory=list)
    #: The managed group that an instance belongs to.
    group: str | None = None


def timestamp():
    """In Google's own time zone, as Compute Engine gives it."""
    return datetime.now(timezone(timedelta(hours=-8))).isoformat(timespec="milliseconds")


def host_count(accelerator_type):
    chip, _, size = accelerator_type.rpartition("-")
    return 1 if int(size) <= 8 else int(size) // (8 if chip in ("v4", "v5p") else 4)


class Machines:
    def __init__(self, boot):
        self.boot = boot
        self.all = {}
        #: Every body of a create, with its zone and kind.
        self.creates = []
        #: For a zone, the code and message with which a create's operation fails there.
        self.failures = {}
        #: Whether such a failure leaves the machine behind.
        self.failure_leaves_machine = False
        self.most_at_once = 0
        self.operations = {}

    def vms(self):
        return [vm for machine in self.all.values() for vm in machine.vms if vm.is_on]

    def preempt(self):
        for machine in list(self.all.values()):
            for vm in machine.vms:
                vm.power_off()
            if machine.group:
                machine.document["status"] = "TERMINATED"
            elif machine.kind == "instances":
                self.remove("instances", machine.zone, machine.name)
                self.record(machine.zone, machine.name, "compute.instances.preempted")
            elif machine.kind == "nodes":
                machine.document["state"] = "PREEMPTED"
            else:
                machine.document["state"] = {"state": "SUSPENDED"}

    def fail_hosts(self):
        """Google restarts a machine after a fault, unless it is an instance that forbids it."""
        for machine in self.all.values():
            restarts = machine.document.get("scheduling", {}).get("automaticRestart", True)
            for vm in machine.vms:
                vm.restart() if restarts else vm.power_off()
            if not restarts:
                machine.document["status"] = "TERMINATED"

    def find(self, kind, zone, name):
        if (kind, zone, name) not in self.all:
            raise ApiError(404, f"The resource 'zones/{zone}/{kind}/{name}' was not found")
        return self.all[kind, zone, name]

    def add(self, kind, zone, name, document, metadata=None, hosts=1):
        if (kind, zone, name) in self.all:
            raise ApiError(409, f"The resource 'zones/{zone}/{kind}/{name}' already exists")
        # A node has every scope; an instance has those that its create names.
        (account,) = document.get("serviceAccounts", [{"scopes": ["cloud-platform"]}])
        names = [name] if kind == "instances" else [f"t1v-n-{name}-w-{i}" for i in range(hosts)]
        about = {"scopes": account["scopes"]}
        vms = [self.boot({**metadata, **about, "hostname": one}) for one in names if metadata]
        self.all[kind, zone, name] = Machine(kind, zone, name, document, vms)
        self.most_at_once = max(self.most_at_once, len({key[1:] for key in self.all}))
        return self.all[kind, zone, name]

    def remove(self, kind, zone, name):
        for vm in self.find(kind, zone, name).vms:
            vm.power_off()
        del self.all[kind, zone, name]

    def of_kind(self, kind):
        return [machine for machine in self.all.values() if machine.kind == kind]

    def will_exist(self, kind, zone, body):
        self.creates.append({"kind": kind, "zone": zone, **body})
        return zone not in self.failures or self.failure_leaves_machine

    def host_keys(self, kind, zone, name):
        """For each worker."""
        keys = (vm.published_key.split() for vm in self.find(kind, zone, name).vms)
        items = ({"namespace": "hostkeys", "key": key[0], "value": key[1]} for key in keys)
        return [{"queryPath": "hostkeys/", "queryValue": {"items": [item]}} for item in items]

    # Compute Engine

    def record(self, zone, target, kind, project="p"):
        name = f"operation-{len(self.operations)}"
        place = f"{BASE}/{project}/zones/{zone}"
        self.operations[name] = {
            "name": name,
            "operationType": kind,
            "insertTime": timestamp(),
            "status": "DONE",
            "zone": place,
            "selfLink": f"{place}/operations/{name}",
            "targetLink": f"{place}/instances/{target}",
        }
        return self.operations[name]

    @route("GET " + COMPUTE)
    def project(self, request, project):
        return {"name": project}

    @route("GET " + ZONE)
    def zone(self, request, project, zone):
        return {"name": zone, "status": "UP"}

    @route(f"GET {COMPUTE}/(?:zones/[^/]+/imageFamilyViews|global/images/family)/(.+)")
    def image(self, request, project, family):
        link = f"{BASE}/{project}/global/images/{family}"
        return {"selfLink": link, "image": {"selfLink": link}}

    def add_instance(self, place, zone, body):
        link = f"{place}/instances/{body['name']}"
        document = {**body, "zone": place, "selfLink": link, "status": "RUNNING"}
        document["lastStartTimestamp"] = timestamp()
        metadata = {item["key"]: item["value"] for item in body["metadata"]["items"]}
        machine = self.add("instances", zone, body["name"], document, metadata)
        address = machine.vms[0].address
        document["networkInterfaces"] = [
            {"networkIP": address, "accessConfigs": [{"natIP": address}]}
        ]
        return machine

    @route(f"GET {ZONE}/instances")
    def list_zone(self, request, project, zone):
        return {"items": [one.document for one in self.of_kind("instances") if one.zone == zone]}

    @route(f"POST {ZONE}/instances")
    def insert_instance(self, request, project, zone):
        body, place = request.json, f"{BASE}/{project}/zones/{zone}"
        threads = body.get("advancedMachineFeatures", {}).get("threadsPerCore")
        if body["machineType"].endswith("ct6e-standard-8t") and threads != 1:
            raise ApiError(400, "This machine type needs one thread for each core.")
        if self.will_exist("instances", zone, body):
            self.add_instance(place, zone, body)
        operation = self.record(zone, body["name"], "insert", project)
        answer = {**operation, "status": "RUNNING"}
        if zone in self.failures:
            code, message = self.failures[zone]
            operation["error"] = {"errors": [{"code": code, "message": message}]}
        return answer

    @route(f"(?:GET|POST) {ZONE}/operations/([^/]+)(?:/wait)?")
    def compute_operation(self, request, project, zone, name):
        return self.operations[name]

    @route(f"GET {ZONE}/operations")
    def list_operations(self, request, project, zone):
        return {
            "items": [op for op in self.operations.values() if op.get("zone", "").endswith(zone)]
        }

    @route(f"GET {ZONE}/instances/([^/]+)")
    def get_instance(self, request, project, zone, name):
        machine = self.find("instances", zone, name)
        if any(vm.has_asked_to_power_off() for vm in machine.vms):
            machine.vms[0].power_off()
            machine.document["status"] = "TERMINATED"
        return machine.document

    @route(f"GET {ZONE}/instances/([^/]+)/getGuestAttributes")
    def instance_attributes(self, request, project, zone, name):
        return self.host_keys("instances", zone, name)[0]

    @route(f"DELETE {ZONE}/instances/([^/]+)")
    def delete_instance(self, request, project, zone, name):
        self.remove("instances", zone, name)
        return self.record(zone, name, "delete", project)

    @route(f"GET {COMPUTE}/aggregated/instances")
    def list_instances(self, request, project):
        items = {}
        for machine in self.of_kind("instances"):
            scope = items.setdefault(f"zones/{machine.zone}", {"instances": []})
            scope["instances"].append(machine.document)
        return {"items": items}

    # The TPU API

    def finished(self, project, zone, response=None, failure=None):
        name = f"operation-{len(self.operations)}"
        result = {"response": response or {}}
        if failure:
            result = {"error": {"code": failure[0], "message": failure[1]}}
        path = f"projects/{project}/locations/{zone}/operations/{name}"
        self.operations[name] = {"name": path, "done": True, **result}
        return self.operations[name]

    def add_node(self, place, zone, name, body):
        document = {**body, "name": f"{place}/nodes/{name}", "state": "READY"}
        document["createTime"] = timestamp()
        hosts = host_count(body["acceleratorType"])
        document["networkEndpoints"] = [
            {"ipAddress": vm.address, "accessConfig": {"externalIp": vm.address}}
            for vm in self.add("nodes", zone, name, document, body["metadata"], hosts).vms
        ]

    @route(f"POST {LOCATION}/nodes")
    def create_node(self, request, project, zone):
        place, name = f"projects/{project}/locations/{zone}", request.query["nodeId"]
        if self.will_exist("nodes", zone, request.json):
            self.add_node(place, zone, name, request.json)
        return self.finished(
            project, zone, {"name": f"{place}/nodes/{name}"}, self.failures.get(zone)
        )

    @route(f"POST {LOCATION}/queuedResources")
    def create_request(self, request, project, zone):
        place, name = f"projects/{project}/locations/{zone}", request.query["queuedResourceId"]
        state = {"state": "WAITING_FOR_RESOURCES"}
        if not self.will_exist("queuedResources", zone, request.json):
            state = {"state": "SUSPENDING"}
        document = {**request.json, "name": f"{place}/queuedResources/{name}", "state": state}
        self.add("queuedResources", zone, name, document)
        return self.finished(project, zone, {"name": document["name"]})

    @route(f"GET {LOCATION}/operations/([^/]+)")
    def tpu_operation(self, request, project, zone, name):
        return self.operations[name]

    @route(f"GET {LOCATION}/(nodes|queuedResources)/([^/]+)")
    def get_resource(self, request, project, zone, kind, name):
        document = self.find(kind, zone, name).document
        answer = dict(document)
        # A request waits for one look, and is then granted.
        if document["state"] == {"state": "WAITING_FOR_RESOURCES"}:
            spec = document["tpu"]["nodeSpec"][0]
            node = {**spec["node"], "queuedResource": document["name"]}
            self.add_node(f"projects/{project}/locations/{zone}", zone, spec["nodeId"], node)
            document["state"] = {"state": "ACTIVE"}
        # One that fails says why only after it has passed through this state.
        if document["state"] == {"state": "SUSPENDING"}:
            error = {"error": {"message": self.failures[zone][1]}}
            document["state"] = {"state": "FAILED", "failedData": error}
        return answer

    @route(f"POST {LOCATION}/nodes/([^/]+):getGuestAttributes")
    def node_attributes(self, request, project, zone, name):
        workers = self.host_keys("nodes", zone, name)
        if not (request.body and request.json.get("queryPath")):
            for number, worker in enumerate(workers):
                item = {"namespace": "deviceInfo", "key": "hostname"}
                worker["queryValue"]["items"].append({**item, "value": f"t1v-n-{name}-w-{number}"})
        return {"guestAttributes": workers}

    @route(f"DELETE {LOCATION}/(nodes|queuedResources)/([^/]+)")
    def delete_resource(self, request, project, zone, kind, name):
        if "queuedResource" in self.find(kind, zone, name).document:
            raise ApiError(400, "This node belongs to a queued resource.")
        if kind == "queuedResources" and ("nodes", zone, name) in self.all:
            if request.query.get("force") != "True":
                raise ApiError(400, "This queued resource still has a node.")
            self.remove("nodes", zone, name)
        self.remove(kind, zone, name)
        return self.finished(project, zone)

    @route(r"GET /v2/projects/[^/]+/locations/-/(nodes|queuedResources)")
    def list_resources(self, request, kind):
        return {kind: [machine.document for machine in self.of_kind(kind)]}
