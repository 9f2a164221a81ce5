"""How many workers a run on this machine gets, unless the user has said."""

import itertools
from collections.abc import Sequence

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions

from beam_whisper._core import storage
from beam_whisper._server.hardware import Hardware
from beam_whisper._sources import archives, folders
from beam_whisper._sources.inputs import Inputs

_MAX_FILES = 32
_MAX_BYTES = 2**21
_MEMORY_OF_A_PROCESS = 2 * 2**30  # with its decoders, and room to spare
_MAX_PROCESSES_FOR_A_GPU = 32
_THREADS_OF_A_STREAM_ON_A_GPU = 64


def choose(
    options: PipelineOptions,
    beam_flags: Sequence[str],
    inputs: Inputs,
    batch_size: int,
    machine: Hardware,
) -> None:
    direct = options.view_as(DirectOptions)
    if any(flag.startswith("--direct") for flag in beam_flags):
        return
    if _is_small(inputs, min(batch_size, _MAX_FILES)):
        # The runner sets up every step for every worker, which takes longer than a short clip.
        direct.direct_num_workers = 1
    elif machine.gpus:
        # One process cannot feed a GPU. Each also waits for the end of its batch, so there are
        # no fewer of them than there would be threads.
        wanted = max(direct.direct_num_workers, machine.cores)
        room = machine.free_memory // _MEMORY_OF_A_PROCESS
        if room >= direct.direct_num_workers:
            direct.direct_running_mode = "multi_processing"
            direct.direct_num_workers = min(wanted, room, _MAX_PROCESSES_FOR_A_GPU * machine.gpus)


def choose_for_a_stream(
    options: PipelineOptions, beam_flags: Sequence[str], machine: Hardware
) -> None:
    """Each thread has one recording under way, and a GPU needs many."""
    if machine.gpus and not any(flag.startswith("--direct") for flag in beam_flags):
        options.view_as(DirectOptions).direct_num_workers = _THREADS_OF_A_STREAM_ON_A_GPU


def _is_small(inputs: Inputs, most_files: int) -> bool:
    """One recording or one batch of short ones, if that can be seen at a glance."""
    if inputs.manifests or any(map(storage.is_remote, inputs.paths)):
        return False
    listing = (
        item for place in inputs.places() for item in folders.list_input(place.path, place.output)
    )
    first = list(itertools.islice(listing, most_files + 1))
    files = [item for item in first if isinstance(item, storage.Entry)]
    if len(first) > most_files or any(archives.is_archive(file.path) for file in files):
        return False
    return len(files) == 1 or sum(file.size for file in files) <= _MAX_BYTES
