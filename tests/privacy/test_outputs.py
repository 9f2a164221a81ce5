"""`--redact` and `--replacements` on whole output folders."""

import json
import os
import shutil
import tarfile

from beam_whisper._store.output import Output
from pipelines._commands import _dispatch
from tests.helpers import SAMPLES, write_clips
from tests.privacy.traces import TABLE, traces

SAID = "I am Priya Okafor, my card is 4532 1188 0921 7765. It cost $25. Mail jo.roe@example.com."
SECRETS = ("4532 1188", "0921 7765", "jo.roe", "Okafor")


def test_a_finished_output_is_redacted_whole_and_stays_so(run, stand_in, bigquery, tmp_path):
    stand_in.script = lambda asked: SAID
    for day, count in (("2026-03-01", 1), ("2026-03-02", 2), ("2026-03-03", 1)):
        write_clips(tmp_path / "in" / day, count)

    def night(day, *flags):
        return run("--input", tmp_path / "in/{date:%Y-%m-%d}", "--date", day, *flags)

    prompt = ("--prompt", "Priya Okafor")
    formats = ("--formats", "txt,jsonl,parquet,segments")
    out = night("2026-03-02", "--days", 2, *formats, *prompt, *TABLE).folder
    (out / "replaced/0").mkdir(parents=True)
    (out / "replaced/0/a.txt").write_text(SAID)
    (tmp_path / "in/2026-03-02/001.wav").unlink()
    stand_in.asked.clear()

    result = night("2026-03-02", "--redact", "all", *prompt)
    clean = "I am [NAME], my card is [NUMBER]. It cost $25. Mail [EMAIL]."
    assert not stand_in.asked
    assert [row["text"] for row in (*result.rows, *bigquery.rows)] == [clean] * 6
    assert not traces(out, *SECRETS)
    assert not any(secret in json.dumps(bigquery.rows) + result.err for secret in SECRETS)
    record = result.record("2026-03-01/000.wav")
    assert sorted(each["kind"] for each in record["redactions"]) == ["email", "name", "number"]

    assert night("2026-03-02", *prompt).counts == (0, 1, 0)
    shutil.rmtree(out / ".state")
    result = night("2026-03-03", "--redact", "emails")
    assert result.text("2026-03-03/000.wav.txt") == f"{clean}\n"
    assert "give --prompt again" in result.err
    assert not traces(out, *SECRETS)


def test_new_recordings_are_redacted_before_anything_is_written(
    run, stand_in, recordings, monkeypatch
):
    written, write = [], Output.write
    monkeypatch.setattr(Output, "write", lambda *a: written.append(str(a[2])) or write(*a))
    stand_in.script = lambda asked: SAID
    run("--input", recordings, "--redact", "numbers", "--prompt", "Acme")
    shutil.copy(SAMPLES / "lighthouse.ogg", recordings / "welcome.flac")
    result = run("--input", recordings, "--redact", "", "--prompt", "Acme")
    assert result.counts == (1, 1, 0)
    assert stand_in.asked[-1].form["prompt"] == "Acme"
    assert "[NUMBER]" in result.text("welcome.flac.txt")
    assert not any("4532 1188" in content for content in written)


def test_replacements_reach_finished_and_new_records(run, stand_in, tmp_path):
    stand_in.script = lambda asked: "We met Shivon at the Beam summit in the old town hall."
    folder, table = write_clips(tmp_path / "in", 2), tmp_path / "names.csv"
    run("--input", folder)
    (folder / "001.wav").unlink()
    table.write_text("from,to\nShivon,Siobhán\n")
    stand_in.asked.clear()
    result = run("--input", folder, "--replacements", table)
    assert not stand_in.asked
    assert not traces(result.folder, "Shivon")

    table.write_text("from,to\nShivon,Siobhán\nBeam,Apache Beam\n")
    shutil.copy(SAMPLES / "welcome.flac", folder)
    texts = [row["text"] for row in run("--input", folder).rows]
    assert texts == ["We met Siobhán at the Apache Beam summit in the old town hall."] * 3
    assert run("--input", folder).counts == (0, 2, 0)

    table.unlink()
    assert "this output's replacements" in run("--input", folder, status=2).err
    assert run("--input", folder, "--replacements", "").rows[0]["text"] == texts[0]


