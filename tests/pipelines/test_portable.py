from beam_whisper._server import hardware
from pipelines._runners import beam_options
from tests.pipelines import cluster


def test_a_clusters_flags_pass_and_local_paths_are_questioned(run, recordings):
    result = run("--input", recordings, "--runner", cluster.NAME, "--slot_count=4")
    assert result.counts == (2, 0, 0)
    assert "unchecked: --slot_count" in result.err
    assert f"--input {recordings} is a local path" in result.err


def test_flinks_own_flags_reach_its_job_server():
    options = beam_options.checked(["--runner=FlinkRunner", "--slot_count=4"])
    assert options.get_all_options(retain_unknown_options=True)["slot_count"] == "4"


def test_a_typo_of_our_flag_is_still_refused(run, recordings):
    result = run("--input", recordings, "--runner", "SparkRunner", "--langauge=de", status=2)
    assert "--language" in result.err


def test_the_launchers_hardware_does_not_choose_the_model(command, recordings, monkeypatch):
    monkeypatch.delattr(hardware, "detect")
    flags = ("--input", recordings, "--output", recordings.parent / "out", "--plan")
    assert "whisper-large-v3-turbo (the default on a" in command(*flags, "--runner=FlinkRunner").out
