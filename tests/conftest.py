import inspect
import ipaddress
import logging
import os
import shutil
import socket
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from apache_beam.transforms import core
from hypothesis import HealthCheck, settings

from beam_whisper import VLLMWhisperModelHandler
from beam_whisper._server import standing
from beam_whisper._transcriber import worker
from benchmarks import corpus, emulator, servers
from benchmarks.stand_in import StandIn
from pipelines import transcribe
from tests import notifications
from tests.bigquery_mock import BigQueryMock
from tests.helpers import SAMPLES, TINY, Result
from tests.installed.user import WARM, User

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.update(
    NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_TELEMETRY="1"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # One process runs the tests that need a real server, so that they share it.
    for item in items:
        if item.get_closest_marker("vllm"):
            item.add_marker(pytest.mark.xdist_group("vllm"))


@pytest.fixture(autouse=True, scope="session")
def quick_graphs():
    """Beam reads the signatures of all a DoFn's methods six times, which is half of a small run."""
    read, known = core.get_signature, {}

    def remembered(function):
        if not inspect.ismethod(function):
            return read(function)
        if function.__func__ not in known:
            known[function.__func__] = read(function)
        return known[function.__func__]

    with mock.patch.object(core, "get_signature", remembered):
        yield


@pytest.fixture(autouse=True)
def no_google(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        name = str(host)
        is_metadata = name[:1].isdigit() and ipaddress.ip_address(name).is_link_local
        if is_metadata or any(
            part in name for part in ("google", "gcr.io", "pkg.dev", "amazonaws")
        ):
            pytest.fail(f"A test tried to reach {name}.")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def data():
    if not corpus.DATA.is_dir():
        pytest.skip(f"There is no test audio: set {corpus.DATA_VARIABLE}.")
    return corpus.DATA


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def bigquery(monkeypatch):
    with BigQueryMock() as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        yield server


@pytest.fixture(scope="session")
def pubsub_emulator():
    with notifications.emulator() as address:
        yield address


@pytest.fixture
def bucket_with_notifications(pubsub_emulator, monkeypatch):
    """gs://b, and a subscription of its own."""
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", pubsub_emulator)
    with emulator.cloud_storage(), notifications.Bucket() as bucket:
        yield bucket


@pytest.fixture
def recordings(tmp_path):
    folder = tmp_path / "in"
    (folder / "calls").mkdir(parents=True)
    shutil.copy(SAMPLES / "welcome.flac", folder)
    shutil.copy(SAMPLES / "voicemail.mp3", folder / "calls")
    return folder


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and gives its status and what it printed."""
    root = logging.getLogger()
    before = root.level, list(root.handlers)

    def run(*words, main=transcribe.main):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Result(status, *capsys.readouterr())

    yield run
    root.level, root.handlers = before


@pytest.fixture
def run(command, stand_in, tmp_path):
    """`transcribe` against the stand-in, into tmp_path/out."""

    def run(*words, output=tmp_path / "out", status=0):
        common = ("--output", output, "--server_url", stand_in.url, "--direct_num_workers", 2)
        result = command(*common, *words)
        assert result.status == status, result.err
        return result._replace(folder=output)

    return run


@pytest.fixture(scope="session")
def warm_server(tmp_path_factory):
    """The TMPDIR in which `beam-whisper serve` has whisper-tiny. Other runs do not find it."""
    home = tmp_path_factory.mktemp("serve")
    with (
        tempfile.TemporaryDirectory() as temp,
        User(home, temp).serve(f"beam-whisper serve {WARM}"),
    ):
        yield temp


@pytest.fixture(scope="session")
def tiny(warm_server):
    """A handler that uses that server."""
    usual = standing._folder

    def folder(model):
        return Path(warm_server, usual(model).name) if model == TINY else usual(model)

    handler = VLLMWhisperModelHandler(TINY)
    with mock.patch.object(standing, "_folder", folder), worker.closing(handler._server):
        yield handler


@pytest.fixture(scope="session")
def hear(tiny):
    def hear(*elements, **arguments):
        predictions = tiny.run_inference(elements, tiny.load_model(), arguments)
        return [prediction.inference for prediction in predictions]

    return hear


@pytest.fixture(scope="session")
def stock_server():
    """Real vLLM, to be used from outside through its stock route."""
    with servers.running(TINY, stock=True) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def chapters(data, tmp_path_factory):
    return corpus.chapters(tmp_path_factory.mktemp("chapters"))