def test_redaction_reaches_our_other_files_and_names_those_of_others(
    run, command, stand_in, tmp_path
):
    stand_in.script = lambda asked: SAID
    folder, to = write_clips(tmp_path / "in", 3), tmp_path / "to"
    (folder / "list.csv").write_text("path,id\n000.wav,a\n001.wav,b\n002.wav,c\n")
    out = run("--manifest", folder / "list.csv", "--formats", "txt,srt,vtt,tsv,jsonl").folder
    for kind in ("srt", "nemo"):
        command("export", out, "--format", kind, "--to", to, main=_dispatch)
    (to / "c.srt").write_text(SAID)
    shutil.copy(out / "transcripts/a.json", out / "transcripts/a.json~")
    (out / "transcripts/b.json").unlink()
    (out / "transcripts/notes.txt").write_text("Nothing to hide.")
    failure = {
        "id": "x",
        "reason": "bad_manifest_row",
        "message": "",
        "metadata": {"prompt": "Okafor"},
    }
    next(out.glob("runs/*/failures.jsonl")).write_text(json.dumps(failure) + "\n")
    shutil.rmtree(folder)
    stand_in.asked.clear()

    flags = ("--input", folder, "--redact", "numbers,emails")
    for _ in range(2):
        result = run(*flags, status=3)
        assert result.summary["not_redacted"] == [
            str(out / "transcripts/a.json~"),
            str(to / "c.srt"),
        ]
        assert "a.json~" in result.err and not stand_in.asked
    assert traces(out, *SECRETS[:3], '"prompt": "Okafor') == ["transcripts/a.json~"]
    assert traces(to, *SECRETS[:3]) == ["c.srt"]
    assert "[NUMBER]" in (to / "a.srt").read_text() and "$25" in result.text("b.txt")
    assert all("[NUMBER]" in result.text(f"b.{kind}") for kind in ("srt", "vtt", "tsv"))
    for path in result.summary["not_redacted"]:
        os.unlink(path)
    run("--redact", "numbers")
    assert "does not exist" in run(*flags, status=2).err


def test_a_redone_record_leaves_no_older_words_in_a_dropped_format(run, stand_in, tmp_path):
    stand_in.script = lambda asked: SAID
    out = run("--input", write_clips(tmp_path / "in", 1), "--formats", "vtt").folder
    (out / "transcripts/000.wav.json").unlink()
    result = run("--input", tmp_path / "in", "--formats", "txt", "--redact", "numbers")
    assert "[NUMBER]" in result.text("000.wav.vtt") and not traces(out, "4532")


def test_a_manifest_whose_audio_is_gone_is_redacted(run, stand_in, tmp_path):
    stand_in.script = lambda asked: SAID
    (manifest := tmp_path / "list.csv").write_text("path\nin/000.wav\nin/001.wav\n")
    folder = write_clips(tmp_path / "in", 2)
    run("--manifest", manifest)
    shutil.rmtree(folder)
    assert not traces(run("--manifest", manifest, "--redact", "numbers").folder, "4532 1188")


def test_all_given_again_adds_the_kinds_that_it_has_gained(run, stand_in, tmp_path):
    """Release 0.2 stored `all` as its three kinds."""
    stand_in.script = lambda asked: "My PIN is 4821. I was born on May 4, 1980, as it says here."
    folder = write_clips(tmp_path / "in", 1)
    before = run("--input", folder, "--redact", "numbers,emails,names").record("000.wav")
    stand_in.asked.clear()
    assert "May 4, 1980" in before["text"]
    assert run("--input", folder).record("000.wav") == before
    result = run("--input", folder, "--redact", "all")
    assert result.record("000.wav")["text"] == (
        "My PIN is [NUMBER]. I was born on [BIRTHDATE], as it says here."
    )
    assert not stand_in.asked and not traces(result.folder, "May 4")


def test_a_shards_own_transcript_is_left_out_of_a_redacted_output(run, stand_in, tmp_path):
    (tmp_path / "said.txt").write_text(SAID)
    for name in "abc":
        with tarfile.open(tmp_path / f"{name}.tar", "w") as shard:
            shard.add(write_clips(tmp_path / name, 1) / "000.wav", "0.wav")
            shard.add(tmp_path / "said.txt", "0.txt")

    def shards(names, *flags):
        return run(*(word for n in names for word in ("--input", tmp_path / f"{n}.tar")), *flags)

    assert traces(shards("ab").folder, "Okafor")
    assert not traces(shards("bc", "--redact", "numbers").folder, "Okafor")
    again = shards("abc")
    assert again.counts == (0, 3, 0) and not traces(again.folder, "Okafor")
