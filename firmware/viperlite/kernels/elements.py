"""Loads and stores for kernels whose `width`, the bytes in an element, is a constant."""

from viperlite.kernels.language import inline, int8, int16, int32, intrinsic, ptr8, ptr16, ptr32

# The `kind` of a layer with weights, which is the type of its activations.
INT8 = 0
UINT8 = 1  # its weights have a zero point
INT16 = 2  # TFLM's sums have 64 bits
INT16_SHORT_SUMS = 3  # they have 32, as the bias does, and are rounded as an int8 layer's


@inline
def width_of(kind: int) -> int:
    return 2 if kind >= INT16 else 1


@inline
def load(address: ptr8, width: int) -> int:
    """With its sign."""
    if width == 1:
        return int8(address[0])
    if width == 2:
        return int16(ptr16(address)[0])
    return int32(ptr32(address)[0])


@inline
def load_as(address: ptr8, width: int, unsigned: bool) -> int:
    """Only bytes may be `unsigned`."""
    return address[0] if unsigned else load(address, width)


@inline
def element(address: int, index: int, width: int) -> int:
    """Only to be stored again, so with no sign."""
    if width == 1:
        return ptr8(address)[index]
    return ptr16(address)[index] if width == 2 else ptr32(address)[index]


@inline
def store(address: ptr8, value: int, width: int) -> None:
    if width == 1:
        address[0] = value
    elif width == 2:
        ptr16(address)[0] = value
    else:
        ptr32(address)[0] = value


@inline
def move(dst: ptr8, src: ptr8, index: int, width: int) -> None:
    if width == 1:
        dst[index] = src[index]
    elif width == 2:
        ptr16(dst)[index] = ptr16(src)[index]
    else:
        ptr32(dst)[index] = ptr32(src)[index]


@intrinsic
def word_at(address: int) -> int:
    """Four bytes that may start anywhere."""
    at = ptr8(address)
    return at[0] | at[1] << 8 | at[2] << 16 | at[3] << 24
