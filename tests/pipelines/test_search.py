import pytest

from beam_whisper import Segment
from beam_whisper._core import storage
from pipelines._commands import search
from tests.outputs import save


@pytest.fixture
def found(command, tmp_path):
    def found(*words, status=0, output=tmp_path / "out"):
        result = command(output, *words, main=search.main)
        assert result.status == status, result.err
        return result

    return found


@pytest.mark.parametrize(
    ("texts", "words", "matches"),
    [
        (["I want to CANCEL,", "my plan."], "cancel my", True),
        (["Die Straße"], "STRASSE", True),
        (["Cafe\u0301"], "CAFÉ", True),
        (["İstanbul"], "istanbul", True),
        (["I don’t"], "don't", True),
        (["a follow-up"], "follow up", True),
        (['He said "no" twice'], 'said "no"', True),
        (["我想取消", "订阅"], "取消订阅", True),
        (["I like C++ (a lot)"], "c++", True),
        (["The Library."], "libr*", True),
        (["the library's", "cards"], "LIBR* card*", True),
        (["Größenwahn"], "größ*,", True),
        (["पुस्तकालय में"], "पुस्तक* में", True),
        (["我想取消订阅"], "取消*", True),
        (["oh f*** it"], "f***", True),
        (["oh fine"], "f***", False),
        (["equilibrium"], "libr*", False),
        (["library of cards"], "libr* cards", False),
        (["concatenate"], "cat", False),
        (["my plan to cancel"], "cancel my", False),
        (["abc"], "a.c", False),
        (["hello"], "segments", False),
    ],
)
def test_what_matches(texts, words, matches, found, tmp_path):
    save(tmp_path / "out", *((n, n + 1, text) for n, text in enumerate(texts)))
    result = found(words)
    assert bool(result.out) == matches and ("No transcript has" in result.err) != matches


def test_it_prints_id_time_and_line(found, tmp_path):
    call = [Segment(5, 6, "Please cancel", 0), Segment(6, 7, "Yes?", 1), Segment(7, 8, "it.", 0)]
    save(tmp_path / "out", *call, id="b.wav")
    save(tmp_path / "out", (0, 1, "Hi."), (3725, 3726, "Cancel it\x1b[0m!"), id="a\t.wav")
    lines = ["a?.wav\t1:02:05\tCancel it?[0m!", "b.wav\t0:05\tPlease cancel it."]
    assert found("cancel", "it").out.splitlines() == lines


def test_a_damaged_record_is_named_and_the_rest_searched(found, tmp_path):
    save(tmp_path / "out", (0, 1, "hello"))
    (tmp_path / "out/transcripts/b.json").write_text('{"schema_version": 1, "text": "hello')
    result = found("hello", status=3)
    assert "a.wav" in result.out and "transcripts/b.json" in result.err
    assert "holds no transcripts" in found("hello", output=tmp_path / "typo", status=2).err


def test_the_table_stands_in_for_records_that_are_unchanged(
    found, run, recordings, stand_in, monkeypatch
):
    stand_in.script = lambda asked: "A zebra crossed the road very slowly on that morning."
    records = run("--input", recordings).folder / "transcripts"
    edited = records / "welcome.flac.json"
    edited.write_text(edited.read_text().replace("zebra", "horse"))
    read, real = [], storage.read
    monkeypatch.setattr(storage, "read", lambda path: read.append(path) or real(path))
    assert found("zebra").out.split("\t")[::3] == ["calls/voicemail.mp3"]
    assert [path for path in read if "/transcripts/" in path] == [str(edited)]
    assert found("horse").out.startswith("welcome.flac")
    (records / "calls/voicemail.mp3.json").unlink()
    assert not found("zebra").out
