import bz2
import gzip
import io
import lzma
import os
import random
import struct
import tarfile
import tracemalloc
import zlib

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile

from beam_whisper import Failure, _sources
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.work import Work
from beam_whisper._sources import archives
from beam_whisper._sources.archives import base, contents
from beam_whisper._sources.place import Ignored, Place
from tests.shards import WRITERS, write_parquet, write_tar, write_zip

each_kind = pytest.mark.parametrize("kind", WRITERS)


def listed(path, column=None):
    place = Place(str(path), str(path.parent), audio_column=column, is_archive=True)
    return list(_sources.read(place))


def outcomes(path, column=None):
    """By the id's part after the archive: the member's bytes, or the reason why there are none."""
    found = listed(path, column)
    read = contents.read([each for each in found if isinstance(each, Work)], lambda work: work)
    pairs = [(work.audio.id, getattr(content, "reason", content)) for work, content in read]
    pairs += [(each.id, each.reason) for each in found if isinstance(each, Failure)]
    return {name.removeprefix(path.name).lstrip("/"): outcome for name, outcome in pairs}


@each_kind
def test_names_stay_inside_and_apart(kind, tmp_path):
    names = ["../../up.wav", "/etc/root.wav", "./é/a.wav", "x\\y.wav", "a.wav", "./a.wav"]
    path = WRITERS[kind](tmp_path / f"s.{kind}", [(n, n.encode()) for n in names])
    safe = ["__/__/up.wav", "etc/root.wav", "é/a.wav", "x/y.wav", "a.wav", "a~2.wav"]
    assert outcomes(path) == dict(zip(safe, map(str.encode, names), strict=True))


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_sidecars_are_metadata_wherever_they_lie(kind, tmp_path):
    members = {
        "1.json": b'\xef\xbb\xbf{"n": 1, "bad": NaN}',
        "1.left.flac": b"a",
        "2.flac": b"b",
        "3.flac": b"c",
        "3.json": b"{",
        "2.flac.json": b'{"n": [2]}',
        "2.txt": b"",
        "__MACOSX/._2.flac": b"",
    }
    found = listed(WRITERS[kind](tmp_path / f"s.{kind}", members.items()))
    metadata = [each.audio.metadata for each in found if isinstance(each, Work)]
    assert metadata == [{"n": 1, "bad": None}, {"n": [2], "txt": ""}]
    [failure] = (each for each in found if isinstance(each, Failure))
    assert (failure.id, failure.reason) == (f"s.{kind}/3.flac", "bad_sidecar")
    assert sum(isinstance(each, Ignored) for each in found) == 1


@each_kind
def test_a_member_over_the_limit_fails_alone(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_MEMBER_BYTES", 100_000)
    path = WRITERS[kind](tmp_path / f"s.{kind}", [("big.wav", bytes(100_001)), ("a.wav", b"a")])
    assert outcomes(path) == {"big.wav": "too_large", "a.wav": b"a"}


def test_a_zip_that_understates_a_size_is_not_unpacked(tmp_path):
    path = write_zip(tmp_path / "s.zip", [("big.wav", bytes(30_000_000)), ("a.wav", b"a")])
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 30_000_000), b"\x10\0\0\0"))
    tracemalloc.start()
    assert outcomes(path) == {"big.wav": "damaged", "a.wav": b"a"}
    assert tracemalloc.get_traced_memory()[1] < 3_000_000
    tracemalloc.stop()


def test_damage_to_a_tar_is_told_and_the_rest_is_read(tmp_path):
    path = write_tar(tmp_path / "s.tar", [(f"{n}.wav", b"x" * 512) for n in range(3)])
    whole = path.read_bytes()
    path.write_bytes(whole[:1024] + b"?" * 200 + whole[1224:])
    assert outcomes(path) == {"0.wav": b"x" * 512, "": "damaged", "2.wav": b"x" * 512}
    path.write_bytes(whole[:1700])
    assert outcomes(path) == {"0.wav": b"x" * 512, "1.wav": "damaged", "": "damaged"}


def test_a_link_in_a_tar_is_not_followed(tmp_path):
    with tarfile.open(tmp_path / "s.tar", "w") as archive:
        link = tarfile.TarInfo("link.wav")
        link.type, link.linkname = tarfile.SYMTYPE, __file__
        archive.addfile(link, io.BytesIO())
    assert outcomes(tmp_path / "s.tar") == {"link.wav": "unreadable"}


