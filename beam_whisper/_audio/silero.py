"""The Silero speech model, rearranged for long runs of frames.

ONNX Runtime convolves each frame's four steps on their own, which takes most of the time. As
matrix products over all frames, the same layers are several times faster.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from beam_whisper._audio import silero_file

State = tuple[np.ndarray, np.ndarray]
FIRST_STATE: State = (np.zeros((1, 1, 128), np.float32),) * 2
_FEATURES = "/Transpose_output_0"  # what the recurrent layer takes
_STRIDES = (1, 2, 2, 1)
_SPECTRUM_WIDTH, _SPECTRUM_HOP, _PADDING = 256, 128, 64
# The first layer is a Fourier transform. NumPy's stays in float32 only if it scales its result.
_TAPER = (np.hanning(_SPECTRUM_WIDTH + 1)[:-1] * _SPECTRUM_WIDTH).astype(np.float32)


def score(frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
    """Takes frames of 512 samples, each led by the 64 before it."""
    return _model().score(frames, state)


class _Model:
    def __init__(self) -> None:
        # A process that only reads headers has no use for these.
        import onnx
        import onnxruntime

        whole = onnx.load(silero_file.path())
        weights = {t.name: onnx.numpy_helper.to_array(t) for t in whole.graph.initializer}
        # Each is shaped (taps, inputs, outputs).
        self._layers = [
            (weights[f"encoder.{n}.weight"].T.copy(), weights[f"encoder.{n}.bias"], stride)
            for n, stride in enumerate(_STRIDES)
        ]
        extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(whole))
        rest = extractor.extract_model([_FEATURES, "h", "c"], ["speech_probs", "hn", "cn"])
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.inter_op_num_threads = options.intra_op_num_threads = 1
        self._rest = onnxruntime.InferenceSession(
            rest.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def score(self, frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        padded = np.pad(frames, ((0, 0), (0, _PADDING)), "reflect")
        steps = sliding_window_view(padded, _SPECTRUM_WIDTH, axis=1)[:, ::_SPECTRUM_HOP]
        features = np.abs(np.fft.rfft(steps * _TAPER, norm="forward"))
        for kernel, bias, stride in self._layers:
            features = np.maximum(_convolved(features, kernel, stride) + bias, 0)
        inputs = {_FEATURES: features, "h": state[0], "c": state[1]}
        scores, hidden, cell = self._rest.run(None, inputs)
        return scores, (hidden, cell)


_model = functools.cache(_Model)


def _convolved(features: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """Of (frames, steps, channels), by three taps. Those that lie on the padding are left out."""
    frames, steps, _ = features.shape
    outputs = []
    for centre in range(0, steps, stride):
        first, after = max(centre - 1, 0), min(centre + 2, steps)
        taps = kernel[first - centre + 1 : after - centre + 1]
        outputs.append(
            features[:, first:after].reshape(frames, -1) @ taps.reshape(-1, taps.shape[2])
        )
    return np.stack(outputs, axis=1)
