def pytest_viperlite_default_ports():
    return ["local", "emulated-esp32", "emulated-esp32c3", "emulated-pico2", "emulated-pico"]
