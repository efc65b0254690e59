"""What a machine may do, by its scopes and its service account, and who may reach it."""

import re

from .google import MACHINE_ACCOUNT, ApiError, route
from .machines import COMPUTE

IAP_RANGE = "35.235.240.0/20"


def ssh_rule(name="default-allow-ssh", source="0.0.0.0/0", action="allowed", **more):
    ports = [{"IPProtocol": "tcp", "ports": ["22"]}]
    rule = {"name": name, "direction": "INGRESS", "priority": 65534, "sourceRanges": [source]}
    return {**rule, action: ports, **more}


def machine_token(scopes):
    """gcloud sends it with each request, and so tells the stand-in who asks."""
    return "machine," + ",".join(scope.rpartition("/")[2] for scope in scopes)


class Rights:
    def __init__(self, account, storage):
        self._account, self._storage = account, storage
        #: The firewall rules of each network.
        self.networks = {"default": [ssh_rule()]}

    @route(f"GET {COMPUTE}/global/networks/([^/]+)/getEffectiveFirewalls")
    def firewalls(self, request, project, network):
        if network not in self.networks:
            raise ApiError(404, f"The resource 'global/networks/{network}' was not found")
        return {"firewalls": self.networks[network]}

    def lets_ssh_in(self):
        rules = sorted(self.networks.get("default", []), key=lambda rule: rule["priority"])
        return bool(rules) and "allowed" in rules[0]

    def enforce(self, request):
        caller, *scopes = request.headers.get("Authorization", "").split(",")
        if caller != "Bearer machine":
            return
        bindings = self._account.bindings
        if bucket := re.search("/storage/v1/b/([^/]+)", request.path):
            bindings = bindings + self._storage.policies.get(bucket[1], [])
            role, scope = "roles/storage.", "devstorage.read_write"
            refusal = "The caller does not have storage.objects.create access to the object."
        else:
            role = "roles/compute.instanceAdmin" if "/compute/" in request.path else "roles/tpu."
            scope, refusal = "compute", "Required 'compute.instances.delete' permission"
        if request.method != "GET" and not {scope, "cloud-platform"} & set(scopes):
            raise ApiError(403, "Request had insufficient authentication scopes.")
        held = [one["role"] for one in bindings if MACHINE_ACCOUNT in one["members"]]
        if not any(name.startswith((role, "roles/editor")) for name in held):
            raise ApiError(403, refusal)
