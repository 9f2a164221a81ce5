"""What a Dataflow job asks for: its machines and GPUs, how many at most, and for how long."""

from apache_beam.options.pipeline_options import (
    DebugOptions,
    GoogleCloudOptions,
    PipelineOptions,
    StandardOptions,
    WorkerOptions,
)

from beam_whisper._core.errors import UsageError
from pipelines._cli.program import say
from pipelines._runners import accelerators

_DISK_GB, _MIN_DISK_GB = 100, 50
# Dataflow's own limits are 2,000 workers and 10 days.
_MAX_WORKERS, _MAX_SECONDS = 10, 24 * 3600
_BUNDLES, _BUNDLES_AT_ONCE = "max_active_bundles_per_worker", 8  # as the threads of a local run
_ACCELERATOR, _TIME_LIMIT = "worker_accelerator", "max_workflow_runtime_walltime_seconds"


def ask_for_gpus(options: PipelineOptions, right_fitting: bool) -> str:
    """Gives the accelerator. With right fitting, it is left for inference to carry as a hint."""
    workers = options.view_as(WorkerOptions)
    if any("accelerator" in hint for hint in options.view_as(StandardOptions).resource_hints):
        raise UsageError(
            "A resource hint here would give every step a GPU. Ask for the GPU with "
            "--dataflow_service_options, and add --right_fitting to give it to inference alone."
        )
    if (workers.disk_size_gb or _DISK_GB) < _MIN_DISK_GB:
        raise UsageError(f"--disk_size_gb must be {_MIN_DISK_GB} or more for the image and driver.")
    asked = _take_service_option(options, _ACCELERATOR) or ""
    gpus, machine = accelerators.fitted(asked, workers.machine_type)
    # Else each process has a container of its own, and would start a server of its own.
    options.view_as(DebugOptions).add_experiment("use_sibling_sdk_workers")
    if accelerators.FLEX_START in gpus and options.view_as(StandardOptions).streaming:
        raise UsageError(f"{accelerators.FLEX_START} is for batch jobs. Choose another machine.")
    if not right_fitting:
        workers.machine_type = machine
        _add_service_option(options, _ACCELERATOR, gpus)
        return gpus
    if accelerators.FLEX_START in gpus:
        raise UsageError(f"Dataflow cannot combine --right_fitting and {accelerators.FLEX_START}.")
    workers.machine_type = None
    gpu_type, count, others = gpus.split(";", 2)  # Dataflow minds their order
    return f"{gpu_type};{count};machine_type:{machine};{others}"


def set_up_streaming(options: PipelineOptions, right_fitting: bool) -> dict[str, str]:
    """Gives the resource hints for inference."""
    options.view_as(GoogleCloudOptions).enable_streaming_engine = True
    if right_fitting:
        options.view_as(DebugOptions).add_experiment("enable_streaming_rightfitting")
    # Without this hint Dataflow scales by the CPU, which a busy GPU leaves idle. Left among the
    # options, it would be added up for each transform that a step is nested in.
    standard, count = options.view_as(StandardOptions), str(_BUNDLES_AT_ONCE)
    for hint in list(standard.resource_hints):
        name, _, value = hint.partition("=")
        if name.lower().replace("_", "") == _BUNDLES.replace("_", ""):
            standard.resource_hints.remove(hint)
            count = value
    return {_BUNDLES: count}


def do_without_gpus(options: PipelineOptions, reason: str) -> None:
    workers = options.view_as(WorkerOptions)
    _take_service_option(options, _ACCELERATOR)
    if accelerators.comes_with_gpus(workers.machine_type):
        workers.machine_type = None
    say(f"Accelerator:  none, as {reason}")


def set_limits(options: PipelineOptions) -> None:
    workers = options.view_as(WorkerOptions)
    workers.disk_size_gb = workers.disk_size_gb or _DISK_GB
    count = _count_workers(options)
    say(f"Machine type: {workers.machine_type or 'the default'}, {workers.disk_size_gb} GB of disk")
    say(f"Workers:      {count}")
    if options.view_as(StandardOptions).streaming:
        say("Time limit:   none. The job runs, and is paid for, until you drain it")
        return
    seconds = _take_service_option(options, _TIME_LIMIT) or str(_MAX_SECONDS)
    if not (seconds.isdecimal() and int(seconds)):
        raise UsageError(f"{_TIME_LIMIT} must be a whole number above 0, not {seconds!r}.")
    _add_service_option(options, _TIME_LIMIT, seconds)
    say(f"Time limit:   {int(seconds) / 3600:.3g} hours ({_TIME_LIMIT}={seconds})")


def _count_workers(options: PipelineOptions) -> str:
    """Sets their number or its cap, and says which."""
    workers = options.view_as(WorkerOptions)
    asked = options.view_as(GoogleCloudOptions).dataflow_service_options or ()
    is_flex_start = any(accelerators.FLEX_START in option for option in asked)
    if not is_flex_start and workers.autoscaling_algorithm != "NONE":
        cap = workers.max_num_workers or max(_MAX_WORKERS, workers.num_workers or 0)
        workers.max_num_workers = cap
        return f"at most {cap} (--max_num_workers)"
    # The job keeps the workers that it starts with. All are paid for, so our own cap is no default.
    workers.num_workers = workers.num_workers or workers.max_num_workers or 1
    workers.max_num_workers = workers.max_num_workers or workers.num_workers
    workers.autoscaling_algorithm = "NONE"
    reason = "Flex-start does not autoscale" if is_flex_start else "autoscaling is off"
    return f"{workers.num_workers} throughout, as {reason} (--num_workers)"


def _take_service_option(options: PipelineOptions, name: str) -> str | None:
    """Removes it, and gives its last value. A template passes these as experiments."""
    values = []
    for view, attribute in (
        (options.view_as(GoogleCloudOptions), "dataflow_service_options"),
        (options.view_as(DebugOptions), "experiments"),
    ):
        given = getattr(view, attribute) or []
        named = [option for option in given if option.startswith(f"{name}=")]
        setattr(view, attribute, [option for option in given if option not in named])
        values += [option.partition("=")[2] for option in named]
    return values[-1] if values else None


def _add_service_option(options: PipelineOptions, name: str, value: str) -> None:
    cloud = options.view_as(GoogleCloudOptions)
    cloud.dataflow_service_options = [*(cloud.dataflow_service_options or ()), f"{name}={value}"]
