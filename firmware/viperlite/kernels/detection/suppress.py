"""Takes candidates from the best down, and keeps each that no kept box overlaps too much.

The list becomes a binary heap, so only the candidates that are reached get sorted. A step stops
when its budget is spent and the next goes on, so a crowded frame does not hold up a program.
"""

from viperlite.kernels.detection.candidates import (
    BOX,
    COUNT,
    HEAD_BYTES,
    KEPT,
    KEY,
    NAME,
    ROW_BITS,
    ROW_MASK,
    UNSORTED,
    WORDS,
    Scores,
    as_float,
    falls_short,
    minus,
    ordered,
    plus,
    real,
    sigmoid,
    times,
)
from viperlite.kernels.float32.calls import call
from viperlite.kernels.float32.softfloat import divide, is_less, rank
from viperlite.kernels.language import Address, inline, int32, ptr32, unroll, viper

# Which boxes compete. The host's graph/detection.py explains each.
NONE = 0
ALL = 1
SAME_CLASS = 2
EVERY_CLASS = 3

# What the budget is spent on, in cycles of viper on a Pico.
CANDIDATE_CYCLES = 3000
KEPT_CYCLES = 100
OVERLAP_CYCLES = 4000
CLASS_CYCLES = 50
UNLIMITED = 0


class Suppress(Scores):
    budget: int
    overlap: int  # a float: a greater intersection over union suppresses
    most: int
    most_in_class: int
    # The results are floats. Those after the last box are 0.
    boxes: Address
    box_words: int  # from one to the next
    labels: Address
    scores: Address
    words: int  # from one label or score to the next
    total: Address


@inline
def is_before(a: ptr32, b: ptr32, ties: int) -> bool:
    return int32(a[KEY]) > int32(b[KEY]) or (a[KEY] == b[KEY] and a[NAME] & ties < b[NAME] & ties)


@inline
def sink(heap: int, at: int, count: int, ties: int) -> None:
    """Move a candidate down the heap to its place. `ties` masks the names that settle a tie."""
    while 2 * at + 1 < count:
        parent = ptr32(heap + at * (4 * WORDS))
        at = 2 * at + 1
        child = ptr32(heap + at * (4 * WORDS))
        sibling = ptr32(int(child) + 4 * WORDS)
        if at + 1 < count and is_before(sibling, child, ties):
            child = sibling
            at += 1
        if not is_before(child, parent, ties):
            break
        for word in unroll(WORDS):
            held = parent[word]
            parent[word] = child[word]
            child[word] = held


@inline
def area(head: ptr32, box: ptr32) -> int:
    across = minus(head, box[2], box[0])
    return times(head, across, minus(head, box[3], box[1]))


@inline
def shared_length(head: ptr32, a: ptr32, b: ptr32, axis: int) -> int:
    """A float, which is not above 0 if they are apart."""
    low = a[axis] if rank(a[axis]) > rank(b[axis]) else b[axis]
    high = a[axis + 2] if rank(a[axis + 2]) < rank(b[axis + 2]) else b[axis + 2]
    return minus(head, high, low)


@inline
def next_class(at: int, count: int, step: int, last: int, width: int, flip: int) -> int:
    """The class that follows `last` in a row's order of scores, or -1."""
    limit = ordered(at + last * step, width, flip)
    label = -1
    best = 0
    for index in range(count):
        value = ordered(at + index * step, width, flip)
        is_later = value < limit or (value == limit and index > last)
        if is_later and (label < 0 or value > best):
            best = value
            label = index
    return label


@viper
def run(p: Suppress, *, width: int, rivals: int, logits: bool) -> None:
    head = ptr32(p.head)
    boxes = ptr32(p.boxes)
    labels = ptr32(p.labels)
    scores = ptr32(p.scores)
    if int32(head[KEPT]) < 0:
        head[KEPT] = 0
        ptr32(p.total)[0] = 0
        for index in range(p.most):
            labels[index * p.words] = 0
            scores[index * p.words] = 0
            for side in range(4):
                boxes[index * p.box_words + side] = 0

    best = ptr32(p.head + HEAD_BYTES)
    box = ptr32(int(best) + 4 * BOX)
    budget = p.budget
    while (budget > 0 or p.budget == UNLIMITED) and head[COUNT] > 0 and head[KEPT] < p.most:
        budget -= CANDIDATE_CYCLES
        if head[UNSORTED]:
            head[UNSORTED] = head[UNSORTED] - 1
        else:
            kept = head[KEPT]
            budget -= KEPT_CYCLES * kept
            label = as_float(head, best[NAME] >> ROW_BITS)
            room = p.most_in_class
            left = rank(box[0])
            right = rank(box[2])
            for index in range(0 if rivals == NONE else kept):
                if rivals != ALL and labels[index * p.words] != label:
                    continue
                room -= 1
                other = ptr32(p.boxes + 4 * index * p.box_words)
                if rank(other[0]) >= right:  # most are well apart
                    continue
                if rank(other[2]) <= left:
                    continue
                budget -= OVERLAP_CYCLES
                across = shared_length(head, box, other, 0)
                down = shared_length(head, box, other, 1)
                if int32(across) > 0 and int32(down) > 0:
                    shared = times(head, across, down)
                    union = area(head, box)
                    union = minus(head, plus(head, union, area(head, other)), shared)
                    shared = divide(shared, union)
                    if is_less(p.overlap, shared):
                        room = 0
                        break
            if room > 0:
                score = rank(best[KEY])
                if logits:
                    score = call(sigmoid, head, score, 0)
                scores[kept * p.words] = score
                labels[kept * p.words] = label
                for side in range(4):
                    boxes[kept * p.box_words + side] = box[side]
                head[KEPT] = kept + 1
                ptr32(p.total)[0] = as_float(head, kept + 1)

            label = -1
            if rivals == EVERY_CLASS:  # its row comes again, with its next best class
                budget -= CLASS_CYCLES * p.class_count
                row = best[NAME] & ROW_MASK
                at = p.classes + row * p.row_step
                label = best[NAME] >> ROW_BITS
                label = next_class(at, p.class_count, p.class_step, label, width, p.flip)
                if label >= 0:
                    score = ordered(at + label * p.class_step, width, p.flip)
                    score = real(head, score, width, p.zero, p.scale)
                    best[KEY] = rank(score)
                    best[NAME] = label << ROW_BITS | row
                    if falls_short(score, ptr32(p.least)[0]):
                        label = -1
            if label < 0:
                head[COUNT] = head[COUNT] - 1
                last = ptr32(int(best) + head[COUNT] * (4 * WORDS))
                for word in unroll(WORDS):
                    best[word] = last[word]
        sink(int(best), head[UNSORTED], head[COUNT], -1 if rivals == EVERY_CLASS else ROW_MASK)
