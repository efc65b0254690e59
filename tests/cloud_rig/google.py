"""The HTTP server, and the small APIs: projects, billing, services, IAM, quotas and OS Login."""

import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
MACHINE_ACCOUNT = "serviceAccount:1-compute@developer.gserviceaccount.com"


class ApiError(Exception):
    def __init__(self, code, message):
        self.code = code
        self.document = {
            "error": {
                "code": code,
                "message": message,
                "status": STATUSES[code],
                "errors": [{"message": message, "domain": "global"}],
            }
        }


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def __str__(self):
        return f"{self.method} {self.path}"


def route(pattern):
    """Marks a method as the answer to requests whose "METHOD PATH" matches."""

    def mark(method):
        method.pattern = re.compile(pattern)
        return method

    return mark


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        try:
            code, document = 200, self.server.dispatch(request)
        except ApiError as error:
            code, document = error.code, error.document
        except ConnectionAbortedError:
            self.close_connection = True
            return
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = answer  # noqa: N815

    def log_message(self, *_):
        pass


class Google(ThreadingHTTPServer):
    """Each hook gets the request, `before` or `after` it takes effect, and may raise ApiError."""

    def __init__(self, apis):
        super().__init__(("127.0.0.1", 8080), Handler)
        methods = [getattr(api, name) for api in apis for name in dir(type(api))]
        self.routes = [method for method in methods if hasattr(method, "pattern")]
        self.lock = threading.RLock()
        self.requests = []
        #: Those for another host, which come here as to a proxy, and for an API that is not here.
        self.unexpected = []
        self.before = []
        self.after = []

    def dispatch(self, request):
        self.requests.append(request)
        for hook in self.before:
            hook(request)
        for method in self.routes:
            if match := method.pattern.fullmatch(str(request)):
                with self.lock:
                    document = method(request, *match.groups())
                for hook in self.after:
                    hook(request)
                return document
        self.unexpected.append(str(request))
        raise ApiError(400, f"the stand-in does not know {request}")

    def refuse(self, pattern, error, times=None, after=False):
        """Answers the matching requests with an error: always, or so many times."""
        refused = []

        def hook(request):
            if re.search(pattern, str(request)) and (times is None or len(refused) < times):
                refused.append(request)
                raise error

        (self.after if after else self.before).append(hook)

    def handle_error(self, request, client_address):
        """A client that is killed leaves its connection in mid-air."""


class Account:
    """A project that is in order, until a test changes these fields."""

    def __init__(self, project, user):
        self.description = {"projectId": project, "projectNumber": "1", "lifecycleState": "ACTIVE"}
        self.billing = True
        self.services = {"compute.googleapis.com", "tpu.googleapis.com"}
        #: The second is missing in organisations that were made after May 2024.
        self.bindings = [
            {"role": "roles/editor", "members": [f"user:{user}"]},
            {"role": "roles/editor", "members": [MACHINE_ACCOUNT]},
        ]
        self.quotas = {"PREEMPTIBLE-TPU-V6E-per-project-region": {"us-east5": 8}}
        self.login_keys = []

    @route(r"GET /v1/projects/([^/]+)")
    def project(self, request, name):
        if name != self.description["projectId"]:
            raise ApiError(403, "The caller does not have permission")
        return self.description

    @route(r"GET /v1/projects/[^/]+/billingInfo")
    def billing_info(self, request):
        return {"billingEnabled": self.billing}

    @route(r"POST /v1/projects/[^/]+:getIamPolicy")
    def policy(self, request):
        return {"bindings": self.bindings}

    @route(r"GET /v1/projects/[^/]+/services")
    def list_services(self, request):
        return {"services": [{"config": {"name": name}} for name in self.services]}

    @route(r"POST /v1/projects/[^/]+/services(?::batchEnable|/(.+):enable)")
    def enable(self, request, name):
        self.services.update([name] if name else request.json["serviceIds"])
        return self.operation(request)

    @route(r"GET /v1/operations/.+")
    def operation(self, request):
        return {"name": "operations/enable", "done": True, "response": {}}

    @route(r"GET /v1/projects/[^/]+/locations/global/services/([^/]+)/quotaInfos")
    def list_quotas(self, request, service):
        """A place is a zone, a region, "global", or "REGION FAMILY"."""

        def entry(place, limit):
            location, _, family = place.partition(" ")
            dimensions = {"dimensions": {"tpu_family": family}} if family else {}
            return {
                "details": {"value": str(limit)},
                "applicableLocations": [location],
                **dimensions,
            }

        quotas = [
            {"quotaId": name, "dimensionsInfos": [entry(*one) for one in limits.items()]}
            for name, limits in self.quotas.items()
            if name.endswith("ForTPUAPI") == service.startswith("tpu.")
        ]
        start = int(request.query.get("pageToken", 0))
        end = start + int(request.query["pageSize"])
        more = {"nextPageToken": str(end)} if end < len(quotas) else {}
        return {"quotaInfos": quotas[start:end], **more}

    @route(r"POST /v1/users/[^/]+:importSshPublicKey")
    def import_key(self, request):
        self.login_keys.append(request.json["key"])
        return {"loginProfile": {"posixAccounts": [{"username": "os_login_user"}]}}
