"""Linear layers in int8 on an x86 CPU.

Weights are quantised by column and inputs by row, so no window affects another's result.
"""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from vllm import _custom_ops as ops
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

from beam_whisper._aligner.torch_backend import TorchBackend
from beam_whisper._server.hardware import cpu_flags

Multiply = Callable[[Tensor, Tensor | None], Tensor]  # takes the inputs and the bias
Kernel = Callable[[Tensor], Multiply]  # takes the weights, shaped (inputs, outputs)
_MIN_OUTPUTS = 256  # fewer are the odds of languages, which cost little and decide much
_MIN_VOCABULARY = 50_000  # its table is a third of the weights, and now only looked up


class Backend(TorchBackend):
    """For the aligner."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(torch.device("cpu"), torch.float32)
        self._kernel = kernel

    def tensor(self, array: np.ndarray) -> Tensor:
        tensor = super().tensor(array)
        return tensor.half() if array.ndim == 2 and len(array) > _MIN_VOCABULARY else tensor

    def linear(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
        if len(weight) < _MIN_OUTPUTS:
            return super().linear(weight.float(), bias)
        multiply = self._kernel(weight.T)
        return lambda inputs: multiply(inputs, bias)


def replace(layer: Any, kernel: Kernel) -> None:
    """Takes any of vLLM's modules, and changes it if it is a plain linear layer."""
    if isinstance(layer, LinearBase) and isinstance(layer.quant_method, UnquantizedLinearMethod):
        # vLLM has packed the weights away by now; multiplying by the identity gets them back.
        with torch.inference_mode():
            identity = torch.eye(layer.input_size_per_partition, dtype=layer.params_dtype)
            multiply = kernel(layer.cpu_linear(identity, layer.weight, None))
    elif isinstance(layer, ParallelLMHead):
        multiply = kernel(layer.weight.data.T)
        layer.weight.data = layer.weight.data.half()
    else:
        return
    layer.cpu_linear = lambda inputs, _, bias: multiply(inputs, bias)


def by_onednn(weight: Tensor) -> Multiply:
    """It runs on torch's threads."""
    quantised, scales = _quantised(weight)
    dtype = weight.dtype
    handler = ops.create_onednn_scaled_mm(
        quantised.T.contiguous().T, scales, dtype, True, False, 32
    )

    def multiply(inputs: Tensor, bias: Tensor | None, _: Tensor = scales) -> Tensor:
        # oneDNN holds a pointer to the scales, not a copy, so the default above keeps them alive.
        values, row_scales = _quantised_rows(inputs)
        output = torch.empty(len(values), handler.n, dtype=dtype)
        ops.onednn_scaled_mm(handler, values, output, row_scales, None, None, bias)
        return output.view(*inputs.shape[:-1], handler.n)

    return multiply


def by_onnxruntime(weight: Tensor, threads: int) -> Multiply:
    """For float32 and small models: it is faster, but each layer has threads of its own."""
    quantised, scales = _quantised(weight)
    constants = {
        "weight": quantised.contiguous().numpy(),
        "one": np.array(1, np.float32),
        "scales": scales.numpy(),
        "zero": np.array(128, np.uint8),
    }
    graph = helper.make_graph(
        [
            helper.make_node(
                "MatMulIntegerToFloat", ["x", *constants], ["y"], domain="com.microsoft"
            )
        ],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [None, len(weight)])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=9, opset_imports=operators)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads, options.intra_op_num_threads = 1, threads
    options.enable_cpu_mem_arena = False  # or each layer would keep its largest output
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with tempfile.NamedTemporaryFile() as file:  # given as bytes, the model would be kept twice
        onnx.save(model, file.name, "protobuf")
        session = onnxruntime.InferenceSession(file.name, options, ["CPUExecutionProvider"])

    def multiply(inputs: Tensor, bias: Tensor | None) -> Tensor:
        values, row_scales = _quantised_rows(inputs)
        [product] = session.run(None, {"x": values.numpy().view(np.uint8) ^ 128})
        output = torch.from_numpy(product)
        if bias is None:
            output.mul_(row_scales)
        else:
            torch.addcmul(bias, output, row_scales, out=output)
        return output.view(*inputs.shape[:-1], -1)

    return multiply


def _quantised(weight: Tensor) -> tuple[Tensor, Tensor]:
    weight = weight.float()
    peaks = weight.abs().amax(dim=0)
    if "avx512_vnni" not in cpu_flags():
        # Neighbouring products are then added in 16 bits, so each pair's sum must fit int8 too.
        peaks = peaks.maximum((weight[0::2] + weight[1::2]).abs().amax(dim=0))
    scales = peaks.clamp_min(1e-8) / 127
    return (weight / scales).round().to(torch.int8), scales


def _quantised_rows(inputs: Tensor) -> tuple[Tensor, Tensor]:
    rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    values, scales, _ = ops.onednn_scaled_int8_quant(rows, None, None, True)
    return values, scales
