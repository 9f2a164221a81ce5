import zipfile

import pytest
from apache_beam.options.pipeline_options import DirectOptions

from beam_whisper._server.hardware import Hardware
from beam_whisper._sources.inputs import Inputs
from pipelines._runners import beam_options, local_workers


def chosen(path, *flags, batch_size=32, gpus=0, cores=16, gigabytes=64):
    options, machine = beam_options.checked(flags), Hardware(gpus, cores, False, gigabytes * 2**30)
    local_workers.choose(options, flags, Inputs.of(path), batch_size, machine)
    direct = options.view_as(DirectOptions)
    return direct.direct_num_workers, direct.direct_running_mode == "multi_processing"


def workers(*arguments, **more):
    count, in_processes = chosen(*arguments, **more)
    assert not in_processes
    return count


@pytest.mark.parametrize(
    ("files", "size", "expected"), [(1, 10**8, 1), (5, 10**5, 1), (2, 10**8, 8), (40, 10, 8)]
)
def test_only_a_small_job_gets_one_worker(tmp_path, files, size, expected):
    for number in range(files):
        with (tmp_path / f"{number}.wav").open("wb") as file:
            file.truncate(size)
    assert workers(tmp_path) == expected
    assert workers(tmp_path, "--direct_num_workers", "3") == 3
    assert workers(tmp_path, batch_size=1) == (1 if files == 1 else 8)


def test_an_archive_is_not_one_recording(tmp_path):
    zipfile.ZipFile(tmp_path / "calls.zip", "w").close()
    assert workers(tmp_path / "calls.zip") == 8


def test_beside_a_gpu_each_core_gets_a_process_as_far_as_memory_goes(tmp_path):
    zipfile.ZipFile(shard := tmp_path / "calls.zip", "w").close()
    assert chosen(shard, gpus=1) == (16, True)
    assert chosen(shard, gpus=1, cores=4) == (8, True)
    assert chosen(shard, gpus=1, gigabytes=24) == (12, True)
    assert chosen(shard, gpus=1, gigabytes=8) == (8, False)
    assert chosen(shard, "--direct_num_workers", "3", gpus=1) == (3, False)
