"""whisper-tiny on real vLLM, with only the audio that is in the repository."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import soxr

from beam_whisper import Audio
from beam_whisper._aligner.findings import Query
from beam_whisper._aligner.local import LocalAligner
from beam_whisper._core.settings import Settings
from beam_whisper._diarizer.local import LocalAnalyser
from beam_whisper._server import transport, wire
from beam_whisper._server.protocol import Request
from beam_whisper._transcriber import worker
from benchmarks import corpus
from tests.helpers import RATE, TINY, VOICEMAIL, WELCOME, errors, silence, speech, wait_for

pytestmark = pytest.mark.vllm


def foreign(name):
    return corpus.load(Path(__file__).parent / "audio" / f"{name}.opus")


def pcm(samples):
    return (samples * 32767).astype(np.int16).tobytes()


def distinct(values):
    return [value for value, _ in itertools.groupby(values)]


@pytest.fixture
def transcriber(tiny, hear):
    hear(Audio(samples=speech()))
    return worker.transcriber(tiny._server)


def test_packed_clips_share_a_pass_and_keep_their_words(transcriber):
    names = ["welcome.flac", "voicemail.mp3", "welcome.flac"]
    clips = [Audio(samples=np.pad(speech(name), RATE // 2), id=name) for name in names]
    heard, counts = transcriber.transcribe(clips, Settings(language="en", pack_short_clips=True))
    assert (counts["packed_clips"], counts["requests"]) == (3, 1)
    assert sum(map(errors, [WELCOME, VOICEMAIL, WELCOME], (each.text for each in heard))) <= 2


def test_a_calls_turns_share_a_pass_and_keep_their_times(transcriber):
    turns = np.r_[speech(), silence(20), speech("voicemail.mp3"), silence(25), speech()]
    [heard], counts = transcriber.transcribe([Audio(samples=turns, id="a")], Settings())
    assert counts["requests"] == 1  # the language came with the words
    assert errors(f"{WELCOME} {VOICEMAIL} {WELCOME}", heard.text) <= 2
    starts = np.array([0, len(speech()) + 20 * RATE, len(turns) - len(speech())]) / RATE
    assert [segment.start for segment in heard.segments] == pytest.approx(starts, abs=0.5)


def test_languages_are_identified_among_those_allowed(hear):
    clips = [Audio(samples=each) for each in (foreign("german"), foreign("spanish"), speech())]
    assert [each.language for each in hear(*clips)] == ["de", "es", "en"]
    assert hear(clips[0], language="deu,spa")[0].language == "de"
    assert hear(clips[0], language="nl,es")[0].language == "nl"


def test_each_channel_has_its_language_and_the_record_the_main_one(hear):
    # With only a few seconds of speech, a channel is taken to share the other's language.
    german = np.r_[foreign("german"), silence(0.5), foreign("german")]
    english = np.r_[speech(), speech("voicemail.mp3"), speech("lighthouse.ogg")]
    sides = np.c_[np.pad(english, (0, len(german))), np.pad(german, (len(english), 0))]
    [heard] = hear(Audio(samples=sides), channels="separate")
    assert distinct(segment.language for segment in heard.segments) == ["en", "de"]
    assert heard.language == "en"
    assert "Morgen" in heard.text and "library" in heard.text


def test_a_stretch_that_the_model_skips_gets_words_or_a_warning_of_its_own(hear):
    mixed = np.r_[speech("voicemail.mp3"), silence(1), foreign("german"), silence(1), speech()]
    [heard] = hear(Audio(samples=mixed), language="en")
    middle = (len(speech("voicemail.mp3")) + len(foreign("german")) / 2) / RATE + 1
    [covering] = [s for s in (*heard.segments, *heard.warnings) if s.start < middle < s.end]
    assert covering.end - covering.start < len(foreign("german")) / RATE + 2
    assert "library" in heard.text and "own machine" in heard.text


def test_translation_is_into_english(hear):
    [heard] = hear(Audio(samples=foreign("german")), task="translate")
    assert heard.language == "de"
    assert "good morning" in heard.text.lower()


def test_words_have_times_and_probabilities(hear):
    first, second = speech(), speech("voicemail.mp3")
    [heard] = hear(Audio(samples=np.r_[silence(3), first, silence(2), second]), timestamps="word")
    words = [word for segment in heard.segments for word in segment.words]
    onsets = [np.argmax(np.abs(clip) > 0.02) / RATE for clip in (first, second)]
    expected = [3 + onsets[0], 5 + len(first) / RATE + onsets[1]]
    assert [words[at].start for at in (0, len(WELCOME.split()))] == pytest.approx(
        expected, abs=0.25
    )
    assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(words))
    assert all(0 < word.probability <= 1 for word in words)
    assert len({word.probability for word in words}) > len(words) / 2


def test_a_faint_voice_between_loud_ones_is_heard(hear):
    faint = speech("voicemail.mp3") / 40
    [heard] = hear(Audio(samples=np.r_[speech(), silence(0.5), faint, silence(0.5), speech()]))
    assert errors(f"{WELCOME} {VOICEMAIL} {WELCOME}", heard.text) <= 3


def test_noise_hum_and_beeps_give_no_text(hear):
    seconds = np.arange(10 * RATE) / RATE
    noise = np.random.default_rng(0).normal(0, 0.1, len(seconds))
    hum = sum(np.sin(2 * np.pi * 120 * n * seconds) / n for n in range(1, 12)) / 10
    beeps = 0.3 * np.sin(2 * np.pi * 440 * seconds) * (seconds % 1 < 0.5)
    sounds = [Audio(samples=each) for each in (noise, hum, beeps)]
    assert [each.text for each in hear(*sounds)] == ["", "", ""]
    assert hear(sounds[0], detect_speech=False)[0].speech_seconds > 9


def test_the_servers_aligner_agrees_with_numpys(transcriber):
    query = Query(pcm(speech("voicemail.mp3")), f" {VOICEMAIL}", "en", stretches=[(0, 3)])
    served, local = transcriber.client.inspect(query), LocalAligner(TINY).inspect(query)
    steps = [each.attention[:-1].argmax(axis=1) for each in (served, local)]
    assert np.mean(np.abs(steps[0] - steps[1]) <= 1) > 0.9
    assert served.languages == pytest.approx(local.languages, abs=0.05)
    assert served.no_speech == pytest.approx(local.no_speech, abs=0.05)


def test_the_servers_voices_agree_with_the_workers(transcriber):
    samples = pcm(np.r_[silence(5), speech("lighthouse.ogg"), silence(5)][: 30 * RATE])
    served, local = transcriber.client.analyse_voices(samples), LocalAnalyser(None).analyse(samples)
    assert len(served.spans) > 5
    assert served.spans == pytest.approx(local.spans, abs=0.05)
    assert served.embeddings == pytest.approx(local.embeddings, abs=0.02)


def test_two_voices_are_two_speakers_and_one_is_one(hear):
    high = speech("lighthouse.ogg")
    low = soxr.resample(high, 0.75 * RATE, RATE)
    turns = [np.array_split(voice, 2)[half] for half in (0, 1) for voice in (high, low)]
    talk = np.concatenate([np.pad(turn, RATE // 2) for turn in turns])
    two, one = hear(Audio(samples=talk), Audio(samples=high), language="en", speakers="auto")
    assert distinct(segment.speaker for segment in two.segments) == ["S1", "S2", "S1", "S2"]
    assert len(two.segments) == 4  # one for each turn
    assert {segment.speaker for segment in one.segments} == {"S1"}


def test_a_request_whose_client_has_gone_is_dropped(transcriber):
    endpoint = transcriber.client._server.endpoint()

    def gauge(*names):
        lines = wire.metrics(endpoint).splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(names))

    def give_up(number):
        request = Request(pcm(speech("lighthouse.ogg")[number:]), 440, "en")
        with pytest.raises(transport.Transient):
            wire.ask_our_route(endpoint, request, timeout=0.5)

    before = gauge("vllm:request_success_total")
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(give_up, range(40)))
    time.sleep(1)
    wait_for(lambda: not gauge("vllm:num_requests_running", "vllm:num_requests_waiting"))
    assert gauge("vllm:request_success_total") - before < 20


def test_windows_share_a_connection(transcriber):
    endpoint = transcriber.client._server.endpoint()

    def connections():
        wire.ask_our_route(endpoint, Request(pcm(speech()), 1, "en"), timeout=60)
        found = psutil.Process().net_connections()
        return {c.laddr for c in found if c.raddr and endpoint.url.endswith(f":{c.raddr.port}")}

    assert connections() & connections()


def test_a_text_goes_on_into_a_new_block_of_the_cache(transcriber):
    """Blocks hold 128 tokens, or a fraction of that. These prompts end just short of one."""
    endpoint, window = transcriber.client._server.endpoint(), pcm(speech("voicemail.mp3"))
    sentence = "The ferry leaves at noon, and the bus meets it. "  # of 12 tokens

    def heard(count):
        return wire.ask_our_route(endpoint, Request(window, 99, "en", prompt=sentence * count), 60)

    with ThreadPoolExecutor() as pool:
        assert all(errors(VOICEMAIL, reply.text) <= 2 for reply in pool.map(heard, (9, 10)))


def test_two_sides_that_talk_at_once_are_both_heard_by_default(hear):
    left = speech("voicemail.mp3")
    right = np.pad(speech(), (RATE, len(left) - len(speech()) - RATE))
    [heard] = hear(Audio(samples=np.c_[left, right]), language="en")
    assert [segment.channel for segment in heard.segments] == [0, 1]
    assert sum(map(errors, [VOICEMAIL, WELCOME], (each.text for each in heard.segments))) <= 2


def test_ordinary_stereo_takes_one_pass(transcriber):
    stereo = Audio(samples=np.c_[speech(), np.roll(speech(), 20) / 2], id="a")
    [heard], counts = transcriber.transcribe([stereo], Settings(language="en"))
    assert (counts["encoder_passes"], heard.segments[0].channel) == (1, None)


def test_five_repeats_are_five(hear):
    once = np.r_[speech()[int(0.85 * RATE) :], silence(0.5)]
    [heard] = hear(Audio(samples=np.tile(once, 5)), language="en")
    assert heard.text.count("own machine") == 5


def test_quiet_speech_on_a_dc_offset_is_heard(hear):
    [heard] = hear(Audio(samples=speech() / 50 + 0.3), language="en")
    assert errors(WELCOME, heard.text) <= 1


def test_a_side_that_spoke_long_before_the_other_keeps_its_channel(hear):
    first = np.r_[speech(), silence(75), speech(), silence(9)]
    second = np.r_[silence(84), speech("voicemail.mp3"), silence(9)][: len(first)]
    [heard] = hear(Audio(samples=np.c_[second, first]), language="en")
    assert [segment.channel for segment in heard.segments] == [1, 1, 0]
