from tests.shards import write_tar
from tests.videos import write_silent_film, write_video


def test_a_video_with_no_sound_is_reported_once_and_tried_again_when_it_changes(
    run, recordings, tmp_path
):
    film = write_silent_film(recordings / "film.webm")
    write_tar(recordings / "s.tar", [("film.webm", film.read_bytes())])
    first = run("--input", recordings, recordings / "s.tar", status=3)
    assert {name: row["reason"] for name, row in first.failures.items()} == {
        "film.webm": "no_audio",
        "s.tar/film.webm": "no_audio",
    }
    assert run("--input", recordings, recordings / "s.tar").counts == (0, 2, 0)
    moved = recordings.rename(tmp_path / "moved")
    assert run("--input", moved, moved / "s.tar").counts == (0, 2, 0)
    write_video(moved / "film.webm")
    assert run("--input", moved).counts == (1, 2, 0)
