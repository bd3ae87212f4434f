"""Boards: finding and starting them, flashing models, and running them over the serial port."""

from viperlite_tools.device import boards, emulated, local
from viperlite_tools.device.board import Board, connect
from viperlite_tools.device.boards import BoardDescription
from viperlite_tools.device.cache import Unavailable
from viperlite_tools.device.info import BoardInfo
from viperlite_tools.device.remote import LayerTrace, Measurement, Remote, Trace
from viperlite_tools.device.store import Installed, StoredModel, check_name

__all__ = [
    "Board",
    "BoardDescription",
    "BoardInfo",
    "Installed",
    "LayerTrace",
    "Measurement",
    "Remote",
    "StoredModel",
    "Trace",
    "Unavailable",
    "boards",
    "check_name",
    "connect",
    "emulated",
    "local",
]
