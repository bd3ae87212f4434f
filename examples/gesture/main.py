"""Print the gesture that an MPU-6050 accelerometer feels, twice a second."""

import struct
import time

from machine import I2C, Pin

import viperlite

SDA, SCL = 4, 5
ADDRESS = 0x68
METRES_PER_COUNT = 9.80665 / 8192  # the model was trained in m/s²; the range is ±4 g
FAMILIAR = 1.0  # the highest anomaly score at which a label is believed

FIFO_COUNT, FIFO_DATA = 0x72, 0x74
SETUP = (
    (0x6B, 0x01),  # wake up
    (0x1A, 0x04),  # a 21 Hz low-pass filter, on a 1 kHz clock
    (0x19, 15),  # 1 kHz / (15 + 1) = 62.5 Hz, the model's sample rate
    (0x1C, 0x08),  # ±4 g
    (0x6A, 0x04),  # empty the FIFO,
    (0x6A, 0x40),  # start it,
    (0x23, 0x08),  # and fill it from the accelerometer
)


def samples(i2c):
    """The sensor keeps the time, and its FIFO keeps the samples that come during a run."""
    for register, value in SETUP:
        i2c.writeto_mem(ADDRESS, register, bytes([value]))
    while True:
        (waiting,) = struct.unpack(">H", i2c.readfrom_mem(ADDRESS, FIFO_COUNT, 2))
        for _ in range(waiting // 6):
            counts = struct.unpack(">3h", i2c.readfrom_mem(ADDRESS, FIFO_DATA, 6))
            yield [count * METRES_PER_COUNT for count in counts]
        time.sleep_ms(10)


with viperlite.load("gesture") as m:
    for sample in samples(I2C(0, sda=Pin(SDA), scl=Pin(SCL))):
        if m.feed(sample):
            label = m.label if m.anomaly <= FAMILIAR else "unknown"
            print(f"{label} {m.score:.2f} (anomaly {m.anomaly:.2f})")
