"""Walks a forest, and sums the scores of the leaves that a row reaches.

The forest is one list of nodes, whose links all lead forward, and a tree's leaves lead to the next
tree's root. So it can be cut anywhere into blocks: `cursor` is where the next step starts.

A branch compares the `rank` of a feature with an integer, which needs no FPU. Its links are twice
the feature, plus 1 if NaN counts as above; then how far it is to the nodes for not above and for
above. A score adds a float. Its links are the output, how far it is to the next node, and 0.
"""

from viperlite.kernels.float32.softfloat import add, is_nan, rank
from viperlite.kernels.language import Address, Record, int32, ptr16, ptr32, viper


class Trees(Record):
    features: Address
    sums: Address
    cleared: int  # the count of sums in a row's first step, and 0 in the others
    cursor: Address
    values: Address  # a word for each node
    links: Address  # three halfwords for each
    count: int


@viper
def run(p: Trees) -> None:
    features = ptr32(p.features)
    values = ptr32(p.values)
    sums = ptr32(p.sums)
    at = ptr32(p.cursor)[0]
    for index in range(p.cleared):
        sums[index] = 0
        at = 0
    while at < p.count:
        links = ptr16(p.links + at * 6)
        if links[2]:
            feature = features[links[0] >> 1]
            if is_nan(feature):
                at += links[1 + (links[0] & 1)]
            elif rank(feature) > int32(values[at]):
                at += links[2]
            else:
                at += links[1]
        else:
            total = add(sums[links[0]], values[at])
            sums[links[0]] = total
            at += links[1]
    ptr32(p.cursor)[0] = at - p.count
