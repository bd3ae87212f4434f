"""MFE, MFCC and the spectrogram, which share most of their settings."""

import math
from dataclasses import replace

import numpy as np

from viperlite_tools.front_ends.edge_impulse.audio_lowering import can_write
from viperlite_tools.front_ends.edge_impulse.audio_settings import (
    Cepstra,
    Decibels,
    Frames,
    Stretched,
)
from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_type
from viperlite_tools.front_ends.edge_impulse.mel import mel_filters
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator
from viperlite_tools.graph.limits import MAX_FFT_LENGTH

PCM_EXPONENT = -15  # scales 16-bit samples to between -1 and 1
MFE_EMPHASIS = 0.98
OLD_LOW_HERTZ = 300  # what a low frequency of 0 stands for before version 4
MAX_FRAMES = 2000
MAX_FILTERS = 512
MAX_WIDTH = 2001
FLOORS_DB = (-300, 10)


@block_type("mfe", audio=True)
def mfe(block: Block) -> list[Operator]:
    _check_version(block)
    if block.version < 3:
        frames = _frames(block, _whole_rate(block))
        return _operators(
            block, Stretched(frames, _mel_filters(block, frames), _width(block, least=1))
        )
    frames = replace(
        _frames(block, _whole_rate(block)), exponent=PCM_EXPONENT, emphasis=MFE_EMPHASIS
    )
    return _operators(
        block, Decibels(frames, _mel_filters(block, frames), _floor(block), ceiling=1)
    )


@block_type("spectrogram", audio=True)
def spectrogram(block: Block) -> list[Operator]:
    _check_version(block)
    frames = _frames(block, block.rate)
    if block.version < 3:
        return _operators(block, Stretched(frames, None, width=0))
    if block.version == 3:
        frames = replace(frames, exponent=PCM_EXPONENT, spares_small=True)
    return _operators(
        block, Decibels(frames, None, _floor(block), 1 if block.version == 3 else math.inf)
    )


@block_type("mfcc", audio=True)
def mfcc(block: Block) -> list[Operator]:
    _check_version(block)
    emphasis, delay = float(block.settings["pre_cof"]), int(block.settings.get("pre_shift", 1))
    if not -1 <= emphasis <= 1:
        raise block.refuse(f"its pre-emphasis coefficient is {emphasis:g}, not from -1 to 1")
    if delay < 1:
        raise block.refuse(f"its pre-emphasis shift is {delay}, not 1 or more")
    frames = replace(_frames(block, _whole_rate(block)), emphasis=emphasis, delay=delay)
    filters = _mel_filters(block, frames)
    count = min(int(block.settings["num_cepstral"]), len(filters))
    return _operators(block, Cepstra(frames, filters, count, _width(block, least=0)))


def _operators(block: Block, settings: Decibels | Stretched | Cepstra) -> list[Operator]:
    block.check_size(settings.frames.count * settings.row_size)
    features = (
        block.network_input
        if block.network_input and can_write(block.network_input)
        else block.features()
    )
    return [signal_operator(block.kind.upper(), [block.samples], [features], settings=settings)]


def _check_version(block: Block) -> None:
    if block.version not in range(1, 5):
        raise block.refuse(
            f"it is version {block.version}, "
            f"and viperlite knows {block.kind.upper()} versions 1 to 4"
        )


def _width(block: Block, least: int) -> int:
    """Of the sliding window that normalises. 0 is none."""
    width = max(0, int(block.settings["win_size"]))
    if not least <= width <= MAX_WIDTH or (width and width % 2 == 0):
        raise block.refuse(
            f"its normalisation window is {width}, not an odd number up to {MAX_WIDTH}"
        )
    return width


def _whole_rate(block: Block) -> int:
    """MFE and MFCC drop the fraction of a rate such as 62.5 Hz."""
    return max(1, int(block.rate))


def _frames(block: Block, rate: float) -> Frames:
    if len(block.axes) != 1:
        raise block.refuse(f"it reads {len(block.axes)} axes. Give each axis a block of its own")
    fft_length = int(block.settings["fft_length"])
    if not 4 <= fft_length <= MAX_FFT_LENGTH or fft_length.bit_count() != 1:
        raise block.refuse(
            f"its FFT length is {fft_length}, not a power of two from 4 to {MAX_FFT_LENGTH}"
        )
    length, hop = (_samples_in(block, rate, name) for name in ("frame_length", "frame_stride"))
    if length < 1 or hop < 1:
        raise block.refuse(f"its frames are {length} samples long, and {hop} apart")
    window = block.samples.shape[0]
    count = (window - length) // hop + 1
    if block.version == 1:
        count -= 1  # it leaves out the last frame
    if not 1 <= count <= MAX_FRAMES:
        raise block.refuse(f"its window holds {max(count, 0):,} frames, not 1 to {MAX_FRAMES:,}")
    return Frames(block.axes[0], count, length, min(hop, window), fft_length)


def _samples_in(block: Block, rate: float, setting: str) -> int:
    """Version 1 rounds to the nearest. The others round up, unless the excess is only noise."""
    count = float(np.float32(rate) * np.float32(block.settings[setting]))
    least_excess = 0.5 if block.version == 1 else 0.001
    return math.ceil(count) if count % 1 >= least_excess else math.floor(count)


def _floor(block: Block) -> float:
    floor, (lowest, highest) = float(block.settings["noise_floor_db"]), FLOORS_DB
    if not lowest <= floor <= highest:
        raise block.refuse(f"its noise floor is {floor:g} dB, not from {lowest} to {highest}")
    return floor


def _mel_filters(block: Block, frames: Frames) -> np.ndarray:
    count = int(block.settings["num_filters"])
    if not 2 <= count <= MAX_FILTERS:
        raise block.refuse(f"it has {count} filters, not 2 to {MAX_FILTERS}")
    rate = _whole_rate(block)
    low = block.settings["low_frequency"] or (OLD_LOW_HERTZ if block.version < 4 else 0)
    high = block.settings["high_frequency"] or rate // 2
    if not 0 <= low < high <= rate / 2:
        raise block.refuse(f"its band, {low:g} to {high:g} Hz, is not within 0 to {rate / 2:g} Hz")
    # Before version 4 the filters land at half the frequencies that they are meant for.
    span = 1 + (frames.fft_length if block.version >= 4 else frames.bins)
    is_early_mfe = block.kind == "mfe" and block.version < 3
    return mel_filters(count, low, high, frames.bins, span, rate, keeps_points=not is_early_mfe)
