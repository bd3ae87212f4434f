"""What a back end with a vector unit provides. These have no viper of their own.

A `unit` is 1, 4, 8 or 16 bytes, and all addresses and steps that go with it are multiples of it.
Those of patches, strips and tables are multiples of VECTOR. A count is at least 1. `folding` is
the four numbers of a `Folding`. The arguments that give a shape are constants.
"""

from viperlite.kernels.language import intrinsic

VECTOR = 16  # bytes


@intrinsic
def copy_items(dst: int, dst_step: int, src: int, src_step: int, count: int, unit: int) -> None:
    """Each item is one unit."""


@intrinsic
def copy_window(dst: int, src: int, gap: int, height: int, run_bytes: int, unit: int) -> None:
    """Runs that lie `gap` bytes apart, to lie end to end."""


@intrinsic
def multiply_patches(
    dst: int,
    dst_step: int,
    patches: int,
    count: int,
    packed: int,
    low: int,
    high: int,
    patch_bytes: int,
    signed: bool,
    clamped: bool,
) -> None:
    """One packed filter's output for each patch."""


@intrinsic
def fold_patches(
    dst: int,
    dst_step: int,
    patches: int,
    count: int,
    table: int,
    depth: int,
    patch_bytes: int,
    lanes: int,
    *folding: int,
) -> None:
    """The outputs of `lanes` folded filters for each patch."""


@intrinsic
def fold_windows(
    dst: int,
    dst_step: int,
    strip: int,
    strip_step: int,
    count: int,
    table: int,
    height: int,
    width: int,
    dilation: int,
    *folding: int,
) -> None:
    """A vector of outputs for each window of a strip. Each lane has a folded filter of its own."""


@intrinsic
def largest_of_windows(
    dst: int, dst_step: int, strip: int, strip_step: int, count: int, limits: int, taps: int
) -> None:
    """The same for the maximum. `limits` has a vector of the lowest output, and of the highest."""


@intrinsic
def fold_pairs(dst: int, first: int, second: int, count: int, table: int, *folding: int) -> None:
    """A vector of outputs for each vector of two inputs."""


@intrinsic
def fold_products(
    dst: int,
    first: int,
    second: int,
    count: int,
    table: int,
    parts: int,
    factors: int,
    *folding: int,
) -> None:
    """The same with four taps: their product, split as by `split_sums`, and the inputs."""


@intrinsic
def split_sums(
    parts: int,
    factors: int,
    src: int,
    rows: int,
    row_step: int,
    columns: int,
    step: int,
    unit: int,
) -> None:
    """Add up at most 128 items of 8 or 16 lanes, as `128 * upper + lower + 128`.

    Those two vectors go to `parts`. `factors` has a vector of 1, and one of -128.
    """


@intrinsic
def look_up_vectors(dst: int, src: int, count: int, table: int) -> None:
    """The table has a word for each byte, and all but the word's lowest 8 bits are 0."""


@intrinsic
def try_instructions(operands: int) -> None:
    """Write a vector for each of the unit's known answers, just after their operands."""
