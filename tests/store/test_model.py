"""Plays random runs, flags, edits, deletions and kills, and holds the output against a model."""

import collections
import io
import itertools
import json
import os
import random
import re
import shutil
import threading

import pyarrow.parquet
import pytest
import soundfile

from beam_whisper._core import storage
from pipelines._commands import _dispatch
from tests.helpers import RATE, Result, speech, wait_for
from tests.privacy.traces import TABLE, traces
from tests.shards import write_parquet

DAYS = ("2026-03-01", "2026-03-02", "2026-03-03")
PEOPLES_FILES = ("tables/transcripts-reviewed.xlsx", "tables/transcripts-2.jsonl", "runs/a.txt")
QUICK = [("manifest", 2)]
CARD = "4532 1188 0921 7765"


def transcribe(command, words, out, lives=None):
    """After `lives` changes nothing is written or deleted, as if the process were gone."""
    count = itertools.count()

    def mortal(function):
        def call(path, *rest, **more):
            if str(path).startswith(str(out)) and next(count) >= lives:
                raise OSError("killed")
            return function(path, *rest, **more)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink") if lives is not None else ():
            patch.setattr(os, name, mortal(getattr(os, name)))
        result = command(*words, "--direct_num_workers", 1)
        wait_for(lambda: "pipeline" not in [thread.name for thread in threading.enumerate()])
    return result


