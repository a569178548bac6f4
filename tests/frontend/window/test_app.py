import os
import shutil
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import sleep

import pytest

OPEN_WINDOW = """
from wumpuslab.frontend.graphics.canvas import Scene
from wumpuslab.frontend.window.app import Window
import pygame

class BlankScene(Scene):
    def handle_key(self, key):
        pass

    def draw(self, canvas):
        pass

window = Window(BlankScene())
print(window.process_frame(), pygame.display.get_driver())
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("weston"), reason="weston is not installed")
def test_window_opens_on_wayland():
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SDL_", "DISPLAY"))}
    with TemporaryDirectory() as runtime_directory:  # a socket's path must be short
        environment |= {"XDG_RUNTIME_DIR": runtime_directory, "WAYLAND_DISPLAY": "test"}
        command = ["weston", "--backend=headless-backend.so", "--socket=test", "--no-config"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as compositor:
            try:
                while compositor.poll() is None and "test" not in os.listdir(runtime_directory):  # noqa: PTH208
                    sleep(0.05)
                script = [sys.executable, "-c", OPEN_WINDOW]
                result = subprocess.run(
                    script, env=environment, capture_output=True, text=True, timeout=60
                )
            finally:
                compositor.terminate()
    assert result.stdout == "True wayland\n", result.stderr
