"""Prints the words that an I2S microphone hears, such as an INMP441 with L/R tied to ground."""

from machine import I2S, Pin

import viperlite

SCK, WS, SD = 16, 17, 18  # on a Pico, WS must be the pin after SCK
SURE = 0.8

# The model comes first, while the heap is still in one piece.
with viperlite.load("words") as m:
    pins = {"sck": Pin(SCK), "ws": Pin(WS), "sd": Pin(SD)}
    microphone = I2S(0, mode=I2S.RX, bits=16, format=I2S.MONO, rate=16_000, ibuf=16_000, **pins)
    chunk, last = bytearray(1000), "noise"
    try:
        while microphone.readinto(chunk) == len(chunk):
            # A word stays in the window for several results.
            if m.feed(chunk) and m.score > SURE and m.label != last:
                last = m.label
                if last != "noise":
                    print("heard", last)
    finally:
        microphone.deinit()
