"""Drivers for the real window and terminal view, opened by the real commands."""

import asyncio
import shlex
from contextlib import ExitStack
from itertools import combinations
from time import monotonic, sleep

import pytest
lazy import pygame

from wumpuslab.frontend.graphics.canvas import Box, Icon, Label, Overlay, Rect, Sprite
from wumpuslab.frontend.graphics.theme import build_icon_svg, compute_contrast
lazy from wumpuslab.frontend.cli import play, views
lazy from wumpuslab.frontend.terminal import app as terminal_app
lazy from wumpuslab.frontend.viewmodels import live_game
lazy from wumpuslab.frontend.viewmodels.game_controller import GameController
lazy from wumpuslab.frontend.viewmodels.game_state import EMPTY_REVIEW
lazy from wumpuslab.frontend.window import app as window_app

TIMEOUT_SECONDS = 120
FRAMES_PER_SECOND = 8
MIN_OBJECT_ICON_SIZE = 32  # a legend's icons are smaller


def wait_until_idle(controller):
    deadline = monotonic() + TIMEOUT_SECONDS
    while monotonic() < deadline:
        controller.advance_time(0)
        is_playing = any(game.is_busy for game in getattr(controller, "games", ()))
        if not (is_playing or getattr(controller, "is_solving", False)):
            return
        sleep(0.001)
    pytest.fail(f"a background thread is still busy after {TIMEOUT_SECONDS} s")


class ViewFactory:
    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch, self.cleanup = cli, monkeypatch, ExitStack()
        self.summarize_review = live_game.summarize_review
        # A review runs meu on every step, which would dominate the time of each test.
        monkeypatch.setattr(live_game, "summarize_review", lambda _: EMPTY_REVIEW)

    def enable_review(self):
        self.monkeypatch.setattr(live_game, "summarize_review", self.summarize_review)

    def close(self):
        self.cleanup.close()

    def open_view(self, command, view):
        """Run `command` as far as its view, and return that scene or screen, still open."""
        opened = []
        with self.monkeypatch.context() as patch:
            for module in (views, play):
                patch.setattr(module, "show_scene", opened.append)
            for module in (terminal_app, views):
                patch.setattr(module, "run_terminal", opened.append)
            patch.setattr(views, "has_terminal", lambda: True)
            patch.setattr(GameController, "close", lambda _: None)
            result = self.cli(*shlex.split(command), "--view", view)
        assert result.status == 0, result.err
        controller = opened[0].controller
        if isinstance(controller, GameController):
            self.cleanup.callback(controller.close)
        wait_until_idle(controller)
        return opened[0]

    def open_window(self, command, size=(1280, 720)):
        driver = WindowDriver(self.open_view(command, "window"), size, self.monkeypatch)
        self.cleanup.callback(driver.window.close)
        return driver

    def capture_terminal(self, command, *keys, size=(80, 24)):
        """Return the screen as it opens and after each of `keys`, which go through Textual."""
        self.monkeypatch.setattr(terminal_app, "monotonic", lambda: 0.0)  # no playback
        screen = self.open_view(command, "terminal")
        app = terminal_app.TerminalApp(screen)

        async def press_keys():
            async with app.run_test(size=size) as pilot:
                screens = [app.page.render().plain]
                for key in keys:
                    await pilot.press(key)
                    wait_until_idle(screen.controller)
                    screens.append(app.page.render().plain)
                return screens

        screens = asyncio.run(press_keys())
        assert not app.failure
        return screens

    def render_terminal(self, command, *keys, size=(80, 24)):
        """Return the screen after all of `keys`, without starting Textual."""
        screen = self.open_view(command, "terminal")
        for key in keys:
            screen.handle_key(key)
            wait_until_idle(screen.controller)
            screen.render_lines(*size)
        return "\n".join(line.plain for line in screen.render_lines(*size))


def flatten_shapes(canvas):
    """Return the clipped shapes of `canvas`, with each sprite replaced by its picture's shapes."""
    shapes = []
    for shape, clip in canvas.shapes:
        if isinstance(shape, Sprite):
            parts = (part for part, _ in shape.picture.shapes)
            shapes += [(p._replace(box=p.box.translate(*shape.box[:2])), clip) for p in parts]
        else:
            shapes.append((shape, clip))
    return shapes


