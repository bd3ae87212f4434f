"""The spectral analysis block, with the FFT or with wavelets."""

from dataclasses import replace

from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_type
from viperlite_tools.front_ends.edge_impulse.spectral_settings import DECIMATION_STAGES, Spectral
from viperlite_tools.front_ends.edge_impulse.wavelet_settings import (
    FEATURES,
    Wavelets,
    wavelet_names,
)
from viperlite_tools.front_ends.edge_impulse.waves import MAX_SAMPLES
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.limits import MAX_FFT_LENGTH

# The SDK's own limits on wavelets.
MAX_TAPS = 20
MAX_LEVELS = 7
SHORTEST_BAND = 32


@block_type("spectral_analysis")
def operators(block: Block) -> list[Operator]:
    block.check_version(newest=4)
    analysis = block.settings.get("analysis_type", "FFT")
    if block.version >= 3 and analysis not in ("FFT", "Wavelet"):
        raise block.refuse(f"its analysis is {analysis!r}, not FFT or Wavelet")
    block.check_window(MAX_SAMPLES)
    spectral = _settings(block)
    if analysis == "Wavelet":
        return _wavelets(block, replace(spectral, decimation=1))  # which the SDK leaves out
    if problem := _fft_problem(spectral) or _filter_problem(spectral):
        raise block.refuse(problem)
    block.check_size(spectral.feature_count)
    return [
        signal_operator(
            "SPECTRAL_ANALYSIS", [block.samples], [block.features()], settings=spectral
        )
    ]


def _wavelets(block: Block, spectral: Spectral) -> list[Operator]:
    settings = Wavelets(spectral, block.settings["wavelet"], int(block.settings["wavelet_level"]))
    if problem := _wavelet_problem(settings, block.samples.shape[0]) or _filter_problem(spectral):
        raise block.refuse(problem)
    block.check_size(len(block.axes) * (settings.levels + 1) * len(FEATURES))
    sizes = settings.band_sizes(block.samples.shape[0])
    bands = Tensor("wavelet bands", (len(block.axes), sum(sizes)), "float32")
    return [
        signal_operator("WAVELET_TRANSFORM", [block.samples], [bands], settings=settings),
        signal_operator("WAVELET_STATISTICS", [bands], [block.features()], sizes=sizes),
    ]


def _settings(block: Block) -> Spectral:
    given = block.settings
    edges = given["spectral_power_edges"].split(",") if block.version == 1 else ()
    return Spectral(
        version=block.version,
        axes=block.axes,
        rate=block.rate,
        scale=float(given["scale_axes"]),
        decimation=int(given.get("input_decimation_ratio", 1)) if block.version >= 4 else 1,
        filter_type=given["filter_type"],
        cutoff=float(given["filter_cutoff"]),
        order=int(given["filter_order"]),
        fft_length=int(given["fft_length"]),
        peaks=int(given.get("spectral_peaks_count", 0)),
        peak_threshold=float(given.get("spectral_peaks_threshold", 0)),
        edges=tuple(map(float, edges)),
        log=bool(given.get("do_log", True)),
        overlap=bool(given.get("do_fft_overlap", True)),
        extra_low=block.version >= 4 and bool(given.get("extra_low_freq")),
    )


def _wavelet_problem(settings: Wavelets, window: int) -> str | None:
    if settings.name not in wavelet_names() or settings.filters.shape[1] > MAX_TAPS:
        return f"its wavelet is {settings.name!r}, not one that Studio offers, such as db4"
    if not 1 <= settings.levels <= MAX_LEVELS:
        return f"its wavelet level is {settings.levels}, not from 1 to {MAX_LEVELS}"
    if window < (needed := SHORTEST_BAND << settings.levels):
        return (
            f"wavelet level {settings.levels} needs a window of {needed:,} samples, and it has "
            f"{window:,}. Choose a lower level or a longer window, and train again"
        )
    return None


def _fft_problem(settings: Spectral) -> str | None:
    length = settings.fft_length
    if not 4 <= length <= MAX_FFT_LENGTH or length.bit_count() != 1:
        return f"its FFT length is {length}, not a power of two from 4 to {MAX_FFT_LENGTH}"
    if settings.decimation not in DECIMATION_STAGES:
        return (
            f"its decimation ratio is {settings.decimation}, not one of {list(DECIMATION_STAGES)}"
        )
    if settings.peaks < 0 or settings.cutoff < 0:
        return "it has a negative setting"
    return None


def _filter_problem(settings: Spectral) -> str | None:
    if settings.filter_type not in ("low", "high", "none"):
        return f"its filter is {settings.filter_type!r}, not low, high or none"
    if settings.is_filtered and settings.order not in (2, 4, 6, 8):
        return f"its filter's order is {settings.order}, not 2, 4, 6 or 8"
    cutoff, rate = settings.cutoff, settings.decimated_rate
    if settings.is_filtered and not 0 < cutoff < rate / 2:
        return f"its cut-off of {cutoff:g} Hz is not below half of {rate:g} Hz"
    return None
