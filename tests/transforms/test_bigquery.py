import shutil

import pytest

from tests.bigquery_mock import BigQueryMock
from tests.helpers import SAMPLES


@pytest.fixture
def bigquery(monkeypatch):
    with BigQueryMock() as mock:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", mock.url)
        yield mock


@pytest.fixture
def append(run, recordings, bigquery):
    flags = ("--input", recordings, "--bigquery_table", "my-project:calls.transcripts")
    return lambda *more, **options: run(*flags, *more, **options)


def ids(bigquery):
    return sorted(row["id"] for row in bigquery.rows)


def test_each_record_is_appended_once(append, bigquery, recordings):
    result = append("--timestamps", "word")
    assert bigquery.table["timePartitioning"]["field"] == "transcribed_at"
    assert bigquery.table["clustering"] == {"fields": ["id"]}
    assert result.record("welcome.flac") | {"metadata": "{}"} in bigquery.rows
    shutil.rmtree(result.folder / ".state")
    append()
    assert ids(bigquery) == ["calls/voicemail.mp3", "welcome.flac"]
    shutil.copy(SAMPLES / "voicemail.mp3", recordings / "welcome.flac")
    append()
    assert ids(bigquery) == ["calls/voicemail.mp3", "welcome.flac", "welcome.flac"]


def test_a_crash_on_either_side_of_the_insert_leaves_one_row(append, run, bigquery, recordings):
    run("--input", recordings)  # records without rows
    bigquery.fails_after_insert = True
    append(status=1)
    bigquery.fails_after_insert = False
    assert append().counts == (0, 2, 0)
    assert ids(bigquery) == ["calls/voicemail.mp3", "welcome.flac"]


def test_a_refused_row_is_reported_and_tried_again(append, bigquery):
    bigquery.refused_ids = {"welcome.flac"}
    assert append(status=3).failures["welcome.flac"]["reason"] == "bigquery_refused"
    bigquery.refused_ids = set()
    append()
    assert ids(bigquery) == ["calls/voicemail.mp3", "welcome.flac"]
