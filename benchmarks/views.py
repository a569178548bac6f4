"""Time the window, the terminal view and the exports, and print a Markdown table.

Run: python benchmarks/views.py [startup] [frames] [live] [idle] [exports]
With no display it draws into SDL's dummy driver, which omits the cost of presenting a frame.
Every figure is CPU time, but for those of `live`.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from math import cos, sin
from pathlib import Path
from statistics import fmean, median, quantiles
from threading import Timer
from time import process_time, sleep

from wumpuslab.frontend.cli.views import has_display
from wumpuslab.frontend.terminal.game_screen import GameScreen
from wumpuslab.frontend.viewmodels.game_controller import GameController, create_replay_controller
from wumpuslab.frontend.viewmodels.live_game import GameConfig, finish_game, start_live_games
from wumpuslab.frontend.window.app import Window, show_scene
from wumpuslab.frontend.window.game_scene import InteractiveGameScene
from wumpuslab.simulation.records import write_record
from wumpuslab.worlds.wumpus import Rules, Size, generate_cave, read_cave

HD, UHD = (1280, 720), (3840, 2160)
FRAME_COUNT, STARTUP_COUNT = 120, 3
SEEDS = range(3)  # the longest of these games is used
COMMAND = (sys.executable, "-m", "wumpuslab")

# The real command, which exits after the first frame that meets a condition.
STARTUP_SCRIPT = """
import os, sys
from wumpuslab.frontend.cli.main import main
from wumpuslab.frontend.window.app import Window
process_frame = Window.process_frame
def process_frame_and_exit(window):
    has_beliefs = all(game.steps[0].thought for game in window.scene.controller.games)
    was_drawn = process_frame(window)
    if {condition}:
        os._exit(0)
    return was_drawn
Window.process_frame = process_frame_and_exit
sys.argv[1:] = ["--view", "window"]
main()
"""


def build_large_config(seed):
    rules = Rules(Size(64, 64), pit_probability=0.03, death_cost=10**5, gold_reward=10**5)
    return GameConfig(f"seed {seed}", rules, generate_cave(rules, seed), seed, ("meu",))


def play_games(config):
    players = config.create_players()
    return [finish_game(config.create_initial_record(player), player) for player in players]


@cache
def get_records(side):
    """Return the demo's two games for a `side` of 4, and one long game for 64."""
    if side == 4:
        cave, rules, _ = read_cave("dilemma")
        return play_games(GameConfig("dilemma", rules, cave, 0, ("logic", "meu")))
    games = (play_games(build_large_config(seed)) for seed in SEEDS)
    return max(games, key=lambda records: len(records[0].steps))


def measure_process(command, **variables):
    """Return the CPU seconds of `command`, run with extra environment `variables`."""
    before = os.times()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def measure_startup():
    for name, condition in (("first frame", "True"), ("first beliefs", "has_beliefs")):
        command = [sys.executable, "-c", STARTUP_SCRIPT.format(condition=condition)]
        with tempfile.TemporaryDirectory() as directory:
            cold = measure_process(command, WUMPUSLAB_CACHE=directory, NUMBA_CACHE_DIR=directory)
        warm = median(measure_process(command) for _ in range(STARTUP_COUNT))
        yield f"The demo's {name}", f"{warm:.2f} s; {cold:.2f} s with empty caches"


@contextmanager
def open_window(controller, size):
    window = Window(InteractiveGameScene(controller), size)
    window.draw()
    yield window
    controller.close()
    window.close()


def find_cave_region(window):
    return next(region for region in window.canvas.hit_regions if region.name == "cave 0")


def step_game(window, frame_index):
    playback = window.scene.controller.playback
    playback.seek_step((playback.step_index + 1) % playback.last_index)


def pan_cave(window, frame_index):
    region, angle = find_cave_region(window), frame_index / 20
    region.on_drag(region.box.center, (9 * cos(angle), 9 * sin(angle)))


def zoom_cave(window, frame_index):
    region = find_cave_region(window)
    region.on_wheel(region.box.center, -0.5 if frame_index % 48 < 24 else 0.5)


def step_with_derivation(window, frame_index):
    step_game(window, frame_index)
    window.scene.controller.room = None
    window.scene.handle_key("v")


