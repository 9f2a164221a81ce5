"""Google Cloud's APIs on loopback, as far as the real gcloud needs them for deploy.py.

`python google_mock.py STATE COMMAND...` runs the command against the project kept in that file.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from functools import reduce
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import getitem
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

_APIS = (
    *("artifactregistry", "bigquery", "cloudbuild", "cloudresourcemanager", "cloudscheduler"),
    *("containeranalysis", "dataflow", "iam", "logging", "monitoring", "pubsub"),
    "serviceusage",
)
_CONDITIONAL = {
    "role": "roles/viewer",
    "members": ["user:auditor@example.com"],
    "condition": {"title": "for now", "expression": "true"},
}
_WORKER_PERMISSIONS = {
    "dataflow.workItems.lease": "SUPPORTED",
    "dataflow.shuffle.read": "TESTING",
    "made.up.forNoCustomRole": "NOT_SUPPORTED",
    "storage.buckets.get": "SUPPORTED",
    "storage.objects.create": "SUPPORTED",
    "storage.objects.get": "SUPPORTED",
}
_DONE = {"name": "projects/p/locations/l/operations/o", "done": True, "response": {}}


class Project:
    """It builds in few regions and on no large machine, and every policy has a condition."""

    def __init__(self, state):
        self.state = state
        self.resources = state.setdefault("resources", {})

    def answer(self, method, api, path, query, content):
        if "/upload/" in path:
            return self._upload(path, query, content)
        body = json.loads(content or "{}")
        if found := re.fullmatch(r"(.+?)(?::[gs]etIamPolicy|/iam)", path):
            return self._policy(found[1], body)
        handler = getattr(self, f"_{api}", lambda *_: None)
        return handler(method, path, query, body) or self._resource(method, path, body)

    def _resource(self, method, path, body):
        if path not in self.resources:
            return 404, {"error": {"code": 404, "message": "Not found", "status": "NOT_FOUND"}}
        if method == "PATCH":
            self.resources[path] |= body
        return 200, self.resources[path]

    def _add(self, path, resource):
        self.resources[path] = resource
        return 200, resource

    def _policy(self, path, body):
        policies = self.state.setdefault("policies", {})
        policy = body.get("policy", body)
        if "bindings" in policy:
            policies[path] = policy
        return 200, policies.get(path, {"version": 3, "etag": "AA==", "bindings": [_CONDITIONAL]})

    def _upload(self, path, query, content):
        _, head, data, _ = content.split(content.lstrip().split(b"\n")[0].strip())
        head, data = (re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in (head, data))
        bucket, name = path.split("/")[-2], query.get("name") or json.loads(head)["name"]
        if name.endswith(".tgz"):
            with tarfile.open(fileobj=io.BytesIO(data)) as source:
                self.state["uploaded"] = [item.name for item in source if item.isfile()]
        item = {"bucket": bucket, "name": name, "generation": "1", "size": str(len(data) - 1)}
        return self._add(f"/storage/v1/b/{bucket}/o/{name}", item)

    def _serviceusage(self, method, path, query, body):
        return 200, _DONE | {"name": "operations/o"}

    def _storage(self, method, path, query, body):
        if path.endswith("/serviceAccount"):
            return 200, {"email_address": "service-1@gs-project-accounts.iam.gserviceaccount.com"}
        if "/notificationConfigs" in path:
            return self._notifications(method, path, body)
        if method == "POST":
            return self._add(f"{path}/{body['name']}", body)

    def _notifications(self, method, path, body):
        if method == "POST":
            number = str(len(self.resources))
            return self._add(f"{path}/{number}", body | {"id": number})
        if method == "DELETE":
            return 200, self.resources.pop(path)
        if path.endswith("/notificationConfigs"):
            return 200, {"items": [item for name, item in self.resources.items() if path in name]}

    def _pubsub(self, method, path, query, body):
        if method == "PUT":
            return self._add(path, body | {"name": path[4:]})

    def _dataflow(self, method, path, query, body):
        launches = self.state.setdefault("launches", [])
        if method == "POST":
            launches.append(body["launchParameter"])
            return 200, {"job": {"id": "j"}}
        times = dict.fromkeys(("createTime", "currentStateTime"), "2026-03-01T00:00:00Z")
        job = {"id": "j", "currentState": "JOB_STATE_RUNNING", **times}
        return 200, {"jobs": [job | {"name": launch["jobName"]} for launch in launches]}

    def _iam(self, method, path, query, body):
        if path == "/v1/roles/dataflow.worker":
            return 200, {"name": path[4:], "includedPermissions": list(_WORKER_PERMISSIONS)}
        if path.endswith(":queryTestablePermissions"):
            levels = _WORKER_PERMISSIONS.items()
            listed = [{"name": name, "customRolesSupportLevel": level} for name, level in levels]
            del listed[0]["customRolesSupportLevel"]  # Google leaves a default value out
            return 200, {"permissions": listed}
        if method == "POST" and path.endswith("/roles"):
            name = f"{path}/{body['roleId']}"
            return self._add(name, body["role"] | {"name": name[4:]})
        if method == "POST":
            project = path.split("/")[3]
            email = f"{body['accountId']}@{project}.iam.gserviceaccount.com"
            self._add(f"/v1/projects/-/serviceAccounts/{email}", {"email": email})
            return self._add(f"{path}/{email}", {"email": email})

    def _artifactregistry(self, method, path, query, body):
        if path.endswith("/locations"):
            return 200, {"locations": [{"locationId": "europe-west4"}]}
        if method == "POST":
            name = f"{path}/{query['repositoryId']}"
            self._add(name, body | {"name": name[4:]})
        if method == "POST" or "/operations/" in path:
            return 200, _DONE | {"response": {"name": "r"}}

    def _bigquery(self, method, path, query, body):
        if method == "POST":
            self.state["statement"] = body["configuration"]["query"]["query"]
            statistics = {"query": {"statementType": "GRANT"}}
            self.state["job"] = body | {"status": {"state": "DONE"}, "statistics": statistics}
        if "/jobs" in path or "/queries" in path:
            return 200, self.state["job"] | {"jobComplete": True}

    def _containeranalysis(self, *_):
        return 200, {}

    def _cloudbuild(self, method, path, query, body):
        if method == "GET":
            return 200, self.state["builds"][-1]
        self.state.setdefault("build_attempts", []).append(path.split("/")[5])
        if "/europe-west1/" not in path:
            message = "due to quota restrictions, Cloud Build cannot run builds in this region"
            return 400, {"error": {"code": 400, "message": message}}
        if body["options"].get("machineType"):
            message = (
                "due to quota restrictions, cannot run builds of this machine type in this region"
            )
            return 400, {"error": {"code": 400, "message": message}}
        for name in ("worker", "launcher"):
            image, _, tag = body["substitutions"][f"_{name.upper()}_IMAGE"].rpartition(":")
            place = path.replace("europe-west1/builds", image.partition("-docker")[0])
            package = f"{place}/repositories/beam-whisper/packages/{name}"
            version = f"{package}/versions/sha256:{'0' * 64}"
            self._add(f"{package}/tags/{tag}", {"version": version[4:]})
            self._add(version, {"name": version[4:]})
        build = body | {"id": "b", "projectId": path.split("/")[3], "status": "SUCCESS"}
        self.state.setdefault("builds", []).append(build)
        return 200, {"name": "operations/o", "metadata": {"build": build}}

    def _cloudscheduler(self, method, path, query, body):
        if method == "POST":
            return self._add(f"/v1/{body['name']}", body)
        if method == "PATCH" and path in self.resources:
            for field in query["updateMask"].split(","):  # the others stay as they were
                *parents, name = field.split(".")
                old, new = (reduce(getitem, parents, job) for job in (self.resources[path], body))
                old[name] = new[name]
            return 200, self.resources[path]

    def _monitoring(self, method, path, query, body):
        if method == "POST":
            name = f"{path}/{len(self.resources)}"
            return self._add(name, body | {"name": name[4:]})
        if (kind := path.rpartition("/")[2]) in ("alertPolicies", "notificationChannels"):
            return 200, {kind: [item for name, item in self.resources.items() if path in name]}


def _bq_discovery(url):
    """`bq` asks a server of another address to describe itself. It has the description, too."""
    root = Path(shutil.which("gcloud")).resolve().parents[1]
    document = json.loads((root / "platform/bq/discovery_next/bigquery.json").read_bytes())
    return document | {"rootUrl": url, "baseUrl": f"{url}bigquery/v2/"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        api, _, below = path[1:].partition("/")
        path = path if api in ("storage", "upload") else f"/{below}"
        if api == "$discovery":
            status, reply = 200, _bq_discovery(f"http://{self.headers['Host']}/")
        else:
            status, reply = self.server.project.answer(self.command, api, path, query, content)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass


def main(state_file, *command):
    path = Path(state_file)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.project = Project(json.loads(path.read_text()) if path.exists() else {})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{a.upper()}": f"{url}/{a}/" for a in _APIS}
        settings["CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE"] = f"{url}/storage/v1/"
        status = subprocess.run(command, env=os.environ | settings).returncode
    path.write_text(json.dumps(server.project.state))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
