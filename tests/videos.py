import av
import numpy as np

from tests.helpers import RATE, speech


def write_video(path, sample="voicemail.mp3"):
    """A WebM file of one grey picture a second, with speech."""
    samples = speech(sample)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format="webm") as video:
        pictures = video.add_stream("libvpx", rate=1, width=160, height=90)
        sound = video.add_stream("libopus", rate=RATE, layout="mono")
        grey = np.full((90, 160, 3), 128, np.uint8)
        for _ in range(len(samples) // RATE + 1):
            video.mux(pictures.encode(av.VideoFrame.from_ndarray(grey)))
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.rate, frame.pts = RATE, 0
        video.mux([*pictures.encode(None), *sound.encode(frame), *sound.encode(None)])
    return path


def write_silent_film(path):
    """With no sound track at all."""
    with av.open(str(path), "w", format="webm") as video:
        pictures = video.add_stream("libvpx", rate=1, width=160, height=90)
        frame = av.VideoFrame.from_ndarray(np.full((90, 160, 3), 128, np.uint8))
        video.mux([*pictures.encode(frame), *pictures.encode(None)])
    return path
