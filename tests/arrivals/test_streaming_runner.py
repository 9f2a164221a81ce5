"""The graph that Dataflow gets, on Beam's own streaming runner."""

import json
import shutil
import time

import apache_beam as beam
import pytest
from apache_beam.io.fileio import MatchFiles
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream

from beam_whisper import Transcribe, VLLMWhisperModelHandler
from beam_whisper._core import storage, streams
from beam_whisper._transcriber.transcriber import Transcriber
from beam_whisper.io import SkipFinished, WatchRecordings, WriteTranscripts
from benchmarks import emulator
from tests.helpers import SAMPLES, Result, write_clips

LATER = int(time.time()) + 10**6  # Beam sets its timers by the wall clock


@pytest.fixture
def handler(stand_in):
    return VLLMWhisperModelHandler(stand_in.model, server_url=stand_in.url)


def streaming():
    return beam.Pipeline("BundleBasedDirectRunner", PipelineOptions(["--streaming"]))


def transcribe(recordings, handler, output, *more, **arguments):
    pending = recordings | SkipFinished(output, handler)
    results = pending.recordings | Transcribe(handler)
    parts = (results.transcripts, results.failures, pending.skipped, *more)
    return parts | WriteTranscripts(output, **arguments)


def test_any_unbounded_input_shares_an_output_with_batch_runs(handler, run, tmp_path, bigquery):
    folder, output = write_clips(tmp_path / "in", 2), tmp_path / "out"
    run("--input", folder, "--bigquery_table", "p:d.t")
    write_clips(folder, 4)
    (folder / "bad.wav").write_text("no audio")
    arrivals = Stream()
    for number in (0, 2, 2, 3):
        arrivals.add_elements([str(folder / f"00{number}.wav"), str(folder / "bad.wav")])
    arrivals.advance_processing_time(LATER).advance_watermark_to_infinity()
    with streaming() as pipeline:
        transcribe(pipeline | arrivals, handler, output)
    result = Result(0, "", "", output)
    assert result.counts == (2, 2, 1) and len(result.ids) == len(bigquery.rows) == 4
    assert {"000.wav", "001.wav"} < set(result.ids) and len(bigquery.jobs) <= 3
    assert run("--input", folder / "00[0-3].wav").counts == (0, 4, 0)


def test_notifications_and_a_recording_that_raises(handler, monkeypatch):
    usual = Transcriber.transcribe

    def raising(self, items, settings):
        if any(work.id == "in/poison.flac" for work in items):
            raise ZeroDivisionError("a bug")
        return usual(self, items, settings)

    names = ("in/a.flac", "in/poison.flac", "in/a.flac", "in/gone.flac", "out/summary.json")
    messages = [PubsubMessage(b"", {"bucketId": "b", "objectId": name}) for name in names]
    arrivals = Stream().add_elements([*messages, PubsubMessage(b"?", {})])
    arrivals.advance_processing_time(LATER).advance_watermark_to_infinity()
    monkeypatch.setattr(beam.io, "ReadFromPubSub", lambda **_: arrivals)
    monkeypatch.setattr(Transcriber, "transcribe", raising)
    monkeypatch.setattr(streams, "_TRIES", 1)
    with emulator.cloud_storage():
        for name in names[:2]:
            storage.write(f"gs://b/{name}", (SAMPLES / "welcome.flac").read_bytes())
        with streaming() as pipeline:
            found = pipeline | WatchRecordings(subscription="projects/p/subscriptions/s")
            transcribe(found.recordings, handler, "gs://b/out", found.failures)
        summary = json.loads(storage.read("gs://b/out/summary.json"))
        [table] = storage.walk("gs://b/out/tables/")
        assert [json.loads(line)["id"] for line in storage.lines(table.path)] == ["in/a.flac"]
    assert summary["failures_by_reason"] == {"bad_message": 1, "unexpected_error": 1}


def test_file_metadata_is_a_recording(handler, tmp_path):
    shutil.copy(SAMPLES / "welcome.flac", tmp_path)
    with beam.Pipeline("FnApiRunner") as pipeline:
        transcribe(pipeline | MatchFiles(str(tmp_path / "*.flac")), handler, tmp_path / "out")
    [row] = Result(0, "", "", tmp_path / "out").rows
    assert row["source"] == str(tmp_path / "welcome.flac") and row["text"]