@each_kind
def test_an_archive_that_gives_nothing_says_why(kind, tmp_path):
    path = WRITERS[kind](tmp_path / f"s.{kind}", [])
    assert outcomes(path) == {"": "no_audio"}
    path.write_bytes(b"no archive" * 100)
    assert outcomes(path) == {"": "damaged"}


def test_an_archive_that_changes_after_its_listing_is_not_misread(tmp_path):
    [work] = listed(write_zip(tmp_path / "s.zip", [("a.wav", b"a")]))
    write_zip(tmp_path / "s.zip", [("other.wav", b"b"), ("a.wav", b"a")])
    [(_, content)] = contents.read([work], lambda work: work)
    assert isinstance(content, RecordingError)


def test_rows_without_names_or_audio(tmp_path):
    rows = [(None, b"a"), ("gone.wav", None), (None, b"c")]
    path = write_parquet(tmp_path / "s.parquet", rows, rows_a_group=2)
    assert outcomes(path) == {"0": b"a", "gone.wav": "no_audio", "2": b"c"}


def test_the_audio_column_is_the_only_one_that_can_be(tmp_path):
    features = {"audio": {"_type": "Audio"}, "cover": {"_type": "Image"}}
    path = write_parquet(tmp_path / "s.parquet", [("a", b"a")], features=features, cover=[b"c"])
    assert outcomes(path) == {"a": b"a"}
    pyarrow.parquet.write_table(pyarrow.table({"clean": [b"a"], "noisy": [b"b"]}), path)
    assert outcomes(path) == {"": "no_audio_column"}
    assert outcomes(path, "noisy") == {"0": b"b"}


@each_kind
def test_memory_holds_a_member_not_the_archive(kind, tmp_path):
    noise = os.urandom(2**18)
    members = [(f"{n}.wav", bytes([n]) + noise) for n in range(80)]
    writer = {"parquet": lambda *given: write_parquet(*given, rows_a_group=4)}.get(kind)
    path = (writer or WRITERS[kind])(tmp_path / f"s.{kind}", members)
    tracemalloc.start()
    before = pyarrow.total_allocated_bytes()
    for number, (_, content) in enumerate(contents.read(listed(path), lambda work: work)):
        assert content == members[number][1]
        assert pyarrow.total_allocated_bytes() - before < 7_000_000
    assert number == 79 and tracemalloc.get_traced_memory()[1] < 4_000_000
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp932", ["会議.wav", "発表.wav", "予定表.wav"]),
        ("cp932", ["録音/ソフト.wav"]),
        ("gbk", ["会议录音.wav", "客户电话.wav"]),
        ("cp866", ["Иванов.wav", "звонок.wav"]),
        ("cp850", ["Müller.wav", "Größe.wav"]),
        ("utf-8", ["é.wav"]),
    ],
)
def test_a_zip_has_its_names_in_the_code_page_of_the_machine_that_made_it(
    encoding, names, tmp_path
):
    blanks = [
        chr(ord("A") + n).encode() * len(name.encode(encoding)) for n, name in enumerate(names)
    ]
    path = write_zip(tmp_path / "s.zip", [(blank.decode(), b"audio") for blank in blanks])
    for blank, name in zip(blanks, names, strict=True):
        path.write_bytes(path.read_bytes().replace(blank, name.encode(encoding)))
    assert outcomes(path) == dict.fromkeys(names, b"audio")


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_no_member_vanishes(kind, tmp_path):
    members = [(name, b"a") for name in ("a.wav", "a~2.wav", "./a.wav", "x\\.wav", "more/in.zip")]
    found = outcomes(WRITERS[kind](tmp_path / f"s.{kind}", members))
    assert found.pop("more/in.zip") == "nested_archive"
    assert list(found.values()) == [b"a"] * 4


def in_arrow(codec):
    return lambda content: pyarrow.compress(content, codec, asbytes=True)


def in_lzip(content):
    filters = [{"id": lzma.FILTER_LZMA1, "dict_size": 2**20}]
    packed = b"LZIP\1\x14" + lzma.compress(content, lzma.FORMAT_RAW, filters=filters)
    return packed + struct.pack("<IQQ", zlib.crc32(content), len(content), len(packed) + 20)


