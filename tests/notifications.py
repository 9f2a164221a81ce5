"""Google's Pub/Sub emulator on loopback, and the messages that a bucket would send it."""

import contextlib
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from google.cloud import pubsub_v1

from beam_whisper._core import storage
from tests.helpers import wait_for


@contextlib.contextmanager
def emulator():
    """Gives its address."""
    sdk = Path(shutil.which("gcloud") or "/nowhere/bin/gcloud").resolve().parents[1]
    jars = list(sdk.glob("platform/pubsub-emulator/lib/*.jar"))
    if not (jars and shutil.which("java")):
        pytest.fail("Install Java, gcloud, and `gcloud components install pubsub-emulator`.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    java = ["setpriv", "--pdeathsig=KILL", "java", "-XX:TieredStopAtLevel=1", "-jar", jars[0]]
    flags = [f"--host={address[0]}", f"--port={address[1]}"]
    with subprocess.Popen([*java, *flags], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_up)
            yield f"{address[0]}:{address[1]}"
        finally:
            process.kill()


class Bucket(contextlib.AbstractContextManager):
    """The emulator of Cloud Storage sends no notifications, so a test does."""

    def __init__(self):
        self._publisher = pubsub_v1.PublisherClient()
        self._subscriber = pubsub_v1.SubscriberClient()
        self._topic = f"projects/my-project/topics/t{uuid.uuid4().hex}"
        self._publisher.create_topic(name=self._topic)
        self.subscription = self.subscribe(f"s{uuid.uuid4().hex}")

    def __exit__(self, *_):
        self._subscriber.close()

    def subscribe(self, name):
        path = f"projects/my-project/subscriptions/{name}"
        self._subscriber.create_subscription(name=path, topic=self._topic)
        return path

    def upload(self, path, file):
        storage.write(path, file.read_bytes())
        self.notify(path)

    def notify(self, path, event="OBJECT_FINALIZE"):
        bucket, _, name = path.removeprefix("gs://").partition("/")
        self.publish(eventType=event, bucketId=bucket, objectId=name, objectGeneration="1")

    def publish(self, data=b"", **attributes):
        self._publisher.publish(self._topic, data, **attributes).result(30)