def measure_frame_rate(draw_frame):
    durations = []
    for frame_index in range(FRAME_COUNT):
        start_time = process_time()
        draw_frame(frame_index)
        durations.append(process_time() - start_time)
    slow_milliseconds = 1000 * quantiles(durations, n=20)[-1]
    return f"{1 / fmean(durations):,.0f} frames a second; 95% under {slow_milliseconds:.0f} ms"


def draw_window_frame(window, update, frame_index):
    update(window, frame_index)
    window.draw()


def draw_terminal_frame(screen, frame_index):
    playback = screen.controller.playback
    playback.seek_step((playback.last_index // 2 + frame_index) % playback.last_index)
    screen.render_lines(80, 24)


def measure_frames():
    cases = [
        (HD, 4, "stepping", step_game),
        (HD, 4, "stepping with a derivation open", step_with_derivation),
        (HD, 64, "stepping", step_game),
        (HD, 64, "stepping with a derivation open", step_with_derivation),
        (HD, 64, "panning", pan_cave),
        (HD, 64, "zooming", zoom_cave),
        (UHD, 4, "stepping", step_game),
        (UHD, 64, "stepping", step_game),
    ]
    for size, side, name, update in cases:
        controller = create_replay_controller(get_records(side), "benchmark")
        controller.playback.seek_step(controller.playback.last_index // 2)
        with open_window(controller, size) as window:
            rate = measure_frame_rate(partial(draw_window_frame, window, update))
        yield f"Window at {size[0]}x{size[1]}, {side}x{side}, {name}", rate
    for side in (4, 64):
        screen = GameScreen(create_replay_controller(get_records(side), "benchmark"))
        rate = measure_frame_rate(partial(draw_terminal_frame, screen))
        yield f"Terminal at 80x24, {side}x{side}, stepping", rate


class TimedScene(InteractiveGameScene):
    """Records the interval between the frames of the real event loop."""

    def __init__(self, controller):
        super().__init__(controller)
        self.intervals = []

    def advance_time(self, seconds):
        self.intervals.append(seconds)
        return super().advance_time(seconds)


def run_event_loop(controller, seconds):
    scene = TimedScene(controller)
    Timer(seconds, lambda: setattr(scene, "closed", True)).start()
    show_scene(scene)
    controller.close()
    return scene.intervals[2:]


def measure_live():
    config = build_large_config(get_records(64)[0].seed)
    for speed in (15, 240):  # the default at this size, and the maximum
        controller = GameController(config, start_live_games(config))
        controller.playback.is_playing, controller.playback.speed = True, speed
        intervals = run_event_loop(controller, 4)
        yield (
            f"The event loop while meu plays 64x64 at {speed} steps a second",
            f"{1 / fmean(intervals):.0f} frames a second; longest {1000 * max(intervals):.0f} ms",
        )


def measure_idle():
    controller = create_replay_controller(get_records(4), "benchmark")
    while controller.advance_time(0) or any(game.is_busy for game in controller.games):
        sleep(0.05)
    cpu_times = []
    for delay in (1, 5):
        Timer(delay, lambda: cpu_times.append(process_time())).start()
    run_event_loop(controller, 5.2)
    yield "A paused window", f"{(cpu_times[1] - cpu_times[0]) / 4:.1%} of one core"


def measure_exports():
    with tempfile.TemporaryDirectory() as directory:
        sources = {f"`plan {name}`": ["plan", name] for name in ("grid-4x3", "tiger")}
        for side in (4, 64):
            path = Path(directory, f"game-{side}.json")
            write_record(path, *get_records(side))
            step_count = sum(len(record.steps) for record in get_records(side))
            sources[f"`replay`, {side}x{side}, {step_count:,} steps"] = ["replay", str(path)]
        for name, arguments in sources.items():
            seconds = measure_process([*COMMAND, *arguments, "--view", "none"])
            yield f"{name}, no view", f"{seconds:.2f} s"
            for suffix in ("png", "gif", "html"):
                path = Path(directory, f"export.{suffix}")
                seconds = measure_process([*COMMAND, *arguments, "--export", str(path)])
                yield (
                    f"{name}, to .{suffix}",
                    f"{seconds:.2f} s, {path.stat().st_size / 1e6:.2f} MB",
                )


def main():
    if not has_display():
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    print("| job | measured |\n|---|---|")
    for measure in (measure_startup, measure_frames, measure_live, measure_idle, measure_exports):
        if not sys.argv[1:] or measure.__name__.removeprefix("measure_") in sys.argv[1:]:
            for name, figure in measure():
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
