"""Images, pages and notebook output, none of which needs a display."""

import re
import shutil
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageSequence
from pygame import Surface
from pygame.surfarray import array3d
lazy from selenium.webdriver import ActionChains, Keys
lazy from selenium.webdriver.support.wait import WebDriverWait

from wumpuslab.frontend.export import game_export
from wumpuslab.frontend.export.game_export import render_frame_array
from wumpuslab.frontend.graphics.pygame_renderer import IncrementalRenderer, render_surface
from wumpuslab.frontend.graphics.theme import DARK, LIGHT
from wumpuslab.frontend.notebook import watch
from wumpuslab.frontend.viewmodels.game_controller import create_replay_controller
from wumpuslab.frontend.window.game_scene import GameScene
from wumpuslab.simulation.records import read_record

ONE_STEP = ("play", "dilemma", "--agent", "one-step")
LOGIC = ("play", "dilemma", "--agent", "logic")
pytestmark = pytest.mark.usefixtures("views")  # for its working directory


def list_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iterfind(".//{*}text")]


def to_pixels(image):
    return np.array(image.convert("RGB"), int)


def test_png_shows_requested_step_size_and_theme(cli):
    cli(*ONE_STEP, "--step", 6, "--export", "six.png", "--width", 1280, "--record", "game.json")
    cli(*ONE_STEP, "--export", "END.PNG", "--theme", "light")
    six, end = Image.open("six.png"), Image.open("END.PNG")
    assert (six.size, end.size) == ((1280, 720), (1920, 1080))
    assert (six.getpixel((1, 1))[:3], end.getpixel((1, 1))[:3]) == (
        DARK.background,
        LIGHT.background,
    )
    cave, record = np.s_[90:600, 40:550], read_record("game.json")
    assert (to_pixels(six)[cave] == render_frame_array(record, 6)[cave]).all()
    assert (to_pixels(six)[cave] != render_frame_array(record, 5)[cave]).any()


def test_quiz_writes_question_and_answer_apart(cli):
    cli(*ONE_STEP, "--step", 6, "--quiz", "--export", "q.svg")
    question, answer = list_svg_texts("q.svg"), list_svg_texts("q-answer.svg")
    assert "P(pit in [2,2])" in question and not re.search(r"%|323|I will", " ".join(question))
    assert {"94%", "323.53"} <= set(answer)
    assert "give --step" in cli(*ONE_STEP, "--quiz", "--export", "q.svg").error


def test_gif_frames_match_stills(cli):
    cli(*LOGIC, "--export", "game.gif", "--width", 640)
    gif = Image.open("game.gif")
    frames = [(to_pixels(frame), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) == 11 and gif.info["loop"] == 0
    for step_index in (0, 6, 10):
        cli(*LOGIC, "--export", "still.png", "--width", 640, "--step", step_index)
        errors = np.abs(frames[step_index][0] - to_pixels(Image.open("still.png")))
        assert errors.mean() < 0.5 and errors.max() < 80
    assert frames[6][1] > frames[7][1]  # a new choice is shown for longer


def test_gif_has_prediction_frame_before_each_update(cli):
    command = "play", "--rules", "moving", "--seed", 4, "--agent", "one-step", "--record", "g.json"
    cli(*command, "--export", "game.gif", "--width", 320)
    step_count = len(read_record("g.json").steps)
    # Neither the first step nor the final state has a prediction.
    assert Image.open("game.gif").n_frames == 2 * step_count


def test_long_game_is_sampled_with_message(cli, monkeypatch):
    monkeypatch.setattr(game_export, "MAX_GIF_FRAMES", 3)
    assert "3 of the 11 steps" in cli(*LOGIC, "--export", "game.gif", "--width", 320).err
    assert Image.open("game.gif").n_frames == 3


def test_page_is_self_contained_and_escapes_names(cli):
    cli(*LOGIC, "--record", "game.json")
    record = Path("game.json")
    record.write_text(record.read_text().replace('"logic"', '"<script>$x</script>"'))
    for _ in range(2):  # it replaces its own output
        assert cli("replay", "game.json", "--export", "game.html").status == 0
    page = Path("game.html").read_text(encoding="utf-8")
    assert page.count("<script") == 1 and "&lt;script&gt;$x" in page
    assert not re.search(r"https?:|src=|href=\"(?!data:)", page)


@pytest.mark.parametrize("flags", ["--seed 4 --rules moving", "--seed 2 --size 20", "dilemma"])
def test_reused_shapes_equal_a_full_redraw(cli, flags):
    """The page's truth variant reuses shapes, and an animation repaints only what changed."""
    cli("play", *flags.split(), "--agent", "one-step", "--view", "none", "--record", "game.json")
    controller = create_replay_controller([read_record("game.json")], "game")
    scene, renderer = GameScene(controller), IncrementalRenderer()
    surface = Surface((640, 360), depth=32)
    for step_index in range(min(controller.playback.last_index, 8)):
        controller.playback.seek_step(step_index)
        controller.truth = False
        canvas = scene.render_canvas(surface.size)
        controller.truth = True
        expected = scene.render_canvas(surface.size)
        assert canvas.render_alternative().shapes == expected.shapes != canvas.shapes
        renderer.paint_canvas(canvas, surface)
        assert (array3d(surface) == array3d(render_surface(canvas))).all()


def test_games_display_in_notebook():
    games = watch("dilemma", "logic", "one-step")
    both, first = unescape(games._repr_html_()), unescape(games.records[0]._repr_html_())
    assert both.startswith('<iframe sandbox="allow-scripts"')
    assert ">one-step</text>" in both and ">one-step</text>" not in first
    assert 'max="10"' in first


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver", reason="install the extra `browser`")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,900"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def wait_for_step(browser, step_index):
    """Return the frame's texts, once the page shows `step_index`."""
    counter = browser.find_element("id", "step")
    WebDriverWait(browser, 60, 0.05).until(lambda _: counter.text == f"step {step_index}")
    return browser.execute_script(
        "return [...frame.querySelectorAll('text')].map(e => e.textContent)"
    )


@pytest.mark.slow
def test_page_controls_work_in_chromium(cli, browser):
    cli(*ONE_STEP, "--export", "game.html", "--speed", 60, "--record", "game.json")
    steps = read_record("game.json").steps
    browser.get(Path("game.html").resolve().as_uri())
    for step_index, step in enumerate(steps):
        assert step.thought.choice.capitalize() in wait_for_step(browser, step_index)
        browser.find_element("id", "next").click()
    assert "Home with the gold" in wait_for_step(browser, len(steps))
    ActionChains(browser).send_keys(Keys.HOME, *[Keys.RIGHT] * 7, Keys.LEFT).perform()
    texts = wait_for_step(browser, 6)
    assert {"94%", "323.53"} <= set(texts)
    browser.find_element("id", "truth").click()
    assert len(wait_for_step(browser, 6)) == len(texts) - 6  # three objects cover two numbers each
    browser.find_element("id", "slider").click()
    assert wait_for_step(browser, round(len(steps) / 2))
    ActionChains(browser).send_keys(" ").perform()
    assert "Home with the gold" in wait_for_step(browser, len(steps))
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_notebook_frame_works_in_chromium(browser):
    cell = f'<meta charset="utf-8">{watch("dilemma", "logic")._repr_html_()}'
    Path("cell.html").write_text(cell, encoding="utf-8")
    browser.get(Path("cell.html").resolve().as_uri())
    browser.switch_to.frame(0)
    wait_for_step(browser, 0)
    browser.find_element("id", "next").click()
    assert "breeze" in wait_for_step(browser, 1)
