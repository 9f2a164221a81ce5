"""The real Dataflow job, built offline."""

import http.server
import json
import threading

import pytest
from apache_beam.options.pipeline_options import SetupOptions
from apache_beam.portability import common_urns
from apache_beam.runners.dataflow.internal import apiclient

from pipelines._runners import accelerators
from pipelines._runners import image as _image
from tests.helpers import ROOT
from tests.pipelines.conftest import IMAGE

TIME_LIMIT = "max_workflow_runtime_walltime_seconds"


def test_the_job_asks_for_one_l4_and_the_image(launch, jobs):
    result = launch()
    assert result.status == 0, result.err
    accelerator = "type:nvidia-l4;count:1;install-nvidia-driver:latest"
    for part in (
        accelerator,
        "g2-standard-8",
        IMAGE,
        "whisper-large-v3-turbo",
        "could not be inspected",
    ):
        assert part in result.err
    job = jobs[0]
    staged = "gs://text/pipeline.pb"
    environment = apiclient.Environment([], job.options, "1", staged, job.proto_pipeline).proto
    [pool] = environment.worker_pools
    assert job.options.view_as(SetupOptions).sdk_location == "container"
    assert f"worker_accelerator={accelerator}" in environment.service_options
    assert "use_sibling_sdk_workers" in environment.experiments
    assert (pool.machine_type, pool.disk_size_gb) == ("g2-standard-8", 100)
    assert {image.container_image for image in pool.sdk_harness_container_images} == {IMAGE}


@pytest.mark.parametrize(
    ("changes", "workers", "seconds"),
    [
        ({}, 10, 86_400),
        ({"num_workers": 30, "experiments": f"{TIME_LIMIT}=7200"}, 30, 7200),
        ({"max_num_workers": 2, "dataflow_service_options": f"{TIME_LIMIT}=1800"}, 2, 1800),
    ],
)
def test_the_job_has_a_worker_cap_and_a_time_limit(launch, jobs, changes, workers, seconds):
    result = launch(**changes)
    assert f"at most {workers} " in result.err and f"{seconds / 3600:g} hours" in result.err
    options = jobs[0].options.get_all_options()
    limits = [option for option in options["dataflow_service_options"] if TIME_LIMIT in option]
    assert (options["max_num_workers"], limits) == (workers, [f"{TIME_LIMIT}={seconds}"])


@pytest.mark.parametrize(
    ("changes", "workers"),
    [
        ({"max_num_workers": 4}, 4),
        ({"max_num_workers": 4, "num_workers": 2}, 2),
        ({}, 1),
        ({"machine_type": None, "autoscaling_algorithm": "NONE", "max_num_workers": 3}, 3),
    ],
)
def test_a_job_that_cannot_autoscale_starts_with_all_its_workers(launch, jobs, changes, workers):
    result = launch(**{"machine_type": "a3-highgpu-1g"} | changes)
    assert f"Workers:      {workers} throughout" in result.err
    job, staged = jobs[0], "gs://text/pipeline.pb"
    [pool] = apiclient.Environment(
        [], job.options, "1", staged, job.proto_pipeline
    ).proto.worker_pools
    assert pool.num_workers == workers
    assert pool.autoscaling_settings.algorithm.name == "AUTOSCALING_ALGORITHM_NONE"


def test_workers_that_would_have_no_key_to_s3_get_a_warning(launch):
    assert "do not get this machine's AWS credentials" in launch(input="s3://calls").err
    result = launch(input="s3://calls", s3_access_key_id="a", s3_secret_access_key="b")
    assert result.status == 0 and "AWS credentials" not in result.err


def test_a_bare_bucket_serves_as_the_temp_location(launch, jobs):
    launch(temp_location="gs://scratch")
    assert jobs[0].options.get_all_options()["temp_location"].startswith("gs://scratch/temp/")


def test_an_unknown_flag_is_fatal_unless_googles_launcher_may_have_added_it(launch, tmp_path):
    assert launch(added_next_year="1").status == 2
    result = launch(added_next_year="1", template_location=tmp_path / "job")
    assert result.status == 0 and "--added_next_year" in result.err