class WindowDriver:
    """Posts events to SDL's queue and reads what the window draws. It controls the clock."""

    def __init__(self, scene, size, monkeypatch):
        self.time = 0.0
        monkeypatch.setattr(window_app, "monotonic", lambda: self.time)
        self.scene, self.controller = scene, scene.controller
        self.window = window_app.Window(scene, size)
        self.advance_time()

    def advance_time(self, seconds=0.0):
        """Advance by `seconds`, and finish any animation."""
        self.window.process_frame()
        for _ in range(round(seconds * FRAMES_PER_SECOND)):
            wait_until_idle(self.controller)
            self.time += 1 / FRAMES_PER_SECOND
            self.window.process_frame()
        wait_until_idle(self.controller)
        self.scene.advance_time(0)
        self.scene.animation_progress = 1
        self.window.draw()

    def post_event(self, kind, **attributes):
        pygame.event.post(pygame.event.Event(kind, attributes))

    def press_keys(self, *keys):
        named_keys = window_app.NAMED_KEYS | window_app.ARROW_KEYS
        codes = {name: code for code, name in reversed(named_keys.items())}
        codes |= {name: code for code, name in window_app.ARROW_KEYS.items()}
        for key in keys:
            name = key.removeprefix("shift+")
            code, character = (codes[name], "") if name in codes else (ord(key.lower()), key)
            modifiers = pygame.KMOD_SHIFT * (name != key)
            self.post_event(pygame.KEYDOWN, key=code, unicode=character, mod=modifiers)
            self.advance_time()

    def find_region(self, name):
        return [region for region in self.window.canvas.hit_regions if region.name == name][-1].box

    def to_pixels(self, point):
        return tuple(round(coordinate * self.window.canvas.scale) for coordinate in point)

    def drag_mouse(self, start, *points):
        self.post_event(pygame.MOUSEBUTTONDOWN, button=1, pos=self.to_pixels(start))
        for point in points:
            self.post_event(pygame.MOUSEMOTION, pos=self.to_pixels(point))
        self.post_event(pygame.MOUSEBUTTONUP, button=1)
        self.advance_time()

    def click_regions(self, *names):
        for name in names:
            self.drag_mouse(self.find_region(name).center)

    def scroll_wheel(self, point, notches):
        self.post_event(pygame.MOUSEMOTION, pos=self.to_pixels(point))
        self.post_event(pygame.MOUSEWHEEL, y=notches)
        self.advance_time()

    def locate_room(self, x, y, region="cave 0", size=(4, 4)):
        """Return the tile of a room, in a cave that is wholly visible."""
        box = self.find_region(region)
        center = box.get_point((x - 0.5) / size[0], 1 - (y - 0.5) / size[1])
        return Box.from_center(center, box.width / size[0])

    def click_room(self, x, y, region="cave 0", size=(4, 4)):
        self.drag_mouse(self.locate_room(x, y, region, size).center)

    def read_room(self, x, y, region="cave 0", size=(4, 4)):
        return self.list_labels(self.locate_room(x, y, region, size))

    def list_shapes(self, kind):
        """Return the shapes of `kind` above any dialog's overlay, each with its clip box."""
        shapes = flatten_shapes(self.window.canvas)
        overlays = [index for index, (shape, _) in enumerate(shapes) if isinstance(shape, Overlay)]
        return [pair for pair in shapes[max(overlays, default=0) :] if isinstance(pair[0], kind)]

    def list_labels(self, area=None):
        labels = (label for label, _ in self.list_shapes(Label))
        return [label.text for label in labels if not area or area.contains_point(label.box.center)]

    @property
    def text(self):
        return " ".join(self.list_labels())

    def find_objects(self, name):
        """Return the boxes in which the icon `name` is drawn as an object in a room."""
        svg, icons = build_icon_svg(name, self.scene.theme), self.list_shapes(Icon)
        return [i.box for i, _ in icons if i.svg == svg and i.box.width > MIN_OBJECT_ICON_SIZE]

    def assert_labels_fit(self):
        labels = self.list_shapes(Label)
        assert len(labels) > 10
        for label, clip in labels:
            assert not label.text.endswith("…")
            assert label.box.intersect_box(clip) == pytest.approx(label.box), label.text
        for (first, _), (second, _) in combinations(labels, 2):
            assert min(first.box.intersect_box(second.box)[2:]) < 0.5, (first.text, second.text)

    def measure_contrasts(self, area):
        """Return each label in `area`, with its contrast against the topmost fill under it."""
        fills, contrasts = [], []
        for shape, _ in flatten_shapes(self.window.canvas):
            if isinstance(shape, Rect) and not shape.stroke:
                fills.append(shape)
            elif isinstance(shape, Label) and area.contains_point(center := shape.box.center):
                fill = next(fill for fill in reversed(fills) if fill.box.contains_point(center))
                contrasts.append((shape, compute_contrast(shape.color, fill.color)))
        return contrasts
