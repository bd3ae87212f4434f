"""How integer weights are stored for a chip's inner loops, as its back end's `Tuning` asks.

Arrays go in and arrays come out. The lowerings decide which filters a step takes, and know
nothing of the order or the form of their bytes.
"""

import numpy as np

from viperlite.kernels.overlaid import ODD_OFFSET
from viperlite_tools.codegen.tuning import Tuning, aligned

GROUP = 4  # the inner loops take a filter's weights this many at a time
PAIRED_OFFSET = 128  # paired weights are stored unsigned
SMALL_LAYER = 1024  # weights: so few can be stored widened, although that doubles their bytes


def stored_zero(tuning: Tuning, zero_point: int) -> int:
    """The byte that stands for a weight of 0."""
    offset = PAIRED_OFFSET if tuning.paired else 0
    return (zero_point + offset) & 0xFF


def pack_filters(
    tuning: Tuning, weights: np.ndarray, zero_point: int, planes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The stored bytes as [filter][group][4], and the excess of each filter's sum.

    `weights` has a row for each filter, without its zero point. An input has a plane for each of
    its bytes. The loops add `input_offsets` to the inputs as they widen them, which makes each sum
    too large by an excess that is known now. The caller takes it out of the bias.
    """
    groups = _in_groups(weights)
    if planes == 2:  # the order to which int16 inputs are widened
        groups = groups[..., [0, 2, 1, 3]]

    excess = groups.sum(1) @ tuning.input_offsets
    if planes == 2:  # the high plane has the offsets too, and counts 256 times
        excess = excess * (1 + 256)

    if tuning.paired:
        groups = groups[..., [2, 3, 0, 1]]
    return (groups + stored_zero(tuning, zero_point)).astype(np.uint8), excess


def pack_overlaid(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for `multiply_overlaid`."""
    excess = ODD_OFFSET * weights[:, 1::2].sum(1)
    return (_in_groups(weights) + np.array([128, 0, 128, 0])).astype(np.uint8), excess


def _in_groups(weights: np.ndarray) -> np.ndarray:
    count, depth = weights.shape
    return np.pad(weights, ((0, 0), (0, -depth % GROUP))).reshape(count, -1, GROUP)


def is_stored_widened(tuning: Tuning, stored: np.ndarray) -> bool:
    """Whether a dense layer's weights are widened now, to spare the board that work."""
    return tuning.widens_small_layers and stored.size <= SMALL_LAYER


def widen(tuning: Tuning, stored: np.ndarray) -> np.ndarray:
    """Weights as words: [two filters][group][even or odd][filter]."""
    signed = (stored - np.uint8(stored_zero(tuning, 0))).view(np.int8).astype("<i4")
    weights = np.pad(signed, ((0, len(stored) % 2), (0, 0), (0, 0)))
    lower = weights[..., :2] if tuning.paired else weights[..., :2] & 0xFFFF
    pairs = lower + (weights[..., 2:] << 16)
    return pairs.reshape(-1, 2, *pairs.shape[1:]).transpose(0, 2, 3, 1)


def pack_pairs(tuning: Tuning, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A word for each two weights of a row, with which `add_both` adds four times their products.

    Also gives the excess of each row's sum, as `pack_filters` does.
    """
    first, second = weights[:, ::2], weights[:, 1::2]
    excess = first.sum(1) * tuning.input_offsets[0] + second.sum(1) * tuning.input_offsets[2]
    if tuning.paired:
        return second + (first << 16), excess
    return (4 * first & 0xFFFF) + (4 * second << 16), excess


def interleave(stored: np.ndarray, channels: np.ndarray, lanes: int) -> np.ndarray:
    """A row for each `lanes` filters: their weights, then their requantisation constants.

    The last filter is repeated to fill its row.
    """
    count = len(stored)
    chosen = np.minimum(np.arange(aligned(count, lanes)), count - 1).reshape(-1, lanes)
    both = stored[chosen].swapaxes(1, 2), channels[chosen].view(np.uint8)
    return np.hstack([part.reshape(len(chosen), -1) for part in both])


def pack_depthwise(
    tuning: Tuning, weights: np.ndarray, *, in_fours: bool, is_int8: bool
) -> np.ndarray:
    """A row for each filter, as in `weights`.

    For a loop that takes filters `in_fours`, each four rows hold their weights tap by tap.
    """
    taps = weights.shape[1]
    if is_int8 and in_fours and taps == 9 and tuning.halfword_taps:
        return weights.astype("<i2")
    if in_fours:
        weights = weights.reshape(-1, 4, taps).swapaxes(1, 2).reshape(weights.shape)
    return weights.astype("i1" if is_int8 else "<i2")


def pair_nine_taps(weights: np.ndarray, channels: np.ndarray, zero_point: int) -> np.ndarray:
    """Eight words for each 3x3 filter, in the order in which a Cortex-M0+ takes them.

    Its pairs give negated sums, since 2 * -128 * -128 fits 16 bits only so.
    """
    (top, middle, bottom), (bias, multiplier, shift) = weights.T.reshape(3, 3, -1), channels.T
    left, centre, right = middle - (top << 16)
    bottoms, rounding = bottom[0] - (bottom[1] << 16), (2 * zero_point + 1) << 8 | shift
    columns = left, -bias, centre, bottoms, right, bottom[2], multiplier, rounding
    return np.stack(columns, -1).astype("<i4")