COMPRESSORS = {
    "tar.gz": gzip.compress,
    "TGZ": lambda content: gzip.compress(content[:9000]) + gzip.compress(content[9000:]),
    "tar.bz2": lambda content: bz2.compress(content, 1),
    "tar.xz": lzma.compress,
    "tar.lzma": lambda content: lzma.compress(content, lzma.FORMAT_ALONE),
    "tar.lz": in_lzip,
    "tar.zst": in_arrow("zstd"),
    "tar.lz4": in_arrow("lz4"),
    "tar.br": in_arrow("brotli"),
    "tar": gzip.compress,
    "txz": bytes,
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_tar_is_read_and_one_that_is_cut_off_says_so(suffix, tmp_path):
    members = {f"{n}.wav": random.Random(n).randbytes(150_000) for n in range(3)}
    plain = write_tar(tmp_path / "plain", [("BZh.json", b"{}"), *members.items()]).read_bytes()
    (path := tmp_path / f"s.{suffix}").write_bytes(packed := COMPRESSORS[suffix](plain))
    assert outcomes(path) == members
    with archives.opened(str(path), None) as (archive, _):
        items = list(archive.named_items())
        assert archive.content(items[1].position) == members["0.wav"]
    path.write_bytes(packed[:-50_000])
    found = outcomes(path)
    assert (found["0.wav"], found[""]) == (members["0.wav"], "damaged")


@pytest.mark.parametrize(("suffix", "head"), [("Z", b"\x1f\x9d\x90"), ("lzo", b"\x89LZO\0")])
def test_a_compression_that_cannot_be_read_is_named(suffix, head, tmp_path):
    (path := tmp_path / f"s.tar.{suffix}").write_bytes(head * 200)
    [failure] = listed(path)
    assert failure.reason == "unreadable" and "Decompress it first" in failure.message


def test_a_text_beside_a_member_is_its_column_txt(tmp_path):
    members = {
        "a.txt": "\ufeffÉté.\r\nDeux.\r\n".encode("utf-16-le"),
        "a.flac": b"a",
        "a.json": b'{"n": 1}',
        "b.flac": b"b",
    }
    found = listed(write_tar(tmp_path / "s.tar", members.items()))
    assert [work.audio.metadata for work in found] == [{"n": 1, "txt": "Été.\nDeux."}, {}]


RAMP = np.arange(-100, 100) / 128
STEREO = np.stack([RAMP, RAMP / 2])


@pytest.mark.parametrize(
    ("given", "kind", "frames"),
    [
        (RAMP, pyarrow.list_(pyarrow.float32()), RAMP),
        (RAMP, pyarrow.large_list(pyarrow.float64()), RAMP),
        (RAMP, pyarrow.list_(pyarrow.float64(), 200), RAMP),
        ((RAMP * 2**15).astype(int), pyarrow.list_(pyarrow.int64()), RAMP),
        (STEREO, pyarrow.list_(pyarrow.list_(pyarrow.float32())), STEREO.T),
        (STEREO.T, pyarrow.list_(pyarrow.list_(pyarrow.float32())), STEREO.T),
    ],
)
@pytest.mark.parametrize("is_flat", [False, True])
def test_rows_of_decoded_audio(given, kind, frames, is_flat, tmp_path):
    rows = [{"array": given.tolist(), "sampling_rate": rate} for rate in (8000, None)] + [None]
    audio = pyarrow.array(rows, pyarrow.struct({"array": kind, "sampling_rate": pyarrow.int64()}))
    path = tmp_path / "s.parquet"
    columns = dict(zip(rows[0], audio.flatten(), strict=True)) if is_flat else {"audio": audio}
    pyarrow.parquet.write_table(pyarrow.table({**columns, "n": [1, 2, 3]}), path)
    found = outcomes(path)
    samples, rate = soundfile.read(io.BytesIO(found.pop("0")))
    assert rate == 8000 and np.array_equal(samples, frames)
    assert found == {"1": "bad_sample_rate", "2": "no_audio"}
    assert listed(path)[0].audio.metadata == {"n": 1} | ({"sampling_rate": 8000} if is_flat else {})