def test_batches_are_spread_and_then_nothing_stands_before_their_records(launch, jobs):
    launch()
    transforms = jobs[0].proto_pipeline.components.transforms.values()
    leaves = [transform for transform in transforms if not transform.subtransforms]
    makers = {output: leaf for leaf in leaves for output in leaf.outputs.values()}
    [step] = [
        leaf for leaf in leaves if leaf.unique_name.startswith("WriteTranscripts/WriteRecords0")
    ]
    fused = []
    while step.spec.urn == common_urns.primitives.PAR_DO.urn:
        fused.append(step.unique_name)
        [source] = step.inputs.values()  # a side input would be a barrier
        step = makers[source]
    # Audio exists only inside RunInference, so the last shuffle before it carries paths.
    assert any("RunInference" in name for name in fused)
    assert step.unique_name.startswith("Transcribe/BucketByDuration/Reshuffle")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sdk_container_image": None}, "needs --sdk_container_image"),
        ({"region": None}, "needs --region"),
        ({"input": "/home/recordings"}, "local path"),
        ({"output": "out"}, "local path"),
        ({"machine_type": "n1-standard-8"}, "does not fit"),
        ({"disk_size_gb": 25}, "50 or more"),
        ({"resource_hints": "accelerator=type:nvidia-l4"}, "resource hint"),
        ({"vllm_server_kwargs": '{"api_key": "hush"}'}, "stored in the job"),
    ],
)
def test_mistakes_are_caught_before_submitting(launch, jobs, changes, message):
    result = launch(**changes)
    assert (result.status, jobs) == (2, [])
    assert message in result.err and "hush" not in result.err


def test_a_key_stays_out_of_the_job(launch, jobs, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hush-hush")
    assert launch(server_url="http://vllm.internal:8000").status == 0
    options = str(jobs[0].options.get_all_options())
    assert "hush" not in options and "worker_accelerator" not in options


@pytest.mark.parametrize(
    ("accelerator", "machine", "expected"),
    [
        ("type:nvidia-tesla-t4", None, ("type:nvidia-tesla-t4;count:1", "n1-standard-8")),
        ("type:nvidia-l4;count:4", None, ("type:nvidia-l4;count:4", "g2-standard-48")),
        ("", "a2-highgpu-2g", ("type:nvidia-tesla-a100;count:2", "a2-highgpu-2g")),
    ],
)
def test_a_gpu_and_a_machine_complete_each_other(accelerator, machine, expected):
    chosen, machine = accelerators.fitted(accelerator, machine)
    assert (chosen.removesuffix(";install-nvidia-driver:latest"), machine) == expected


def test_a_machine_that_is_never_on_demand_gets_flex_start():
    assert accelerators.fitted("", "a3-highgpu-1g")[0].endswith(";provisioning_model:FLEX_START")
    assert "provisioning_model" not in accelerators.fitted("", "a3-highgpu-8g")[0]


@pytest.mark.parametrize(
    ("label", "value", "message"),
    [
        ("model", "openai/whisper-large-v3-turbo", None),
        ("python-version", "3.99", "has Python 3.99"),
        ("version", "0.0.1", "has beam-whisper 0.0.1"),
    ],
)
def test_the_images_versions_are_held_against_the_launchers(launch, label, value, message):
    labels = {_image._VERSION_LABELS[name]: v for name, v in _image.launcher_versions().items()}
    assert all(f"{name}=" in (ROOT / "Dockerfile.worker").read_text() for name in labels)
    labels |= {
        "beam-whisper.model": "openai/whisper-large-v3-turbo",
        f"beam-whisper.{label}": value,
    }
    documents = {
        "/v2/worker/manifests/1": {
            "manifests": [{"digest": "d", "platform": {"architecture": "amd64"}}]
        },
        "/v2/worker/manifests/d": {"config": {"digest": "c"}},
        "/v2/worker/blobs/c": {"config": {"Labels": labels}},
    }

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(documents[self.path]).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        result = launch(sdk_container_image=f"127.0.0.1:{registry.server_port}/worker:1")
        registry.shutdown()
    assert result.status == (2 if message else 0)
    assert (message or "not submitted") in result.err
    assert "could not be inspected" not in result.err


@pytest.mark.parametrize("right_fitting", [None, "true"])
def test_a_subscription_makes_a_streaming_job(launch, jobs, right_fitting):
    streaming = {"input": "gs://calls/in", "subscription": "projects/my-project/subscriptions/s"}
    result = launch(**streaming, right_fitting=right_fitting)
    assert result.status == 0, result.err
    options, parts = jobs[0].options.get_all_options(), jobs[0].proto_pipeline.components
    assert options["streaming"] and options["enable_streaming_engine"]
    assert not [each for each in options["dataflow_service_options"] if TIME_LIMIT in each]
    assert ("enable_streaming_rightfitting" in options["experiments"]) == bool(right_fitting)
    steps = parts.transforms.values()
    assert any(step.spec.urn == common_urns.composites.PUBSUB_READ.urn for step in steps)
    [inference] = (step for step in steps if "model_identifier" in step.annotations)
    hints = parts.environments[inference.environment_id].resource_hints
    assert hints[common_urns.resource_hints.MAX_ACTIVE_BUNDLES_PER_WORKER.urn] == b"8"
    leaves = [step for step in steps if not step.subtransforms]
    [planning] = (step for step in leaves if "_PlanArrival" in step.unique_name)
    [saving] = (step for step in leaves if "WriteRecords0" in step.unique_name)
    assert planning.environment_id != inference.environment_id == saving.environment_id
    assert "for batch jobs" in launch(**streaming, machine_type="a3-highgpu-1g").err
