"""ADD, SUB and MUL, as a folded filter of the two inputs and perhaps their product."""

from viperlite.kernels.arithmetic import minimum
from viperlite.kernels.language import Address, Record, viper
from viperlite.kernels.vector.intrinsics import VECTOR, copy_items, fold_pairs, fold_products


class Pairs(Record):
    dst: Address
    a: Address
    b: Address
    count: int
    period: int  # after which `b` starts again: whole vectors
    table: Address
    factors: Address
    scratch: Address  # two vectors: for a product, and for the last outputs if they are too few


@viper
def run(
    p: Pairs, *, product: bool, digits: int, constants: int, signed: bool, clamped: bool
) -> None:
    done = 0
    start = 0  # of this period
    while done < p.count:
        whole = minimum(p.count - done, p.period) // VECTOR
        out = p.dst + done if whole else int(p.scratch)
        vectors = whole if whole else 1
        a = p.a + done
        b = p.b + done - start
        if product:
            fold_products(
                out,
                a,
                b,
                vectors,
                p.table,
                p.scratch,
                p.factors,
                digits,
                constants,
                signed,
                clamped,
            )
        else:
            fold_pairs(out, a, b, vectors, p.table, digits, constants, signed, clamped)
        if not whole:
            copy_items(p.dst + done, 1, out, 1, p.count - done, 1)
        done += vectors * VECTOR
        if done - start == p.period:
            start = done
