"""Media is read as a player reads it."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from beam_whisper import Audio
from beam_whisper._audio import playback
from beam_whisper._audio.frames import samples_of
from beam_whisper._audio.messages import Order
from beam_whisper._audio.stream import Stream
from beam_whisper._core.errors import RecordingError
from tests.helpers import RATE, silence

CODECS = {
    "ts": ("aac", "mpeg2video"),
    "m2ts": ("mp2", "mpeg2video"),
    "mpg": ("mp2", "mpeg2video"),
    "flv": ("aac", "flv"),
    "mkv": ("aac", "mpeg4"),
    "mp4": ("aac", "mpeg4"),
    "aac": ("aac", None),
}


def tone(seconds, hertz=440, rate=RATE):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)).astype(np.float32)


def write(path, *tracks, picture=0, first_stamp=0):
    """A track is a language tag and a map from times to the samples that start then."""
    sound_codec, picture_codec = CODECS[path.suffix[1:]]
    packets = []
    with av.open(path, "w") as container:
        video = picture and container.add_stream(picture_codec, 25, width=16, height=16)
        streams = [container.add_stream(sound_codec, RATE, layout="mono") for _ in tracks]
        for stream, (tag, _) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = tag
        for number in range(picture * 25):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = first_stamp * 25 + number
            packets += video.encode(frame)
        for stream, (_, pieces) in zip(streams, tracks, strict=True):
            for start, samples in pieces.items():
                frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
                frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
                frame.pts = (first_stamp + start) * RATE
                packets += stream.encode(frame)
            packets += stream.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def read(path, offset=0, duration=None, **order):
    with path.open("rb") as file:
        stream = Stream(Order(Audio(str(path), offset=offset, duration=duration), **order), file)
        samples = np.concatenate(list(stream.blocks()))[:, 0]
    return samples, [warning.code for warning in stream.warnings]


def onsets(samples):
    loud = np.abs(samples[: len(samples) // 800 * 800]).reshape(-1, 800).max(1) > 0.1
    return (np.flatnonzero(np.diff(loud.astype(int), prepend=0) > 0) / 20).tolist()


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples), -1)


def burst():
    return np.r_[silence(1), tone(1), silence(1)]


@pytest.mark.parametrize("suffix", ["ts", "m2ts", "mpg", "flv", "mkv"])
def test_a_late_start_and_gaps_keep_their_time(tmp_path, suffix):
    pieces = {20: burst(), 29: burst(), 110: burst()}
    path = write(tmp_path / f"a.{suffix}", ("eng", pieces), picture=125, first_stamp=7)
    samples, warnings = read(path)
    assert (onsets(samples), warnings) == (pytest.approx([21, 30, 111], abs=0.25), [])
    assert onsets(read(path, offset=25, duration=10)[0]) == pytest.approx([5], abs=0.25)


@pytest.mark.parametrize("second_stamp", [0, 5000])
def test_joined_broadcasts_play_one_after_the_other(tmp_path, second_stamp):
    first = write(tmp_path / "a.ts", ("eng", {0: burst()}), picture=3, first_stamp=100)
    pieces = {0: burst(), 8: burst()}
    second = write(tmp_path / "b.ts", ("eng", pieces), picture=11, first_stamp=second_stamp)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert onsets(read(first)[0]) == pytest.approx([1, 4, 12], abs=0.35)
    assert onsets(read(first, offset=10)[0]) == pytest.approx([2], abs=0.35)


def test_a_cut_mkv_is_truncated(tmp_path):
    path = write(tmp_path / "a.mkv", ("eng", {0: tone(20)}), picture=30)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert read(path)[1] == ["truncated"]


@pytest.mark.parametrize(
    ("suffix", "coding", "rate"),
    [
        ("ulaw", "ULAW", 8000),
        ("alaw", "ALAW", 8000),
        ("sln", "PCM_16", 8000),
        ("sln16", "PCM_16", 16000),
        ("vox", "VOX_ADPCM", 8000),
    ],
)
def test_raw_telephone_audio_has_its_rate(tmp_path, suffix, coding, rate):
    path = tmp_path / f"call.{suffix}"
    soundfile.write(path, np.r_[np.zeros(6 * rate), tone(2, rate=rate)], rate, coding, format="RAW")
    samples, _ = read(path)
    assert (len(samples) / RATE, pitch(samples)) == (pytest.approx(8, abs=0.05), 440)
    assert onsets(read(path, offset=5)[0]) == pytest.approx([1], abs=0.1)


def test_a_header_counts_for_more_than_a_raw_suffix(tmp_path):
    soundfile.write(tmp_path / "call.ulaw", tone(2), RATE, format="WAV")
    assert len(read(tmp_path / "call.ulaw")[0]) == 2 * RATE


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_the_track_is_chosen_by_number_tag_language_and_sound(tmp_path, suffix):
    sounds = {"spa": silence(3), "fre": tone(3, 300), "ita": tone(3, 500), "eng": tone(3, 700)}
    path = write(tmp_path / f"a.{suffix}", *[(tag, {0: one}) for tag, one in sounds.items()])

    def heard(**order):
        samples, warnings = read(path, **order)
        return pitch(samples), warnings

    assert heard() == heard(language=("es",)) == (300, ["other_tracks"])
    assert heard(track=2, language=("en",)) == heard(track="ita") == (500, [])
    for missing in (4, "de"):
        with pytest.raises(RecordingError, match=r"It has 0 \(spa\), 1 \(fre\), 2"):
            heard(track=missing)


def test_dialogue_stands_out_of_surround_sound_and_no_channel_is_lost(tmp_path):
    pitches = [300, 400, 500, 600, 700, 800]
    soundfile.write(tmp_path / "a.flac", np.stack([tone(1, hertz) for hertz in pitches], 1), RATE)
    levels = np.abs(np.fft.rfft(read(tmp_path / "a.flac")[0]))[pitches]
    assert levels / levels[2] == pytest.approx([0.25, 0.25, 1, 0.25, 0.25, 0.25], abs=0.01)


def test_a_span_of_aac_is_not_decoded_from_the_start(tmp_path, monkeypatch):
    path = write(tmp_path / "a.aac", ("eng", {0: np.r_[silence(30), burst()]}))
    path.write_bytes(path.read_bytes() * 20)
    last = onsets(read(path)[0])[-1]
    decoded = []
    monkeypatch.setattr(playback, "samples_of", lambda f: decoded.append(f) or samples_of(f))
    span, _ = read(path, offset=last - 1, duration=2)
    assert onsets(span) == pytest.approx([1], abs=0.06)
    assert 0 < sum(frame.samples for frame in decoded) < 10 * RATE


def test_a_header_over_the_limit_is_refused_at_once_but_its_spans_are_not(tmp_path):
    path = tmp_path / "long.ulaw"
    with path.open("wb") as file:
        file.truncate(201 * 3600 * 8000)
    with path.open("rb") as file, pytest.raises(RecordingError, match="200 hours"):
        next(Stream(Order(Audio(str(path))), file).blocks())
    assert len(read(path, offset=200.5 * 3600, duration=1)[0]) == RATE


def saved(samples, rate=RATE, **how):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **{"format": "WAV"} | how)
    return file.getvalue()


@pytest.mark.parametrize("stated", [0, 1, 4])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"subtype": "PCM_24"},
        {"subtype": "FLOAT"},
        {"subtype": "ULAW"},
        {"endian": "BIG"},
        {"format": "RF64"},
        {"format": "AIFF"},
    ],
    ids=str,
)
def test_audio_beyond_what_the_header_states_is_read(tmp_path, how, stated):
    whole = np.tile(burst(), 3)
    stale, path = saved(whole[: stated * RATE], **how), tmp_path / "a.wav"
    path.write_bytes(stale + saved(whole, **how)[len(stale) :])
    samples, warnings = read(path)
    assert (onsets(samples), len(samples), warnings) == ([1, 4, 7], 9 * RATE, [])
    assert onsets(read(path, offset=6)[0]) == [1]


@pytest.mark.parametrize("tail", [b"", b"LIST\x05\0\0\0INFO!\0", b"TAG" + b"x" * 125])
def test_joined_wavs_play_one_after_the_other_without_their_metadata(tmp_path, tail):
    stereo = np.stack([np.r_[np.zeros(8000), tone(1, rate=8000)]] * 2, 1)
    piped = bytearray(saved(burst()))
    piped[4:8] = piped[40:44] = b"\xff" * 4
    path = tmp_path / "a.wav"
    path.write_bytes(piped + saved(stereo, 8000, subtype="ALAW") + tail + saved(burst()) + tail)
    samples, warnings = read(path)
    assert (onsets(samples), len(samples), warnings) == ([1, 4, 6], 8 * RATE, [])
    assert onsets(read(path, offset=3.5, duration=3)[0]) == [0.5, 2.5]
    path.write_bytes(path.read_bytes()[:-RATE])
    assert read(path)[1] == ["truncated"]


def encoded(kind, codec, rate=RATE, options=None, layout="mono"):
    with av.open(file := io.BytesIO(), "w", kind, options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(burst()[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("ipod", "aac", {}),
        ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
        ("w64", "pcm_s16le", {}),
        ("caf", "pcm_s16le", {}),
        ("asf", "wmav2", {}),
        ("flac", "flac", {}),
        ("wv", "wavpack", {}),
        ("tta", "tta", {}),
        ("voc", "pcm_s16le", {}),
        ("au", "pcm_s16be", {}),
        ("flv", "aac", {}),
        ("wtv", "mp2", {}),
    ],
)
def test_other_joined_files_play_one_after_the_other(kind, codec, options, tmp_path):
    parts = [encoded(kind, codec, rate, options) for rate in (RATE, 32_000, RATE)]
    (path := tmp_path / "a").write_bytes(b"".join(parts))
    samples, warnings = read(path)
    assert (onsets(samples), warnings) == (pytest.approx([1, 4, 7], abs=0.25), [])
    assert onsets(read(path, offset=6)[0]) == pytest.approx([1], abs=0.25)


def test_a_joined_file_that_cannot_be_opened_costs_only_itself(tmp_path):
    whole = encoded("ipod", "aac")
    (path := tmp_path / "a").write_bytes(whole + whole[: len(whole) // 2])
    samples, warnings = read(path)
    assert (onsets(samples), warnings) == (pytest.approx([1], abs=0.25), ["damaged"])


def test_no_block_of_a_wavpack_with_many_channels_is_taken_for_another_file(tmp_path):
    (path := tmp_path / "a").write_bytes(encoded("wv", "wavpack", layout="5.1") * 2)
    samples, warnings = read(path)
    assert (onsets(samples), len(samples), warnings) == ([1, 4], 6 * RATE, [])


def test_silences_that_ogg_does_not_store_keep_their_time(tmp_path):
    path = tmp_path / "a.ogg"
    with av.open(path, "w", options={"page_duration": "20000"}) as container:
        stream = container.add_stream("libopus", RATE, layout="mono")
        whole = np.r_[burst(), silence(9), burst(), silence(1), burst()]
        frame = av.AudioFrame.from_ndarray(whole[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            if not any(a < packet.pts * packet.time_base < b for a, b in [(3, 12), (15, 16)]):
                container.mux(packet)
    assert onsets(read(path)[0]) == pytest.approx([1, 13, 17], abs=0.1)
    assert onsets(read(path, offset=8)[0]) == pytest.approx([5, 9], abs=0.1)
    path.write_bytes(path.read_bytes() * 2)
    assert onsets(read(path)[0]) == pytest.approx([1, 13, 17, 20, 32, 36], abs=0.15)


@pytest.mark.parametrize("drift", [0, -0.15])
def test_a_dc_offset_is_taken_out(tmp_path, drift):
    quiet = tone(9, rate=44_100) / 100
    soundfile.write(tmp_path / "a.flac", quiet + np.linspace(0.3, 0.3 + drift, len(quiet)), 44_100)
    samples, _ = read(tmp_path / "a.flac")
    assert np.abs(samples - tone(9) / 100).max() < 0.002
