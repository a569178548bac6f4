"""Regenerate the manual's pictures: `python docs/images/export.py [FILE]…`, by default all.

`report.png` needs the extra `browser`, Chromium and its driver.
"""

import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from unittest.mock import patch

lazy from selenium import webdriver

from wumpuslab.frontend.cli import play, views
from wumpuslab.frontend.cli.main import run_command
from wumpuslab.frontend.export.images import compute_image_size, write_image

IMAGE_DIRECTORY = Path(__file__).parent
SCREENSHOT_WIDTH = 1600

# Each command ends in the flag that takes the picture's path.
EXPORTS = {
    "demo.gif": "--export",
    "dilemma.png": "--step 6 --width 1280 --export",
    "moving.gif": "play --rules moving --seed 58 --truth --layer wumpus --width 960 --export",
    "convergence.png": "query sprinkler rain --given 'sprinkler, wet' --samples 10000 "
    "--theme light --convergence",
    "intervention.png": "query sprinkler wet --do sprinkler=yes --cpts --theme light --export",
    "umbrella.png": "filter umbrella --given umbrella=yes,yes,no,yes,yes,?,no,no,yes,yes "
    "--predict 5 --particles 50 --export",
    "decision-tree.png": "decide wildcatter --explain --export",
    "tornado.png": "decide wildcatter --sensitivity --export",
    "vary.png": "decide treatment --vary disease=yes --export",
    "flight.png": "flight --export",
    "grid.png": "plan grid-4x3 --state 3,2 --export",
    "tiger.png": "plan tiger --export",
}
# The command that opens the window, and the keys to press in it.
SCREENSHOTS = {
    "models.png": ("--step 6", "v shift+left shift+up"),
    "elimination.png": (
        "query burglary burglary --given john=yes --given mary=yes --explain --style aima "
        "--order alarm",
        "right",
    ),
    "wildcatter.png": ("decide wildcatter", ""),
    "flight-window.png": ("flight", ""),
}
REPORT_COMMAND = "compare one-step logic --size 3x3 --games 200 --sweep death-cost=0:1000:250"


def run_line(line, *arguments):
    if status := run_command([*shlex.split(line), *map(str, arguments)]):
        sys.exit(status)


def capture_window(path, line, keys):
    def capture_scene(scene):
        while any(game.is_busy for game in getattr(scene.controller, "games", ())):
            sleep(0.01)
        for key in keys.split():
            scene.handle_key(key)
        write_image(path, scene.render_canvas(compute_image_size(SCREENSHOT_WIDTH)))

    with (
        patch.object(play, "show_scene", capture_scene),
        patch.object(views, "show_scene", capture_scene),
    ):
        run_line(line, "--view", "window")


def capture_report(path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1000,1200"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with TemporaryDirectory() as directory:
        run_line(REPORT_COMMAND, "--report", page := Path(directory, "report.html"))
        with webdriver.Chrome(options, service) as browser:
            browser.get(page.as_uri())
            browser.find_element("xpath", "//section[h2[contains(., 'Sweep')]]").screenshot(
                str(path)
            )


def main():
    for name in sys.argv[1:] or [*EXPORTS, *SCREENSHOTS, "report.png"]:
        path = IMAGE_DIRECTORY / name
        if name in EXPORTS:
            run_line(EXPORTS[name], path)
        elif name in SCREENSHOTS:
            capture_window(path, *SCREENSHOTS[name])
        elif name == "report.png":
            capture_report(path)
        else:
            sys.exit(f"no picture named {name}")


if __name__ == "__main__":
    main()
