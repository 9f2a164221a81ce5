"""deploy.py with the real gcloud, in a network namespace that has only the mock on its loopback."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.cloud.dataflow_v1beta3 import LaunchFlexTemplateRequest

from tests.deploy import docker
from tests.helpers import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("gcloud"), reason="gcloud is not installed"),
]
_OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
_FLAGS = (
    "--project my-project --region europe-west4 --input gs://calls/{date} --output gs://text/out "
    "--private_ips --subnetwork regions/europe-west4/subnetworks/inner "
    "--bigquery_table calls.text"
)
_CHANNEL = "projects/my-project/notificationChannels/1"
_WORKER = "serviceAccount:beam-whisper-worker@my-project.iam.gserviceaccount.com"
_PROJECT = "/v1/projects/my-project"


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """The mock's project after a deployment, and after another with a new schedule."""
    folder = tmp_path_factory.mktemp("gcloud")
    checkout, state = docker.untidy_checkout(folder / "checkout"), folder / "project.json"
    too_wide = {"role": "roles/dataflow.worker", "members": [_WORKER, "user:other@example.com"]}
    state.write_text(json.dumps({"policies": {_PROJECT: {"bindings": [too_wide]}}}))
    deploy = [checkout / "deploy/deploy.py", *_FLAGS.split(), "--alert", _CHANNEL]
    return [deployed(state, *deploy, "--schedule", cron) for cron in ("0 2 * * *", "30 4 * * *")]


def deployed(state, *words):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(state.parent),
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "made-up",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "NO_GCE_CHECK": "true",
    }
    mock = [sys.executable, Path(__file__).with_name("google_mock.py"), state]
    subprocess.run([*_OFFLINE, *mock, sys.executable, *words], env=environment, check=True)
    return json.loads(state.read_text())


def made(project, kind):
    return [resource for path, resource in project["resources"].items() if f"/{kind}/" in path]


def test_the_build_falls_back_to_a_region_nearby_and_the_default_machine(projects):
    [build] = projects[0]["builds"]
    assert projects[0]["build_attempts"] == ["europe-west4", "europe-west1", "europe-west1"]
    assert "machineType" not in build["options"]
    assert build["substitutions"]["_WORKER_IMAGE"].startswith("europe-west4-docker.pkg.dev/")


def test_the_upload_holds_the_sources_alone_and_gives_both_contexts(projects, tmp_path):
    uploaded = set(projects[0]["uploaded"])
    sources = docker.package_files(ROOT) | {
        *("README.md", "pyproject.toml", "setup.py", "deploy/requirements.txt"),
        *("deploy/compile-cache/.gitignore", docker.COMPILED),
    }
    recipes = {*docker.DOCKERFILES.values(), ".dockerignore", "deploy/cloudbuild.yaml"}
    assert uploaded == sources | recipes
    workspace = docker.untidy_checkout(tmp_path / "workspace")
    for name in docker.files_in(workspace) - uploaded:
        (workspace / name).unlink()
    for kind, dockerfile in docker.DOCKERFILES.items():
        sent = docker.context(docker.cloud_builds_client(), workspace, dockerfile, tmp_path / kind)
        assert docker.files_in(sent) >= sources


def test_the_worker_has_no_role_in_the_project_that_opens_buckets(projects):
    for project in projects:
        bindings = project["policies"][_PROJECT]["bindings"]
        roles = {binding["role"] for binding in bindings if _WORKER in binding["members"]}
        [own] = made(project, "roles")
        assert roles == {own["name"], "roles/bigquery.jobUser"}
        assert own["includedPermissions"] == ["dataflow.workItems.lease", "dataflow.shuffle.read"]
        assert {"role": "roles/dataflow.worker", "members": ["user:other@example.com"]} in bindings


def test_roles_are_granted_beside_conditional_bindings(projects):
    bindings = projects[0]["policies"]["/storage/v1/b/text"]["bindings"]
    roles = {binding["role"]: "condition" in binding for binding in bindings}
    assert roles == {"roles/viewer": True, "roles/storage.objectUser": False}


def test_the_schedule_launches_the_template_that_was_built(projects):
    [job] = made(projects[1], "jobs")
    target = job["httpTarget"]
    launch = LaunchFlexTemplateRequest.from_json(base64.b64decode(target["body"])).launch_parameter
    assert launch.container_spec_gcs_path in {
        f"gs://{item['bucket']}/{item['name']}" for item in made(projects[1], "o")
    }
    assert launch.environment.ip_configuration.name == "WORKER_IP_PRIVATE"
    assert target["headers"]["Content-Type"] == "application/json"


def test_a_new_schedule_builds_nothing(projects):
    assert [made(project, "jobs")[0]["schedule"] for project in projects] == [
        "0 2 * * *",
        "30 4 * * *",
    ]
    assert projects[0]["builds"] == projects[1]["builds"]


def test_the_alert_is_made_once(projects):
    [policy] = made(projects[1], "alertPolicies")
    assert policy["notificationChannels"] == [_CHANNEL]


def test_the_worker_may_edit_the_dataset(projects):
    assert "dataEditor` ON SCHEMA `my-project.calls`" in projects[0]["statement"]


def test_on_arrival_makes_everything_once_and_updates_the_job(tmp_path):
    state = tmp_path / "project.json"
    bucket = {"name": "calls", "projectNumber": "1"}
    state.write_text(json.dumps({"resources": {"/storage/v1/b/calls": bucket}}))
    flags = (
        "--project my-project --region europe-west4 --output gs://text/out --on_arrival "
        "--no_build --tag 1 --private_ips --parameter formats=txt,srt --input"
    )
    for given in ("gs://calls/old", "gs://calls/new/*.wav"):
        project = deployed(state, ROOT / "deploy/deploy.py", *flags.split(), given)
    [topic], [subscription] = made(project, "topics"), made(project, "subscriptions")
    [notification] = made(project, "notificationConfigs")
    assert subscription["topic"] == topic["name"] and notification["topic"].endswith(topic["name"])
    assert notification["object_name_prefix"] == "new/"
    assert notification["event_types"] == ["OBJECT_FINALIZE"]

    def roles(resource, member):
        bindings = project["policies"][f"/v1/{resource['name']}"]["bindings"]
        return {each["role"] for each in bindings if member in " ".join(each["members"])}

    assert roles(topic, "gs-project-accounts") == {"roles/pubsub.publisher"}
    assert roles(subscription, _WORKER) == {"roles/pubsub.subscriber", "roles/pubsub.viewer"}
    first, second = project["launches"]
    assert not first.get("update") and second["update"] and not made(project, "jobs")
    assert second["parameters"]["subscription"] == subscription["name"]
    assert second["parameters"]["formats"] == "txt,srt"
    assert second["environment"]["ipConfiguration"] == "WORKER_IP_PRIVATE"
