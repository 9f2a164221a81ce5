import json

import pytest

from beam_whisper._core import record
from beam_whisper._store.output import Output
from pipelines._commands.evaluate import command as evaluate_command
from tests.helpers import transcript
from tests.outputs import save


@pytest.fixture
def evaluate(command, tmp_path):
    heard = {
        "a/one.wav": ("en", "Mr. Gray's colour is twenty-one, truly."),
        "a/two.wav": ("en", "the cat sat mat today now"),
        "three.mp3": ("zh", "今天天气很好。"),
    }
    for name, (language, text) in heard.items():
        made = transcript((0, 1, text), id=name, language=language)
        Output(str(tmp_path)).write_record(
            name, record.from_transcript(made, "", {"task": "transcribe"})
        )

    def evaluate(references, *flags):
        (tmp_path / "references.tsv").write_text(references)
        return command(
            tmp_path,
            "--references",
            tmp_path / "references.tsv",
            *flags,
            main=evaluate_command.main,
        )

    return evaluate


def test_errors_are_counted_by_kind_after_normalising(evaluate):
    references = (
        "id\ttext\none\tmister gray's color is 21 truly\n"
        "/corpus/a/two.wav\tthe dog sat on mat today\nthree.mp3\t今天天气真好\nfour.wav\tlost\n"
    )
    result = json.loads(evaluate(references, "--json").out)
    kinds = [result["wer"][name] for name in ("substitutions", "deletions", "insertions")]
    assert (kinds, result["cer"]["percent"]) == ([1, 1, 1], 16.67)
    assert [row["id"] for row in result["worst"]] == ["a/two.wav", "three.mp3"]
    shown = evaluate(references).out
    assert "WER 23.08%" in shown and "1 reference with no transcript, such as four.wav" in shown


@pytest.mark.parametrize(
    ("references", "message"),
    [
        ("id\ttext\nother\tx\n", "No id or path"),
        ("id\twords\none\tx\n", "line 2: it needs a column"),
    ],
)
def test_unusable_references_are_refused(evaluate, references, message):
    result = evaluate(references)
    assert result.status == 2 and message in result.err


def test_quotes_lose_no_reference_and_an_id_cannot_drive_the_terminal(evaluate):
    references = 'id\ttext\none\t"mister\ntwo\tthe cat\nthree\t今天"\n\x1b[2Jfour\tlost\n'
    assert json.loads(evaluate(references, "--json").out)["recordings"] == 3
    shown = evaluate(references).out
    assert "[2Jfour" in shown and "\x1b" not in shown


def test_references_come_from_a_column_of_the_records_or_of_the_table(command, tmp_path):
    def evaluate(*flags):
        return command(tmp_path, *flags, "--json", main=evaluate_command.main)

    for name, reference in {"a": "One two three four.", r"caf\xe9": "one", "c": " "}.items():
        save(
            tmp_path,
            (0, 1, "One two three."[: len(reference)]),
            id=name,
            metadata={"Raw Text": reference},
        )
    result = json.loads(evaluate("--reference_column", "raw_text").out)
    assert (result["recordings"], result["transcripts_without_reference"]) == (2, 1)
    assert [each["id"] for each in result["worst"]] == ["a"]
    wrong = evaluate("--reference_column", "txt")
    assert wrong.status == 2 and "'Raw Text'" in wrong.err
    for name in ("café", r"caf\xe9"):
        (table := tmp_path / "list.csv").write_text(f"id,text,gold\n{name},wrong,one\n")
        result = json.loads(evaluate("--references", table, "--reference_column", "gold").out)
        assert (result["recordings"], result["wer"]["percent"]) == (1, 0)
