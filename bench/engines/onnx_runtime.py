"""ONNX Runtime, with every input and output bound beforehand."""

import logging
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime as ort

from ..machine import byte_products_saturate
from ..problem import Floats, Outputs, Problem, Runner
from . import onnx_graph

NAME = "ORT"


def open_session(model: bytes | Path) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bind(
    session: Any, feeds: Mapping[str, Any], outputs: list[Floats] | None = None
) -> tuple[Callable[[], object], list[Floats]]:
    """A call that reads the arrays of `feeds` in place, and the arrays that it writes."""
    arrays = outputs or session.run(None, feeds)
    binding = session.io_binding()
    # The binding holds only addresses, so it is given the arrays to keep alive.
    binding.arrays = [feeds, arrays]
    for name, array in feeds.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    for output, array in zip(session.get_outputs(), arrays, strict=True):
        binding.bind_output(output.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return partial(session.run_with_iobinding, binding), arrays


def _runner(problem: Problem, model: bytes) -> Runner:
    call, arrays = bind(open_session(model), onnx_graph.feeds(problem))

    def outputs() -> Outputs:
        for array in arrays:
            array.fill(0)
        call()
        return onnx_graph.read_outputs(problem, arrays)

    return Runner(call, outputs)


def runners(problem: Problem) -> dict[str, Runner]:
    if problem.case.cell not in onnx_graph.CELLS:
        return {}
    return {NAME: _runner(problem, onnx_graph.build(problem).SerializeToString())}


def int8_runner(problem: Problem) -> Runner:
    """The LSTM as ONNX Runtime's own tool quantises it.

    Without VNNI its sums saturate unless the weights are cut to 7 bits, which costs no time.
    """
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # Advice on pre-processing, which has nothing to do here.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(
            onnx_graph.build(problem),
            path,
            op_types_to_quantize=["LSTM"],
            reduce_range=byte_products_saturate(),
        )
        model = path.read_bytes()
    if b"DynamicQuantizeLSTM" not in model:
        raise RuntimeError("ONNX Runtime left the LSTM in float32")
    return _runner(problem, model)
