"""Measure the share of a run that a detector's decoder takes, on a real picture.

python -m tests_device.benchmarks.decoding MODEL PICTURE FAMILY [PORT]
"""

import sys

from viperlite_tools import api


def main(model, picture, family, port="emulated-esp32s3:heap=2000000"):
    with api.connect(port) as board, api.Session(board, model, detector=family) as session:
        [row] = api.Inputs(session.graph, [picture])
        objects = session.run_row(row).objects
        *network, decoder = (x.cycles for x in session.remote.measure(session.encode(row)).layers)
    print(f"{len(objects)} objects in {decoder:,.0f} cycles: {decoder / sum(network):.1%}", end="")
    print(f" of the network's {sum(network):,.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
