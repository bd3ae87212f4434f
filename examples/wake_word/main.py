"""Listens for a wake word with an I2S microphone, such as an INMP441 with L/R tied to ground.

viperlite flash okay_nabu.json --name wake_word
mpremote cp main.py : + reset + repl
"""

from machine import I2S, Pin

import viperlite

SCK, WS, SD = 16, 17, 18  # on a Pico, WS must be the pin after SCK
RATE = 16_000
CHUNK_BYTES = 960  # 30 ms
BUFFER_BYTES = 16_000  # the driver keeps recording into this while the model runs


def listen(model, microphone):
    chunk = bytearray(CHUNK_BYTES)
    while microphone.readinto(chunk) == CHUNK_BYTES:
        if model.feed(chunk):
            print(f"heard {model.label} ({model.score:.2f})")


def main():
    # The model comes first, while the heap is still in one piece.
    with viperlite.load("wake_word") as model:
        microphone = I2S(
            0,
            sck=Pin(SCK),
            ws=Pin(WS),
            sd=Pin(SD),
            mode=I2S.RX,
            bits=16,
            format=I2S.MONO,
            rate=RATE,
            ibuf=BUFFER_BYTES,
        )
        try:
            listen(model, microphone)
        finally:
            microphone.deinit()


if __name__ == "__main__":
    main()
