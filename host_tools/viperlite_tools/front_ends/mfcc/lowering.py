"""TensorFlow's MFCC on a stream: levels once for each frame, and cepstra once for each result.

Cepstra cannot be kept from one result to the next, since MLPerf scales a clip by its peak.
"""

import math

import numpy as np

from viperlite.kernels.mfcc.cepstra import BANDS, KNEE_BITS
from viperlite_tools.front_ends.edge_impulse.audio_settings import Frames
from viperlite_tools.front_ends.edge_impulse.frame_steps import FrameSteps, level
from viperlite_tools.front_ends.mfcc.settings import Mfcc
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.fft import q30
from viperlite_tools.lower.shared.views import positions, view
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, slices

KNEE_OCTAVES = 16  # further apart than this, the lesser of a band and the floor adds nothing


def from_a_front_end(op: Operator) -> str | None:
    """Only an MFCC front end makes this operator.

    Fix: Give your custom operator another name.
    """
    return None if "mfcc" in op.options else "it comes from a file"


class _LevelSteps(FrameSteps):
    """Edge Impulse's FFT and filter bank, with a window before them and magnitudes between."""

    def levels(self, samples: Tensor, mfcc: Mfcc) -> Address:
        filters, bins = mfcc.filters, mfcc.filters.shape[1]
        line = view(self._program, samples, positions(samples).ravel())
        self._fft.load(line, mfcc.taper, with_peak=True)
        self._fft.transform()
        self._program.step(
            kernel("mfcc.magnitudes"),
            cycles=400 * bins,
            status=self.status,
            points=self._points,
            bins=bins,
            exponent=self._fft.exponent,
        )
        return self._take_logarithms(np.vstack([np.eye(1, bins), filters]))


@lowering("MelLevels", "int16 -> int32", rules=(from_a_front_end,), options=("mfcc",))
def lower_levels(op: Operator, program: Program) -> None:
    mfcc: Mfcc = op.options["mfcc"]
    samples = op.inputs[0]
    frame = Frames(axis=0, count=1, length=mfcc.window, hop=0, fft_length=mfcc.fft_length)
    program.alias(op.output, _LevelSteps(program, samples, frame).levels(samples, mfcc))


@lowering("MelCepstra", "int32 -> float32", rules=(from_a_front_end,), options=("mfcc",))
def lower_cepstra(op: Operator, program: Program) -> None:
    mfcc: Mfcc = op.options["mfcc"]
    frames, cycles = op.output.size // mfcc.coefficients, BANDS * (80 + 63 * mfcc.coefficients)
    # MLPerf adds the floor to a band, which in logarithms takes a table. The other only compares.
    knee_steps = KNEE_OCTAVES << KNEE_BITS if mfcc.is_mlperf else 0
    distances = np.arange(knee_steps + 1) / 2**KNEE_BITS
    floored = program.scratch(4 * BANDS, "floored")
    for part in slices(frames, cycles):
        program.step(
            kernel("mfcc.cepstra"),
            cycles=cycles * len(part),
            levels=op.inputs[0],
            frames=frames,
            first=part.start,
            stop=part.stop,
            least_peak=level(mfcc.least_peak),
            floor=level(mfcc.floor),
            knee=np.array([level(1 + 2**-each) for each in distances], "<i4"),
            knee_steps=knee_steps,
            floored=floored,
            matrix=q30(mfcc.cosines * math.log(2)),
            count=mfcc.coefficients,
            dst=op.output,
        )
