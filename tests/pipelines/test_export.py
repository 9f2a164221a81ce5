import os
import shutil
import subprocess

import pytest
import srt

from beam_whisper._store.exports import Exports
from beam_whisper._store.output import Output
from pipelines._commands import erase
from pipelines._commands.export import command as export_command
from pipelines._commands.export import subtitles
from tests.helpers import SAMPLES, VOICEMAIL
from tests.outputs import save
from tests.shards import write_tar
from tests.videos import write_video

BESIDE = ("--format", "srt", "--beside_source")


@pytest.fixture
def export(command, tmp_path):
    def export(*words, status=0):
        result = command(tmp_path / "out", *words, main=export_command.main)
        assert result.status == status, result.err
        return result

    return export


@pytest.fixture
def said(tmp_path):
    """Saves a record of a file in tmp_path."""

    def said(name, *segments, **fields):
        if not (tmp_path / name).exists():
            shutil.copy(SAMPLES / "voicemail.mp3", tmp_path / name)
        save(tmp_path / "out", *segments, **{"id": name, "source": str(tmp_path / name)} | fields)

    return said


def test_only_its_own_unedited_subtitles_are_replaced(export, said, tmp_path):
    (tmp_path / "theirs.en.srt").write_text("by hand")
    for text in ("First.", "Second."):
        for name in ("talk.v2.mp4", "theirs.mp4", "edited.mp4"):
            said(name, (0, 2, text))
        result = export(*BESIDE, status=3)
        assert text in (tmp_path / "talk.v2.en.srt").read_text()
        if text == "First.":
            (tmp_path / "edited.en.srt").write_text("corrected")
    assert (tmp_path / "theirs.en.srt").read_text() == "by hand"
    assert (tmp_path / "edited.en.srt").read_text() == "corrected"
    assert "theirs.en.srt" in result.err and "edited.en.srt" in result.err


def test_subtitles_are_named_by_their_language_and_timed_by_the_file(export, said, tmp_path):
    said("de.mp4", (0, 2, "Hello."), language="de", settings={"task": "translate"})
    said("quiet.mp4", language=None)
    said("long.mp4", (1, 2, "Später."), language="de", id="b", settings={"span_offset": 60})
    said("long.mp4", (1, 2, "Früh."), language="de", id="c", settings={"span_duration": 9})
    export(*BESIDE)
    assert sorted(path.name for path in tmp_path.glob("*.srt")) == ["de.en.srt", "long.de.srt"]
    cues = srt.parse((tmp_path / "long.de.srt").read_text())
    assert [(cue.start.seconds, cue.content) for cue in cues] == [(1, "Früh."), (61, "Später.")]


def test_two_videos_do_not_share_a_subtitle(export, said, tmp_path):
    said("talk.mkv", (0, 2, "One."))
    said("talk.mp4", (0, 2, "Two."))
    assert "not for talk.mp4" in export(*BESIDE, status=3).err
    export("--format", "vtt", "--to", tmp_path / "all")
    assert "Two." in (tmp_path / "all/talk.mp4.vtt").read_text()


def test_subtitles_follow_a_folder_that_was_moved(export, run, recordings, tmp_path):
    run("--input", recordings)
    run("--input", moved := recordings.rename(tmp_path / "moved"))
    assert "rough times" in export(*BESIDE).err
    assert (moved / "calls/voicemail.en.srt").exists()


def test_subtitles_take_limits_of_their_own_and_keep_them_when_made_again(export, said, tmp_path):
    said("talk.mp4", (0, 9, VOICEMAIL))
    export(*BESIDE, "--max_line_width", 20, "--max_line_count", 1, "--max_cue_secs", 1.5)
    text = (tmp_path / "talk.en.srt").read_text()
    cues = list(srt.parse(text))
    assert " ".join(cue.content for cue in cues) == VOICEMAIL
    assert max(len(cue.content) for cue in cues) <= 20
    assert max((cue.end - cue.start).total_seconds() for cue in cues) <= 1.5
    Exports(Output(str(tmp_path / "out"))).redact(lambda content, kind: content)
    assert (tmp_path / "talk.en.srt").read_text() == text