class Archive:
    """An input folder and its output, and what a user may expect of them."""

    def __init__(self, folder, seed, command, stand_in):
        self.random, self.serial = random.Random(seed), itertools.count()
        self.folder, self.out = folder, folder / "out"
        self.command, self.url = command, stand_in.url
        # No two answers are alike, so that whatever is transcribed again shows.
        stand_in.script = lambda asked: f"Take {next(self.serial)} of the call that came at noon."
        self.recordings, self.peoples_files = [], []
        self.due = set()  # whose audio changed
        self.torn, self.versions = set(), []  # a torn record's last good row may stay
        self.touched = set()  # by hand, so a night need not notice it on other days
        for day in 2 * DAYS:
            self.add_recording(day)

    def records(self):
        """The sound ones by their source, with their files."""
        found = {}
        for path in self.out.glob("transcripts/**/*.json"):
            if path.read_text().endswith("}\n"):
                record = json.loads(path.read_text())
                assert record["source"] not in found, "A recording has two records."
                found[record["source"]] = record, path
                self.versions.append(record)
        return found

    def add_recording(self, day=None):
        path = self.folder / "in" / (day or self.random.choice(DAYS)) / f"{next(self.serial)}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.recordings.append(str(path))
        self.change_audio(str(path))

    def change_audio(self, path=None):
        path = path or self.random.choice(self.recordings)
        soundfile.write(path, speech()[next(self.serial) :], RATE)
        self.due.add(path)

    def edit_record(self):
        for source, (record, path) in self.random.sample(sorted(self.records().items()), 1):
            self.touched.add(source)
            how = self.random.choice(["correct", "correct", "doubt", "tear", "delete"])
            if how == "delete":
                path.unlink()
            elif how == "tear":
                path.write_text(path.read_text()[:40])
                self.torn.add(source)
            elif how == "doubt":
                path.write_text(json.dumps(record | {"avg_logprob": -2.0}) + "\n")
            else:
                path.write_text(path.read_text().replace("Take", "Take, as corrected,"))

    def add_own_file(self):
        path = self.out / self.random.choice([*PEOPLES_FILES, "transcripts/notes.txt"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        self.peoples_files.append(path)

    def lose_state(self):
        shutil.rmtree(self.out / ".state", ignore_errors=True)

    def choose_input(self):
        """Its flags, its recordings, and whether it is a night's."""
        one, day = self.random.choice(self.recordings), self.random.choice(DAYS)
        of_day = [path for path in self.recordings if day in path]
        (self.folder / f"{day}.txt").write_text("\n".join(of_day))
        night = (("--input", self.folder / "in/{date}", "--date", day), of_day, True)
        return self.random.choice(
            [
                (("--input", self.folder / "in"), self.recordings, False),
                (("--input", self.folder / "in" / day), of_day, False),
                (("--input", one), [one], False),
                (("--manifest", self.folder / "{date}.txt", "--date", day), of_day, True),
                *3 * [night],
            ]
        )

    def run(self, is_killed=False):
        words, sources, is_night = self.choose_input()
        language = self.random.choice(["de", "fr"])
        redo = self.random.choice([(), (), (), ("--overwrite",), ("--redo_below", -1)])
        words += (*redo, "--language", language) if redo else ()
        words += self.random.choice([(), (), (), ("--formats", "txt,jsonl,parquet")])
        words += ("--output", self.out, "--server_url", self.url, "--max_batch_size", 2)
        print("run", *words, "killed" * is_killed)

        def is_asked_for(record):
            is_other = record["settings"]["language"] != language
            if "--redo_below" in redo:
                is_untried = is_other or record["settings"]["redo_below"] is None
                return is_untried and (record["avg_logprob"] or 0) < -1
            return bool(redo) and is_other

        before = self.records()
        lives = self.random.randrange(14, 40) if is_killed else None
        result = transcribe(self.command, words, self.out, lives)
        assert result.status == 0 or is_killed, result.err
        after = self.records()
        for source, (record, path) in before.items():
            is_wanted = source in sources and (source in self.due or is_asked_for(record))
            assert after[source][1] == path, "An id moved."
            is_replaced = after[source][0] != record
            assert is_replaced == is_wanted or (is_wanted and result.status), source
        self.due -= {source for source in after if after[source] != before.get(source)}
        self.torn -= after.keys()
        assert all(path.read_text() == "mine" for path in self.peoples_files)
        if result.status == 0:
            assert after.keys() >= set(sources)
            self.touched -= set(sources) if is_night else self.touched
            self.check_derived(after)

    def kill(self):
        self.run(is_killed=True)

    def check_derived(self, records):
        expected = {s: record for s, (record, _) in records.items() if s not in self.touched}
        shards = sorted(self.out.glob("tables/*-of-*.*"))
        rows = [json.loads(row) for s in shards if s.suffix == ".jsonl" for row in s.open()]
        assert len(rows) == len({row["source"] for row in rows})
        assert all(row in self.versions for row in rows if row["source"] in self.torn)
        unsettled = self.touched | self.torn
        assert {r["source"]: r for r in rows if r["source"] not in unsettled} == expected
        if parquet := [shard for shard in shards if shard.suffix == ".parquet"]:
            texts = pyarrow.parquet.read_table(parquet)["text"].to_pylist()
            assert sorted(texts) == sorted(row["text"] for row in rows)
        for source, record in expected.items():
            assert records[source][1].with_suffix(".txt").read_text() == record["text"] + "\n"


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (*range(1, 12), 43))]
)
def test_nothing_unasked_is_replaced_and_every_table_has_each_record_once(
    seed, command, stand_in, tmp_path
):
    archive = Archive(tmp_path, seed, command, stand_in)
    events = [archive.add_recording, archive.change_audio, archive.add_own_file, archive.lose_state]
    for _ in range(14):
        archive.random.choice([archive.run, archive.run, archive.kill])()
        archive.random.choices(events, weights=(4, 4, 2, 1))[0]()
        if archive.records() and archive.random.random() < 0.6:
            archive.edit_record()


