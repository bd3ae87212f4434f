"""How long `viperlite flash` and `mpremote fs cp` take to put the same model on a Pico.

    python tests_device/benchmarks/flash_speed.py MODEL

Each gets a new emulated Pico, and is timed as a whole command. So viperlite's time includes
compiling the model, and mpremote is given the compiled files.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from viperlite_tools.device import emulated


def run(*command):
    subprocess.run([sys.executable, "-m", *map(str, command)], check=True, capture_output=True)


def seconds_on_a_new_pico(command_for):
    with emulated.start(emulated.PICO) as pico:
        started = time.monotonic()
        run(*command_for(pico.port))
        return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        run("viperlite_tools", "compile", model, "--board", "pico", "-o", folder)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        sources = list(Path(folder).iterdir())
        ours = seconds_on_a_new_pico(
            lambda port: ["viperlite_tools", "flash", model, "--port", port]
        )
        theirs = seconds_on_a_new_pico(
            lambda port: ["mpremote", "connect", port, "fs", "cp", "-r", *sources, ":"]
        )
    print(f"{size:,} bytes")
    print(f"viperlite flash  {ours:6.1f} s")
    print(f"mpremote fs cp   {theirs:6.1f} s")
    print(f"ratio            {theirs / ours:6.1f}")


if __name__ == "__main__":
    main()
