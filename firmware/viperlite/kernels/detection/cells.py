"""Lists FOMO's objects of one class. Cells merge as in Edge Impulse's SDK, so that counts agree.

A cell joins the first box that it touches. Boxes may then have grown until they touch, and of
those the first is reported as it stands.
"""

from viperlite.kernels.detection.candidates import (
    COUNT,
    Scores,
    append,
    as_float,
    falls_short,
    floor_of,
    ordered,
    real,
    start_list,
    times,
)
from viperlite.kernels.float32.softfloat import rank
from viperlite.kernels.language import Address, inline, ptr32, viper

# A box's words, in cells.
X = 0
Y = 1
WIDTH = 2
HEIGHT = 3
SCORE = 4
BOX_BYTES = 20


class Cells(Scores):
    label: int
    first: int  # the rows of the grid that this step takes
    stop: int
    rows: int
    columns: int
    boxes: Address  # their count, then the boxes
    most: int  # candidates
    x_factor: int  # floats, from cells to fractions of the picture
    y_factor: int


@inline
def place(box: ptr32, boxes: int, count: int) -> int:
    """Merge it into the first that it touches, or else add it. Gives the new count.

    A box grows to the right and down, but only moves to the left and up.
    """
    other = ptr32(boxes)
    index = 0
    while index < count:
        right = box[X] - other[X]
        down = box[Y] - other[Y]
        is_beside = right >= 0 - box[WIDTH] and right <= other[WIDTH]
        if is_beside and down >= 0 - box[HEIGHT] and down <= other[HEIGHT]:
            break
        other = ptr32(int(other) + BOX_BYTES)
        index += 1
    if index == count:
        for word in range(BOX_BYTES // 4):
            other[word] = box[word]
        return count + 1
    for axis in range(2):
        if box[axis] < other[axis]:
            other[axis] = box[axis]
        reach = box[axis] + box[axis + WIDTH] - other[axis]
        if reach > other[axis + WIDTH]:
            other[axis + WIDTH] = reach
    if rank(box[SCORE]) > rank(other[SCORE]):
        other[SCORE] = box[SCORE]
    return count


@viper
def run(p: Cells, *, width: int) -> None:
    head = ptr32(p.head)
    if (p.first | p.label) == 0:
        start_list(head)
    least = ptr32(p.least)[0]
    floor = floor_of(head, least, width, p.zero, p.steps_in_one)
    boxes = p.boxes + 4
    count = ptr32(p.boxes)[0] if p.first else 0
    for y in range(p.first, p.stop):
        for x in range(p.columns):
            value = ordered(p.classes + (y * p.columns + x) * p.row_step, width, p.flip)
            if value < floor:
                continue
            value = real(head, value, width, p.zero, p.scale)
            if falls_short(value, least):
                continue
            box = ptr32(boxes + count * BOX_BYTES)
            box[X] = x
            box[Y] = y
            box[WIDTH] = 1
            box[HEIGHT] = 1
            box[SCORE] = value
            count = place(box, boxes, count)
    ptr32(p.boxes)[0] = count

    kept = 0
    for index in range(count if p.stop == p.rows else 0):
        box = ptr32(boxes + index * BOX_BYTES)
        before = kept
        kept = place(box, boxes, kept)
        if kept > before and head[COUNT] < p.most:
            order = (p.label * p.columns + box[X]) * p.rows + box[Y]  # among equal scores
            edges = ptr32(append(head, box[SCORE], p.label, order))
            for side in range(4):
                cells = box[side] + (box[side - WIDTH] if side >= WIDTH else 0)
                factor = p.y_factor if side & 1 else p.x_factor
                edges[side] = times(head, as_float(head, cells), factor)
