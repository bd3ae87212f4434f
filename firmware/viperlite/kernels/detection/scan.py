"""Lists the rows of a detector's output whose scores reach the threshold, with their boxes."""

from viperlite.kernels.detection.candidates import (
    Scores,
    append,
    exponential,
    falls_short,
    floor_of,
    minus,
    ordered,
    plus,
    real,
    sigmoid,
    start_list,
    times,
)
from viperlite.kernels.float32.calls import call
from viperlite.kernels.float32.softfloat import divide, to_fixed
from viperlite.kernels.language import Address, inline, ptr32, viper

# How a row gives its score and its box. The host's graph/detection.py explains each.
BEST_CLASS = 0
OBJECTNESS = 1
PRODUCT = 2
SOFTMAX = 3
LISTED = 4

CORNERS = 0
CENTRES = 1
SHIFTS = 2
OFFSETS = 3
CELLS = 4

HALF = 0x3F000000


class Scan(Scores):
    first: int  # the number of the first row, among all of the detector's
    rows: int
    objectness: Address
    gate: Address  # the float that a row's objectness must reach, or else its best class
    unit: int  # a float, by which scores are multiplied
    boxes: Address  # a row's first value along x
    to_y: int
    to_size: int
    box_step: int
    box_flip: int
    box_zero: int
    box_scale: int
    x_factor: int
    y_factor: int
    width_factor: int
    height_factor: int
    anchors: Address  # four floats for each row: x, y, width and height


@inline
def best_class(at: int, count: int, step: int, width: int, flip: int) -> tuple[int, int]:
    """The first wins a tie."""
    best = ordered(at, width, flip)
    label = 0
    for index in range(1, count):
        at += step
        value = ordered(at, width, flip)
        if value > best:
            best = value
            label = index
    return label, best


@inline
def edges(head: ptr32, a: int, b: int, factor: int, anchor: ptr32, coding: int) -> tuple[int, int]:
    """Along one axis. `b` has been multiplied by its own factor."""
    if coding == CELLS:
        a = call(sigmoid, head, a, 0)
    a = times(head, a, factor)
    if coding == CORNERS:
        return a, b
    if coding >= OFFSETS:
        b = call(exponential, head, b, 0)
    if coding >= SHIFTS:
        if coding != CELLS:
            a = times(head, a, anchor[2])
        a = plus(head, a, anchor[0])
        b = times(head, b, anchor[2])
    half = times(head, b, HALF)
    b = plus(head, a, half)
    a = minus(head, a, half)
    return a, b


@viper
def run(p: Scan, *, width: int, box_width: int, scoring: int, coding: int) -> None:
    head = ptr32(p.head)
    if p.first == 0:
        start_list(head)
    gate = ptr32(p.gate)[0]
    floor = floor_of(head, gate, width, p.zero, p.steps_in_one)
    flip = p.flip
    step = p.row_step
    at = (p.classes if scoring == BEST_CLASS else p.objectness) - step
    label = 0
    row = -1
    last = p.rows - 1
    while row < last:
        value = floor - 1
        while value < floor and row < last:  # most rows get no further
            row += 1
            at += step
            if scoring == BEST_CLASS:
                label, value = best_class(at, p.class_count, p.class_step, width, flip)
            else:
                value = ordered(at, width, flip)
        if value < floor:
            break
        score = times(head, real(head, value, width, p.zero, p.scale), p.unit)
        if falls_short(score, gate):
            continue

        if scoring != BEST_CLASS:
            classes = p.classes + row * step
            label, value = best_class(classes, p.class_count, p.class_step, width, flip)
            best = real(head, value, width, p.zero, p.scale)
            if scoring == LISTED:
                label = to_fixed(best, 0)
            elif scoring == PRODUCT:
                score = times(head, score, best)
            elif scoring == SOFTMAX:
                total = 0
                for index in range(p.class_count):
                    value = ordered(classes + index * p.class_step, width, flip)
                    value = minus(head, real(head, value, width, p.zero, p.scale), best)
                    total = plus(head, total, call(exponential, head, value, 0))
                score = divide(call(sigmoid, head, score, 0), total)
            if falls_short(score, ptr32(p.least)[0]):
                continue

        box = ptr32(append(head, score, label, p.first + row))
        for axis in range(2):
            place = p.boxes + row * p.box_step + axis * p.to_y
            low = ordered(place, box_width, p.box_flip)
            low = real(head, low, box_width, p.box_zero, p.box_scale)
            high = ordered(place + p.to_size, box_width, p.box_flip)
            high = real(head, high, box_width, p.box_zero, p.box_scale)
            high = times(head, high, p.height_factor if axis else p.width_factor)
            anchor = ptr32(p.anchors + 16 * row + 4 * axis)
            low, high = edges(head, low, high, p.y_factor if axis else p.x_factor, anchor, coding)
            box[axis] = low
            box[axis + 2] = high
