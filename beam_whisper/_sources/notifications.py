"""A bucket's Pub/Sub notifications.

They come at least once and in no order, so one only says where to look. What counts is the object
that is there by then.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from beam_whisper._core import ids
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.storage import Entry
from beam_whisper._sources import watching
from beam_whisper._sources.arrivals import Arrival, Queue, Watched, watched
from beam_whisper._sources.inputs import Inputs
from beam_whisper._sources.place import Ignored
from beam_whisper.transcript import Failure

SUBSCRIPTION = r"projects/[^/]+/subscriptions/[^/]+"
_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]*")
_MAX_HELD, _MAX_HELD_SECONDS = 256, 24 * 3600


def check(subscription: str, inputs: Inputs) -> None:
    if not re.fullmatch(SUBSCRIPTION, subscription):
        raise UsageError("--subscription must be projects/PROJECT/subscriptions/NAME.")
    for path in inputs.paths:
        if not path.startswith("gs://"):
            raise UsageError(f"--subscription is for gs:// inputs. For {path}, use --watch.")


def read(attributes: Mapping[str, str], data: bytes, inputs: Inputs) -> Arrival | None:
    """None for a message that does not concern the inputs."""
    if attributes.get("eventType", "OBJECT_FINALIZE") != "OBJECT_FINALIZE":
        return None
    bucket, name = attributes.get("bucketId", ""), attributes.get("objectId")
    if not (name and _BUCKET.fullmatch(bucket)):
        digest = ids.short_hash(json.dumps(dict(attributes), sort_keys=True).encode() + data)
        message = "It is no notification from Cloud Storage: it names no bucketId and objectId."
        return Arrival(Failure(f"message-{digest}", None, "bad_message", message))
    path = f"gs://{bucket}/{name}"
    scope = scope_of(path, inputs)
    if scope.takes(path):
        return Arrival(path)
    is_inside = any(each.covers(path) for each in scope.selections) and not path.endswith("/")
    return Arrival(Ignored()) if is_inside else None


def scope_of(subject: Any, inputs: Inputs) -> Watched:
    """With no input, the whole of an object's bucket is one."""
    if inputs.paths or not isinstance(subject, str):
        return watched(inputs)
    return watched(replace(inputs, paths=("/".join(subject.split("/")[:3]),)))


class Subscription:
    """Pulls for a run on this machine. A message is acknowledged once its record is saved."""

    def __init__(self, name: str, inputs: Inputs, queue: Queue) -> None:
        from google.cloud import pubsub_v1  # slow to import

        self._name = name
        self._inputs = inputs
        self._queue = queue
        limits = pubsub_v1.types.FlowControl(
            max_messages=_MAX_HELD, max_lease_duration=_MAX_HELD_SECONDS
        )
        self._pull = pubsub_v1.SubscriberClient().subscribe(name, self._receive, limits)
        for work in (self._list, self._await_error):
            watching.in_thread(work, queue)

    def close(self) -> None:
        self._pull.cancel()

    def _receive(self, message: Any) -> None:
        if arrival := read(message.attributes, message.data, self._inputs):
            self._queue.put(arrival._replace(acknowledge=message.ack))
        else:
            message.ack()

    def _list(self) -> None:
        for item in watching.listing(watched(self._inputs), self._queue):
            subject = item.path if isinstance(item, Entry) else item
            self._queue.put(Arrival(subject), is_backlog=True)

    def _await_error(self) -> None:
        try:
            self._pull.result()
        except Exception as error:  # the client itself gets over whatever may pass
            raise JobError(f"{self._name} cannot be read: {error}") from error