class Calls:
    """Recordings that are renamed, copied, corrected, exported, redacted and erased.

    The model knows a recording by its audio alone, and a transcript by the name of its take.
    """

    def __init__(self, kind, folder, seed, command, stand_in, bigquery):
        self.random, self.serial = random.Random(seed), itertools.count(10)
        self.kind, self.folder, self.out = kind, folder, folder / "out"
        self.command, self.url, self.bigquery = command, stand_in.url, bigquery
        stand_in.script = lambda asked: f"Take {self.new_word()}, and my card is {CARD}."
        self.files = {}  # the audio at each path, or in each row
        self.ids = {}  # that a manifest gives
        self.customers = {}  # by audio
        self.freed = []  # names that a new recording may get
        self.erased, self.erased_customers, self.erased_takes = set(), set(), set()
        self.takes = collections.defaultdict(set)  # by fingerprint, as the last whole run left them
        self.corrected = set()
        self.flags = []
        for _ in range(5):
            self.add()

    def new_word(self):
        """With no digits, which redaction could take."""
        return "".join("klmnpqrstv"[int(digit)] for digit in f"{next(self.serial):04}")

    def new_name(self):
        return (
            f"{self.random.choice(DAYS)}/{self.random.choice(['', 'done/'])}{next(self.serial)}.wav"
        )

    def records(self):
        return [json.loads(path.read_text()) for path in self.out.glob("transcripts/**/*.json")]

    def add(self):
        soundfile.write(file := io.BytesIO(), speech()[next(self.serial) :], RATE, format="WAV")
        self.files[self.freed.pop() if self.freed else self.new_name()] = file.getvalue()
        self.customers[file.getvalue()] = f"C-{self.random.randrange(6)}"

    def copy(self):
        self.files[self.new_name()] = self.random.choice(list(self.files.values()))

    def rename(self):
        name = self.random.choice(list(self.files))
        self.files[self.new_name()] = self.files.pop(name)
        self.freed.append(name)

    def shift(self):
        """Each recording takes the next one's name."""
        first, *rest = self.files.values()
        self.files = dict(zip(self.files, (*rest, first), strict=True))

    def give_id(self):
        self.ids[self.random.choice(list(self.files))] = f"call-{next(self.serial)}"

    def correct(self):
        for path in self.random.sample(sorted(self.out.glob("transcripts/**/*.json")), 1):
            mark = f"Fixed{self.new_word()}"
            path.write_text(path.read_text().replace("and my", f"{mark} and my"))
            self.corrected.add((mark, json.loads(path.read_text())["fingerprint"]))

    def lose_state(self):
        shutil.rmtree(self.out / ".state", ignore_errors=True)

    def export(self):
        kind = self.random.choice(["txt", "srt", "nemo"])
        self.command(
            "export", self.out, "--format", kind, "--to", self.folder / "to", main=_dispatch
        )

    def redact(self):
        self.flags = ["--redact", "numbers"]
        self.run()

    def overwrite(self):
        self.run("--overwrite", "--language", self.random.choice(["de", "fr"]))

    def erase(self):
        chosen = self.random.choice(self.records())
        customer = chosen["metadata"].get("customer")
        going = [
            record
            for record in self.records()
            if record["fingerprint"] == chosen["fingerprint"]
            or (customer and record["metadata"]["customer"] == customer)
        ]
        how = (
            ["--where", f"customer={customer}"] if customer else ["--id", *(r["id"] for r in going)]
        )
        result = self.command("erase", self.out, *how, "--yes", main=_dispatch)
        assert result.status == 0, result.err
        self.erased |= {record["fingerprint"] for record in going}
        self.erased_customers |= {customer} - {None}
        self.erased_takes |= {take_of(record) for record in going}
        self.check_nothing_leaks()
        for name, audio in list(self.files.items()):
            if storage.fingerprint_of(audio) in self.erased and self.random.random() < 0.7:
                del self.files[name]
                self.freed.append(name)
        self.add()

    def write_input(self):
        shutil.rmtree(inputs := self.folder / "in", ignore_errors=True)
        inputs.mkdir()
        customers = [self.customers[audio] for audio in self.files.values()]
        if self.kind == "shard":
            rows = [(None, audio) for audio in self.files.values()]
            return "--input", write_parquet(inputs / "s.parquet", rows, customer=customers)
        for name, audio in self.files.items():
            (inputs / name).parent.mkdir(parents=True, exist_ok=True)
            (inputs / name).write_bytes(audio)
        if self.kind == "manifest":
            pairs = zip(self.files, customers, strict=True)
            rows = (f"{name},{self.ids.get(name, name)},{customer}\n" for name, customer in pairs)
            (inputs / "list.csv").write_text("".join(["path,id,customer\n", *rows]))
            return "--manifest", inputs / "list.csv"
        nights = inputs / "{date}", "--date", DAYS[-1], "--days", len(DAYS)
        return "--input", *(nights if self.kind == "nights" else [inputs])

    def run(self, *flags, lives=None):
        words = (*self.write_input(), *flags, *self.flags, *TABLE, "--max_batch_size", 2)
        words += ("--output", self.out, "--server_url", self.url)
        result = transcribe(self.command, words, self.out, lives)
        if lives is not None:
            return self.run(*flags)
        assert result.status == 0, result.err
        self.check_records(may_redo=bool(flags))
        self.check_nothing_leaks()
        assert not self.flags or not self.traces(CARD[:9])

    def kill(self):
        self.run(lives=self.random.randrange(14, 30))

    def check_records(self, may_redo):
        records, takes = self.records(), collections.defaultdict(set)
        for record in records:
            takes[record["fingerprint"]].add(take_of(record))
        wanted = collections.Counter(
            storage.fingerprint_of(audio)
            for audio in self.files.values()
            if self.customers[audio] not in self.erased_customers
        )
        counts = collections.Counter(record["fingerprint"] for record in records)
        assert counts == {audio: n for audio, n in wanted.items() if audio not in self.erased}
        assert may_redo or all(self.takes[audio] <= takes[audio] for audio in counts)
        self.takes = takes
        assert all(traces(self.out, m) for m, audio in self.corrected if audio not in self.erased)
        texts = sorted((record["id"], record["text"]) for record in records)
        for rows in (Result(0, "", "", self.out).rows, self.bigquery.rows):
            assert sorted((row["id"], row["text"]) for row in rows) == texts
        beside = {path.read_text().strip() for path in self.out.glob("transcripts/**/*.txt")}
        assert beside == {text for _, text in texts}

    def check_nothing_leaks(self):
        assert not self.traces(*self.erased_takes, *(f'"{c}' for c in self.erased_customers))

    def traces(self, *words):
        in_bigquery = [word for word in words if word in json.dumps(self.bigquery.rows)]
        exported = [path for path in (self.folder / "to").rglob("*.*") if "audio" not in path.parts]
        texts = (path.read_text() for path in exported if path.is_file())
        return (
            traces(self.out, *words)
            + in_bigquery
            + [t for t in texts if any(w in t for w in words)]
        )


def take_of(record):
    return re.match(r"Take \w+", record["text"])[0]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param(kind, seed, marks=[] if (kind, seed) in QUICK else pytest.mark.slow)
        for kind in ("folder", "nights", "manifest", "shard")
        for seed in range(6)
    ],
)
def test_a_recording_has_one_record_and_what_is_taken_out_stays_out(
    kind, seed, command, stand_in, bigquery, tmp_path
):
    calls = Calls(kind, tmp_path, seed, command, stand_in, bigquery)
    calls.run()
    changes = [calls.add, calls.copy, calls.rename, calls.shift, calls.give_id, calls.lose_state]
    for act in calls.random.sample(
        [calls.erase, calls.erase, calls.overwrite, calls.redact] * 2, 6
    ):
        for step in (
            *([calls.export, calls.correct] if calls.records() else ()),
            *calls.random.sample(changes, 3),
            *([act] if calls.records() else ()),
            *([calls.random.choice([calls.run, calls.kill])] if act == calls.erase else ()),
        ):
            print(step.__name__)
            step()
        while len(calls.files) < 3 or not calls.records():
            calls.add()
            calls.run()
