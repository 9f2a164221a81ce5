"""The manual's programs, each as a script."""

import re

import pyarrow.parquet
import pytest

from tests import manual
from tests.helpers import VOICEMAIL, WELCOME, errors

pytestmark = pytest.mark.vllm


def run_script(user, code):
    user.write("example.py", code)
    return user.run("python example.py")


def test_with_no_pipeline(user):
    out = run_script(user, manual.block("python", "beam_whisper.transcribe(")).out
    *_, text, reason = out.splitlines()
    assert errors(WELCOME, text) <= 1 and reason == "not_found"
    assert re.search(r"^00:00:0\d,\d+ --> 00:00:0\d,\d+$", out, re.MULTILINE)


def test_the_transform(user):
    out = run_script(user, manual.block("python", "WriteToParquet")).out
    [row] = pyarrow.parquet.read_table(list(user.home.glob("transcripts*.parquet"))).to_pylist()
    assert errors(WELCOME, row["text"]) <= 1 and row["segments"][0]["words"]
    assert sorted(out.splitlines()) == [row["text"], "not_found"]


def test_a_step_of_ones_own(user):
    result = run_script(user, manual.block("python", "count_words"))
    assert result.counts == (2, 0, 0)
    record = result.record("calls/voicemail.mp3")
    assert errors(VOICEMAIL, record["text"]) <= 1
    assert record["metadata"] == {"words": len(record["text"].split())}
    assert f"{record['metadata']['words']} {record['text']}" in result.out.splitlines()


def test_the_handler_alone(user):
    out = run_script(user, manual.block("python", "KeyedModelHandler(")).out
    texts = dict(line.split(" ", 1) for line in out.splitlines())
    assert errors(WELCOME, texts["bytes"]) <= 1 and texts["bad"] == "not_audio"
    assert "library" in texts["span"].lower() and "Friday" not in texts["span"]
