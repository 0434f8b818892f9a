"""Launches a kernel of our own. Its C++ is compiled for the chip's cores, and never runs on the host."""

from collections.abc import Sequence
from typing import Any

import ttnn

_UNPACK_MODES = 64  # ttnn wants one for each buffer that any chip can have


def launch_kernel(
    inputs: Sequence[Any],
    *,
    device: Any,
    results: Sequence[Any],
    cores: Any,
    buffers: Sequence[Any],
    full_dst: bool,
    sources: Sequence[str],
    overwrites: Sequence[Any] = (),
) -> Any:
    """A result is (shape, dtype, memory config), a buffer (dtype, tiles, bytes a tile, whether it goes whole to DST).

    `sources` are the reader, the compute thread and the writer. `overwrites` pairs results with inputs to reuse.
    """
    reused = {result: inputs[given] for result, given in overwrites}
    outputs = [
        reused[index]
        if index in reused
        else ttnn.allocate_tensor_on_device(ttnn.Shape(shape), dtype, ttnn.TILE_LAYOUT, device, memory)
        for index, (shape, dtype, memory) in enumerate(results)
    ]
    tensors = [*inputs, *outputs]
    layouts = [word for tensor in tensors for word in ttnn.TensorAccessorArgs(tensor).get_compile_time_args()]
    addresses = [tensor.buffer_address() for tensor in tensors]
    compute = ttnn.ComputeConfigDescriptor(
        math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True, dst_full_sync_en=full_dst
    )
    modes, rings = [ttnn.UnpackToDestMode.Default] * _UNPACK_MODES, []
    for index, (dtype, tiles, page, is_direct) in enumerate(buffers):
        if is_direct:  # else a 32-bit value passes through the matrix unit's 19 bits
            modes[index] = ttnn.UnpackToDestMode.UnpackToDestFp32
        form = ttnn.CBFormatDescriptor(buffer_index=index, data_format=dtype, page_size=page)
        rings.append(ttnn.CBDescriptor(total_size=tiles * page, core_ranges=cores, format_descriptors=[form]))
    compute.unpack_to_dest_mode = modes
    threads = [
        ttnn.KernelDescriptor(
            kernel_source=source,
            source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
            core_ranges=cores,
            compile_time_args=[] if config is compute else layouts,
            common_runtime_args=[] if config is compute else addresses,
            config=config,
        )
        for source, config in zip(sources, (ttnn.ReaderConfigDescriptor(), compute, ttnn.WriterConfigDescriptor()))
    ]
    program = ttnn.ProgramDescriptor(kernels=threads, semaphores=[], cbs=rings)
    ttnn.generic_op(tensors if inputs else outputs * 2, program)  # it insists on two tensors
    return outputs if len(outputs) > 1 else outputs[0]
