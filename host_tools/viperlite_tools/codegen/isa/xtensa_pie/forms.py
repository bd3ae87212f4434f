"""The encodings of the vector instructions that we use. q0 to q7 hold 16 bytes each.

A pointer advances after its access, and a fused load comes after its multiplication. An access
silently drops the low bits of its address: four of them, or three for the 64-bit forms.
"""

from viperlite_tools.codegen.encoding import Form


def _access(name: str, mnemonic: str, code: str, step_bits: int) -> Form:
    sign, rest = f"I[{step_bits + 7}]", f"i[{step_bits + 6}:{step_bits}]"
    bits = f"1 {sign} f[2:1] {code} f[0] {rest} m:4 0100"
    return Form(name, f"ee.{mnemonic}.ip q{{f}}, {{m}}, {{i}}", bits)


def _multiply_and_load(name: str, accumulator: str, code: str) -> Form:
    return Form(
        name,
        f"ee.vmulas.s8.{accumulator}.ld.ip q{{f}}, {{m}}, {{i}}, q{{g}}, q{{h}}",
        f"1111 I[9:8] f[2:1] h[0] 000 f[0] {code} g[1:0] h[2:1] i[7:4] m:4 111 g[2]",
    )


def _limit(name: str, code: str) -> Form:
    bits = f"10 f[2:1] 1110 f[0] h[2] 1 h[1:0] g:3 {code} 0100"
    return Form(name, f"ee.{name}.s8 q{{f}}, q{{g}}, q{{h}}", bits)


def _shuffle(name: str, code: str) -> Form:
    bits = f"11 g[2:1] 1100 g[0] f:3 0011 {code} 0100"
    return Form(name, f"ee.{name}.8 q{{f}}, q{{g}}", bits)


PIE = [
    _access("vload16", "vld.128", "0011", 4),
    _access("vstore16", "vst.128", "1010", 4),
    _access("vload8", "vld.l.64", "1001", 3),
    _access("vstore8", "vst.l.64", "0100", 3),
    Form("vload16x", "ee.vld.128.xp q{f}, {m}, {a}", "10 f[2:1] 1101 f[0] 010 a:4 m:4 0100"),
    Form("vstore16x", "ee.vst.128.xp q{f}, {m}, {a}", "10 f[2:1] 1101 f[0] 111 a:4 m:4 0100"),
    _limit("vmax", "0100"),
    _limit("vmin", "0111"),
    # Two registers are one row of bytes. Zipped, it has theirs by turns.
    _shuffle("vzip", "1101"),
    _shuffle("vunzip", "1010"),
    # Word i of f is loaded from the words at a. Halfword j of g says which.
    Form(
        "load indexed",
        "ee.ldxq.32 q{f}, q{g}, {a}, {i}, {j}",
        "1110000 i[1] j[0] 111 i[0] f:3 g[1:0] j[2:1] 1101 a:4 111 g[2]",
    ),
    # ACCX is one sum of 40 bits.
    Form("zero sum", "ee.zero.accx", "0010 0101 0000 1000 0000 0100"),
    _multiply_and_load("dot", "accx", "010"),
    Form("take sum", "ee.srs.accx {d}, {a}, 0", "0111 1110 0001 d:4 a:4 0100"),
    # QACC is 16 lanes of 20 bits. Taking them out shifts them in place, too.
    Form("zero lanes", "ee.zero.qacc", "0010 0101 0000 1000 0100 0100"),
    _multiply_and_load("lanes by lanes", "qacc", "011"),
    Form(
        "lanes by one",
        "ee.vsmulas.s8.qacc.ld.incp q{f}, {m}, q{g}, q{h}, {i}",
        "111000 f[2:1] h[0] 01 i[0] f[0] i[3:1] g[1:0] h[2:1] 1100 m:4 111 g[2]",
    ),
    Form("take lanes", "ee.srcmb.s8.qacc q{f}, {a}, 0", "11 f[2:1] 1101 f[0] 1111010 a:4 0100"),
]
