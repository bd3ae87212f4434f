"""Print the shapes that an Arducam Mega sees, and where. Flash with --camera 128x128:rgb565."""

from machine import SPI, Pin

import viperlite

SCK, MOSI, MISO, CS = 18, 19, 16, 17

FIFO, STATE, BURST_READ = 0x04, 0x44, 0x3C
CLEAR, CAPTURE = 0x01, 0x02  # commands for the FIFO
IDLE, CAPTURED = 0x02, 0x04  # bits of the state
SETUP = (
    (0x07, 0x40),  # reset
    (0x0A, 0x78),  # the sensor's address inside the module
    (0x20, 0x02),  # RGB565, high byte first
    (0x21, 0x0B),  # 128x128
)


class Camera:
    def __init__(self, spi, select):
        self.spi, self.select = spi, select
        for register, setting in SETUP:
            self.exchange([register | 0x80, setting])
            self.wait_for(IDLE)

    def exchange(self, command, reply=None):
        self.select(0)
        self.spi.write(bytes(command))
        if reply:
            self.spi.readinto(reply)
        self.select(1)

    def wait_for(self, bit):
        state = bytearray(1)
        while not state[0] & bit:
            self.exchange([STATE, 0], state)

    def readinto(self, frame):
        self.exchange([FIFO | 0x80, CLEAR])
        self.exchange([FIFO | 0x80, CAPTURE])
        self.wait_for(CAPTURED)
        self.exchange([BURST_READ, 0], frame)


with viperlite.load("shapes") as m:
    m.threshold = 0.4
    frame = bytearray(128 * 128 * 2)
    spi = SPI(0, 8_000_000, sck=Pin(SCK), mosi=Pin(MOSI), miso=Pin(MISO))
    camera = Camera(spi, Pin(CS, Pin.OUT, value=1))
    while True:
        camera.readinto(frame)
        if m.feed(frame):
            for label, x, y, width, height, score in m.detections:
                print(f"{label} at {x},{y} size {width}x{height} ({score:.2f})")
