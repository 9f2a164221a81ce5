"""Names by voice, with the real models. bank.opus's agent also speaks in `samples/`."""

import contextlib
import io
import itertools
import shutil

import numpy as np
import pytest
import soundfile
from scipy import signal

from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._core import storage
from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import parsed
from beam_whisper._core.speakers import Count
from beam_whisper._diarizer import diarization, weights
from beam_whisper._diarizer.local import LocalAnalyser
from beam_whisper._diarizer.people import Sample
from beam_whisper._stages.speakers import samples
from benchmarks import corpus, emulator
from benchmarks.speakers_corpus import made, telephone
from tests.helpers import RATE, SAMPLES, silence
from tests.installed.user import AUDIO

BANK = corpus.load(AUDIO / "bank.opus")
AGENT, CUSTOMER = [(0, 4.1), (9.87, 14), (22.17, 25.7)], [(4.7, 9.27), (14.59, 21.57)]


def cut(*turns):
    return np.concatenate([BANK[round(start * RATE) : round(end * RATE)] for start, end in turns])


def in_a_room(audio):
    echo = np.random.default_rng(5).normal(size=6000) * np.logspace(0, -3, 6000)
    return signal.fftconvolve(audio, np.r_[1.5, np.zeros(80), echo / np.linalg.norm(echo)]) / 2


def write(folder, files):
    for name, audio in files.items():
        soundfile.write(file := io.BytesIO(), audio, RATE, format="FLAC")
        storage.write(f"{folder}/{name}", file.getvalue())
    return folder


@pytest.fixture(scope="module")
def analyse():
    with contextlib.closing(LocalAnalyser(None)) as analyser:
        yield analyser.analyse


@pytest.fixture
def known(analyse):
    decoders = Decoders(storage.open_file, 1)
    return lambda folder: samples.people(parsed("voices", folder), decoders, analyse)


def heard(audio, analyse, people=None):
    whole = {0: np.array([[0, len(audio) / RATE]])}
    listen = (lambda pcm: analyse(people.comparable(pcm))) if people else analyse
    return diarization.diarize(
        diarization.analysed([audio[:, None]], whole, listen), Count(), people
    )


@pytest.mark.parametrize(
    ("sample_line", "line"),
    [
        (np.asarray, np.asarray),
        (np.asarray, telephone),
        (np.asarray, in_a_room),
        (telephone, np.asarray),
    ],
)
def test_a_known_voice_is_named_and_a_stranger_is_not(known, analyse, tmp_path, sample_line, line):
    people = known(write(tmp_path, {"Ann.flac": sample_line(cut(*AGENT[:2]))}))
    call = np.r_[cut(AGENT[2]), silence(1), cut(*CUSTOMER)]
    found = heard(line(call), analyse, people)
    assert people.names == ("Ann",)
    assert ((found.speakers == 0) == (found.spans.mean(1) < 4)).all()


def test_one_voice_under_two_names_gets_neither(known, analyse, tmp_path):
    people = known(write(tmp_path, {"Ann.flac": cut(*AGENT), "Bea.flac": cut(*AGENT)}))
    assert heard(cut(*AGENT), analyse, people).speakers.min() >= 2


def test_samples_may_be_in_a_bucket(known):
    files = {
        "Ann/1.flac": cut(AGENT[0]),
        "Ann/2.flac": cut(AGENT[1]),
        "Dr. Bo.flac": cut(*CUSTOMER),
    }
    with emulator.cloud_storage():
        write("gs://b/voices", files | {"._Ann.flac": silence(1), "notes.txt": silence(1)})
        assert known("gs://b/voices").names == ("Ann", "Dr. Bo")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Ann.flac": cut((0, 2))}, "Ann.flac is too short"),
        ({"Ann.flac": silence(10)}, "Ann.flac is silent"),
        ({"Ann.flac": BANK}, "Ann.flac sounds like two"),
        ({"Ann/1.flac": cut(*AGENT), "Ann/2.flac": cut(*CUSTOMER)}, "2.flac sound like two"),
        ({"S1.flac": BANK}, "Rename"),
        ({"Ann.txt": BANK}, "has no voice samples"),
        ({}, "not a folder with files"),
    ],
)
def test_a_bad_sample_is_refused(known, tmp_path, files, message):
    with pytest.raises(UsageError, match=message):
        known(write(tmp_path, files))


def test_a_sample_that_is_no_audio_stops_the_run_at_once(run, recordings, stand_in, tmp_path):
    storage.write(f"{tmp_path}/voices/Ann.wav", "not audio")
    result = run("--input", recordings, "--voices", tmp_path / "voices", status=2)
    assert "Ann.wav cannot be used" in result.err and not stand_in.asked


def test_someone_who_moves_away_stays_one_speaker(analyse, data):
    audio = corpus.load(corpus.DATA / "reported" / "split-moved-a.opus")
    assert len(set(heard(audio, analyse).speakers)) == 1


def test_readers_who_move_are_counted_rightly(analyse, data):
    for talk in itertools.islice(made(0, "moved"), 2):
        assert len(set(heard(talk.samples, analyse).speakers)) == len(set(talk.who))


def test_a_folder_can_stand_in_for_the_default_encoders(tmp_path):
    for file in weights.files(None).encoders:
        shutil.copy(file, tmp_path)
    assert [file.name for file in weights.files(str(tmp_path)).encoders] == [
        "pretrained.pt",
        "lite_v2.pt",
    ]
    (tmp_path / "lite_v2.pt").unlink()
    with contextlib.closing(LocalAnalyser(str(tmp_path))) as alone:
        assert len(set(heard(BANK, alone.analyse).speakers)) == 2
        with pytest.raises(UsageError, match="needs both default encoders"):
            Sample.of("Ann", cut(*AGENT), alone.analyse)


def test_names_are_added_to_a_finished_output_and_follow_the_folder(run, stand_in, tmp_path):
    (calls := tmp_path / "in").mkdir()
    shutil.copy(SAMPLES / "voicemail.mp3", calls)
    voices = write(tmp_path / "voices", {"Ann.flac": cut(*AGENT), "Bo.flac": cut(*CUSTOMER)})

    def speakers(*words):
        record = run("--input", calls, *words).record("voicemail.mp3")
        return {segment["speaker"] for segment in record["segments"]}

    assert speakers("--speakers", 1) == {"S1"}
    asked = len(stand_in.asked)
    assert speakers("--voices", voices) == {"Ann"}
    (voices / "Ann.flac").unlink()
    assert speakers() == {"S1"}
    shutil.rmtree(voices)
    assert run("--input", calls).counts == (0, 1, 0)
    assert len(stand_in.asked) == asked
