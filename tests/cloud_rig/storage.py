"""Cloud Storage, as far as `gcloud storage` needs it for small objects."""

import base64
import hashlib
import json
import re
from datetime import datetime, timezone
from urllib.parse import quote, unquote

from .google import ApiError, route


class Storage:
    def __init__(self):
        #: For each bucket, each object's description and bytes by its name.
        self.buckets = {}
        #: For each bucket, what it was made with, and the bindings of its policy.
        self.settings, self.policies = {}, {}

    def files(self):
        """The bytes of each object of the runs, by its name in its run's folder."""
        return {
            name.split("/", 2)[2]: data
            for objects in list(self.buckets.values())
            for name, (_, data) in list(objects.items())
            if not name.startswith("tpuport/data/")
        }

    def objects(self, bucket):
        if bucket not in self.buckets:
            raise ApiError(404, "The specified bucket does not exist.")
        return self.buckets[bucket]

    def find(self, bucket, name):
        if unquote(name) not in self.objects(bucket):
            raise ApiError(404, f"No such object: {bucket}/{name}")
        return self.objects(bucket)[unquote(name)]

    @route(r"GET /storage/v1/b")
    def list_buckets(self, request):
        return {"items": [self.get_bucket(request, name, None) for name in self.buckets]}

    @route(r"POST /storage/v1/b")
    def create_bucket(self, request):
        self.add(request.json["name"], request.json)
        return request.json

    def add(self, bucket, settings):
        self.buckets[bucket] = {}
        self.settings[bucket] = {**settings, "location": settings["location"].upper()}

    @route(r"(?:GET|PUT) /storage/v1/b/([^/]+)/iam")
    def policy(self, request, bucket):
        self.objects(bucket)
        if request.method == "PUT":
            self.policies[bucket] = request.json["bindings"]
        return {"bindings": self.policies.get(bucket, []), "etag": "CAE="}

    @route(r"POST /storage/v1/b/([^/]+)/o/([^/]+)/rewriteTo/b/([^/]+)/o/([^/]+)")
    def rewrite(self, request, bucket, name, other_bucket, other_name):
        description, data = self.find(bucket, name)
        made = self._store(
            request, other_bucket, {**description, "name": unquote(other_name)}, data
        )
        size = made["size"]
        return {"done": True, "totalBytesRewritten": size, "objectSize": size, "resource": made}

    @route(r"GET /storage/v1/b/[^/]+/(?:managedFolders|folders)")
    def list_folders(self, request):
        return {}

    @route(r"GET /storage/v1/b/([^/]+)(/storageLayout)?")
    def get_bucket(self, request, bucket, layout):
        self.objects(bucket)
        return {"bucket": bucket} if layout else {**self.settings[bucket], "name": bucket}

    @route(r"GET /storage/v1/b/([^/]+)/o")
    def list_objects(self, request, bucket):
        prefix, items, prefixes = request.query.get("prefix", ""), [], set()
        for name, (description, _) in sorted(self.objects(bucket).items()):
            folder, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and slash and "delimiter" in request.query:
                prefixes.add(prefix + folder + slash)
            elif name.startswith(prefix):
                items.append(description)
        return {"items": items, "prefixes": sorted(prefixes)}

    @route(r"GET (?:/download)?/storage/v1/b/([^/]+)/o/(.+)")
    def get_object(self, request, bucket, name):
        description, data = self.find(bucket, name)
        return data if request.query.get("alt") == "media" else description

    @route(r"DELETE /storage/v1/b/([^/]+)/o/(.+)")
    def delete_object(self, request, bucket, name):
        self.find(bucket, name)
        del self.objects(bucket)[unquote(name)]
        return b""

    @route(r"POST /upload/storage/v1/b/([^/]+)/o")
    def upload(self, request, bucket):
        boundary = re.search(r"boundary=['\"]?([^'\"]+)", request.headers["Content-Type"])[1]
        parts = (b"\n" + request.body).split(b"\n--" + boundary.encode())[1:3]
        fields, data = (part.split(b"\n\n", 1)[1] for part in parts)
        return self._store(request, bucket, json.loads(fields), data)

    def _store(self, request, bucket, given, data):
        path = f"storage/v1/b/{bucket}/o/{quote(given['name'], safe='')}"
        description = {
            **given,
            "mediaLink": f"http://{request.headers['Host']}/download/{path}?alt=media",
            "bucket": bucket,
            "generation": "1",
            "timeCreated": datetime.now(timezone.utc).isoformat(),
            "etag": hashlib.sha256(data).hexdigest(),
            "size": str(len(data)),
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
        }
        self.objects(bucket)[description["name"]] = (description, data)
        return description
