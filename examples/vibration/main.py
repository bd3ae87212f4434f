"""Raise an alarm when a machine vibrates as it never did in training."""

import struct
import time

from machine import I2C, Pin

import viperlite

THRESHOLD = 200  # from `viperlite eval`
IN_A_ROW = 3  # windows above it, so that one bump raises no alarm

SDA, SCL = 4, 5
ADDRESS = 0x53  # an ADXL345
MILLI_G_PER_COUNT = 3.9

DATA, FIFO_STATUS = 0x32, 0x39
SETUP = {
    0x2C: 0x0C,  # 400 Hz, the model's sample rate
    0x31: 0x0B,  # ±16 g, at full resolution
    0x38: 0x80,  # a FIFO keeps the samples that come during a run
}
POWER, MEASURE = 0x2D, b"\x08"

i2c = I2C(0, sda=Pin(SDA), scl=Pin(SCL))
with viperlite.load("fan") as m:
    m.stride = 32
    for register, setting in SETUP.items():
        i2c.writeto_mem(ADDRESS, register, bytes([setting]))
    i2c.writeto_mem(ADDRESS, POWER, MEASURE)
    above = 0
    while True:
        if not i2c.readfrom_mem(ADDRESS, FIFO_STATUS, 1)[0] & 0x3F:
            time.sleep_ms(1)
            continue
        counts = struct.unpack("<3h", i2c.readfrom_mem(ADDRESS, DATA, 6))
        if m.feed([count * MILLI_G_PER_COUNT for count in counts]):
            score = m.anomaly
            above = above + 1 if score > THRESHOLD else 0
            print("ALARM" if above >= IN_A_ROW else "ok", round(score))
