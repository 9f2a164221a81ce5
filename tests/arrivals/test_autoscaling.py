import time
import uuid

import apache_beam as beam
import pytest
from apache_beam.metrics.execution import MetricsEnvironment
from apache_beam.metrics.metricbase import MetricName
from apache_beam.ml.inference.autoscaling_metrics import AutoscalingMetricConfig

from beam_whisper import Transcribe, VLLMWhisperModelHandler
from beam_whisper._core.errors import UsageError
from tests.helpers import SAMPLES, wait_for


def published(tag):
    name = MetricName("BeamML_ModelManager", f"num_loaded_models_{tag}")
    return MetricsEnvironment.process_wide_container().get_distribution(name).get_cumulative().sum


def handler_with(stand_in, **config):
    config = AutoscalingMetricConfig(poll_interval_secs=0.05, **config)
    return VLLMWhisperModelHandler("stand-in", server_url=stand_in.url, autoscaling_config=config)


def test_the_signal_has_the_tag_that_dataflow_looks_up(stand_in):
    handler = VLLMWhisperModelHandler("stand-in", server_url=stand_in.url)
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([str(SAMPLES / "welcome.flac")]) | Transcribe(handler)
    steps = pipeline.to_runner_api().components.transforms.values()
    [tag] = {step.annotations.get("model_identifier") for step in steps} - {None}
    assert wait_for(lambda: published(tag.decode())) == 32


@pytest.mark.slow
def test_it_counts_recordings_and_not_their_windows(stand_in):
    tag = uuid.uuid4().hex
    handler = handler_with(stand_in, tag=tag, multiplier=100, aggregation="window_mean")
    stand_in.script = lambda asked: time.sleep(0.2)
    began = time.monotonic()
    for _ in range(3):
        handler.run_inference([SAMPLES / "lighthouse.ogg"], handler.load_model())
    in_five_minutes = 3 * 300 / (time.monotonic() - began)
    assert len(stand_in.asked) >= 6
    wait_for(lambda: published(tag) == pytest.approx(100 * in_five_minutes, rel=0.3), 10)


def test_a_function_of_ones_own_gets_the_servers_port(stand_in):
    tag = uuid.uuid4().hex
    handler = handler_with(stand_in, tag=tag, load_signal_fn=lambda port: port)
    handler.run_inference([SAMPLES / "welcome.flac"], handler.load_model())
    assert wait_for(lambda: published(tag)) == stand_in.server_port


def test_a_wrong_config_is_refused_at_once(stand_in):
    with pytest.raises(ValueError, match="aggregation"):
        handler_with(stand_in, aggregation="median")
    with pytest.raises(UsageError, match="AutoscalingMetricConfig"):
        VLLMWhisperModelHandler("stand-in", autoscaling_config={"multiplier": 2})
