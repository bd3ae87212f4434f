"""Edge Impulse's MFE, MFCC and spectrogram blocks. They quantise features as they make them."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.impulse.frame import POINT
from viperlite_tools.front_ends.edge_impulse.audio_settings import (
    FULL_SCALE_DB,
    Cepstra,
    Decibels,
    Stretched,
)
from viperlite_tools.front_ends.edge_impulse.frame_steps import FrameSteps, level
from viperlite_tools.front_ends.edge_impulse.waves import Wave
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts, slices

SIGNATURE = "int16|float32 -> int8|float32"
MAX_FEATURE = (1 << 30) - 1


def can_write(tensor: Tensor) -> bool:
    """Whether a block can put its features straight into a network's input."""
    return tensor.dtype == "float32" or (tensor.dtype == "int8" and 2**-18 < tensor.scale < 2**10)


@lowering("MFE SPECTROGRAM", SIGNATURE, options=("settings",))
def lower_powers(op: Operator, program: Program) -> None:
    settings: Decibels | Stretched = op.options["settings"]
    if isinstance(settings, Stretched):
        _lower_stretched(op, program, settings)
    else:
        _lower_decibels(op, program, settings)


def _lower_stretched(op: Operator, program: Program, settings: Stretched) -> None:
    size, frames, is_quantized = op.output.size, settings.frames.count, op.output.dtype == "int8"
    wave, steps = Wave.scratch(program, size), FrameSteps(program, op.inputs[0], settings.frames)
    steps.start()
    with program.repeat(frames):
        steps.next_energies(settings.filters, wave.values)
    wave.load(wave.values, size)
    mirrored = settings.frames.mirrored(settings.width)
    sliding_cycles = 250 * len(mirrored) * settings.row_size if settings.width else 0
    program.step(
        kernel("impulse.frame_stretch", sliding=settings.width > 0, quantized=is_quantized),
        cycles=(330 if is_quantized else 480) * size + sliding_cycles,
        wave=wave.address,
        row_size=settings.row_size,
        frames=frames,
        means=program.scratch(4 * frames, "means"),
        mirrored=mirrored.astype("<u2"),
        width=settings.width,
        **_feature_fields(program, op.output),
    )


def _lower_decibels(op: Operator, program: Program, settings: Decibels) -> None:
    is_mfe, is_quantized = settings.filters is not None, op.output.dtype == "int8"
    steps = FrameSteps(program, op.inputs[0], settings.frames)
    steps.start()
    with program.repeat(settings.frames.count):
        levels = steps.next_levels(settings.filters)
        program.step(
            kernel("impulse.frame_decibels", in_256ths=is_mfe, quantized=is_quantized),
            cycles=(330 if is_quantized else 480) * settings.row_size,
            status=steps.status,
            levels=levels,
            count=settings.row_size,
            floor=level(10 ** (settings.floor_db / 10)),
            gain=round(10 * math.log10(2) / (FULL_SCALE_DB - settings.floor_db) * 2**30),
            ceiling=int(min(settings.ceiling * 2**POINT, MAX_FEATURE)),
            **_feature_fields(program, op.output),
        )


@lowering("MFCC", SIGNATURE, options=("settings",))
def lower_cepstra(op: Operator, program: Program) -> None:
    settings: Cepstra = op.options["settings"]
    cepstra = program.scratch(4 * op.output.size, "cepstra")
    # Rounding the running sums keeps each row's total, so that loudness does not leak into it.
    sums = np.round(np.cumsum(settings.matrix, axis=1) * math.log(2) * 2**15)
    matrix = np.diff(sums, prepend=0).astype("<i2")
    steps = FrameSteps(program, op.inputs[0], settings.frames)
    steps.start()
    with program.repeat(settings.frames.count):
        levels = steps.next_levels(settings.bands, either_sign=settings.width > 0)
        for part in parts(settings.row_size, BLOCK_BYTES // matrix[0].nbytes):
            program.step(
                kernel("impulse.frame_cepstra"),
                cycles=64 * matrix[part].size,
                status=steps.status,
                levels=levels,
                level_count=matrix.shape[1],
                matrix=matrix[part],
                cepstra=cepstra + 4 * settings.frames.count * part.start,
                count=len(part),
                frames=settings.frames.count,
            )
    _normalise(program, settings, cepstra, op.output)


def _normalise(program: Program, settings: Cepstra, cepstra: Address, features: Tensor) -> None:
    frames, is_quantized = settings.frames.count, features.dtype == "int8"
    centred = program.scratch(4 * frames, "centred")
    root, root_exponent = math.frexp(math.sqrt(settings.width))
    cycles = 250 * frames + (820 * len(settings.mirrored) + 900 * frames if settings.width else 0)
    for part in slices(settings.row_size, cycles):
        program.step(
            kernel("impulse.frame_normalise", sliding=settings.width > 0, quantized=is_quantized),
            cycles=cycles * len(part),
            cepstra=cepstra + 4 * frames * part.start,
            centred=centred,
            count=len(part),
            row_size=settings.row_size,
            frames=frames,
            mirrored=settings.mirrored.astype("<u2"),
            width=settings.width,
            top_bit=min(28, (60 - settings.width.bit_length()) // 2),
            root=round(root * 2**30),
            root_exponent=root_exponent,
            **_feature_fields(program, features, part.start),
        )


def _feature_fields(
    program: Program, features: Tensor, first: int = 0
) -> dict[str, Address | int]:
    fraction, exponent = math.frexp(2 / 2**POINT / features.scale)
    return {
        "dst": program.address(features) + first * width_of(features),
        "multiplier": round(fraction * 2**30),
        "shift": -exponent,
        "zero_point": features.zero_point,
    }