def test_a_member_has_no_place_beside_it(export, run, tmp_path):
    flac = (SAMPLES / "welcome.flac").read_bytes()
    run("--input", write_tar(tmp_path / "s.tar", [("a.flac", flac)]))
    assert "inside an archive" in export(*BESIDE, status=3).err


def test_names_that_are_not_utf_8_are_found_again(export, run, tmp_path):
    (folder := tmp_path / "in" / os.fsdecode(b"\xe9t\xe9")).mkdir(parents=True)
    flac = (SAMPLES / "welcome.flac").read_bytes()
    (folder / os.fsdecode(b"caf\xe9.flac")).write_bytes(flac)
    shard = write_tar(
        folder / os.fsdecode(b"\xfc.tar"), [(os.fsdecode(b"\xe0.flac"), flac + b"\0")]
    )
    run("--input", folder.parent, "--input_root", folder.parent)
    export(*BESIDE)
    assert (folder / os.fsdecode(b"caf\xe9.en.srt")).exists()
    result = run("--input", shard, "--input_root", folder.parent)
    assert result.ids == [r"\xe9t\xe9/\xfc.tar/\xe0.flac", r"\xe9t\xe9/caf\xe9.flac"]
    for kind in ("audio", "lhotse"):
        export("--format", kind, "--to", tmp_path / kind)
        assert len(list(tmp_path.glob(f"{kind}/**/*.flac"))) == 2


@pytest.mark.parametrize(
    "words",
    [
        "--format srt",
        "--format nemo --beside_source",
        "--format srt --to x --beside_source",
        "--format nemo --to x --min_logprob 0.5",
        "--format lhotse --to cuts.json",
        "--format srt --to x --min_logprob -1",
        "--format txt --to {out}/transcripts",
    ],
)
def test_wrong_usage(words, export, said, tmp_path):
    said("a.mp3", (0, 2, "Hello."))
    export(*words.format(out=tmp_path / "out").split(), status=2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mpv"), reason="There is no mpv on PATH.")
@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_mpv_finds_and_shows_the_subtitles(kind, export, said, tmp_path):
    video = write_video(tmp_path / "my talk.webm")
    said(video.name, (0, 5, "Guten Tag."), language="de")
    export("--format", kind, "--beside_source")
    shown = "--term-status-msg=shown: ${current-tracks/sub/lang} ${sub-text}"
    flags = ["--no-config", "--vo=null", "--ao=null", "--length=2", shown]
    played = subprocess.run(["mpv", *flags, video], capture_output=True, text=True, check=True)
    assert "shown: de Guten Tag." in played.stdout + played.stderr


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen once the next export's files are written, and before it ends."""

    def meanwhile(act):
        write = subtitles.write

        def write_and_act(*arguments):
            monkeypatch.setattr(subtitles, "write", write)
            write(*arguments)
            act()

        monkeypatch.setattr(subtitles, "write", write_and_act)

    return meanwhile


def test_an_erase_reaches_exports_that_ran_beside_it_or_each_other(
    export, said, meanwhile, command, tmp_path
):
    def erasing(name):
        assert command(tmp_path / "out", "--id", name, "--yes", main=erase.main).status == 0

    def exported():
        return sorted(path.name for path in (tmp_path / "to").iterdir())

    for name in ("a.mp3", "b.mp3", "c.mp3"):
        said(name, (0, 1, "Hello."))
    meanwhile(lambda: export("--format", "srt", "--to", tmp_path / "to"))
    export("--format", "txt", "--to", tmp_path / "to")
    erasing("a.mp3")
    assert exported() == ["b.mp3.srt", "b.mp3.txt", "c.mp3.srt", "c.mp3.txt"]
    meanwhile(lambda: erasing("b.mp3"))
    export("--format", "vtt", "--to", tmp_path / "to")
    assert exported() == ["c.mp3.srt", "c.mp3.txt", "c.mp3.vtt"]


@pytest.mark.slow
def test_a_redaction_reaches_an_export_that_ran_beside_it(export, said, meanwhile, run, tmp_path):
    said("a.mp3", (0, 5, "The number on my card is 4929 1234 5678 9012."))
    meanwhile(lambda: run("--redact", "numbers"))
    export("--format", "txt", "--to", tmp_path / "to")
    assert "[NUMBER]" in (tmp_path / "to/a.mp3.txt").read_text()
