"""Exports games as PNG, SVG, GIF or HTML files, or as an array. None of it needs a display."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

lazy import numpy as np
lazy import pygame
lazy from numpy.typing import NDArray

from ...errors import InputError
from ...simulation.game import Record, Step
from ...utils.files import write_text
from ...utils.progress import ProgressCallback, ignore_progress
from ..graphics.canvas import Canvas
from ..graphics.pygame_renderer import render_surface
from ..graphics.theme import DARK, THEMES, Theme
from ..viewmodels.game_controller import (
    ANSWER_SUFFIX,
    GameController,
    create_replay_controller,
    find_unused_path,
    list_export_paths,
)
from ..viewmodels.live_game import format_seed_title
from ..window.game_scene import GameScene
from .animation import (
    FRAME_SIZE,
    GIF_WIDTH,
    LAST_FRAME_SECONDS,
    STILL_WIDTH,
    render_player_page,
    select_step_indices,
    write_gif,
)
from .images import compute_image_size, write_image

MAX_GIF_FRAMES, MAX_HTML_FRAMES = 400, 1000
MAX_GIF_PIXELS = 300_000_000  # over all frames; it bounds the time and the size of the file
PALETTE_SAMPLE_COUNT = 5
# A GIF shows a step for this fraction of the window's time, and longer if it has a new choice.
GIF_STEP_FRACTION, NEW_CHOICE_FACTOR = 0.6, 4
MIN_FRAME_SECONDS = 0.04


class Frame(NamedTuple):
    step_index: int
    is_prediction: bool = False


def export_games(
    controller: GameController,
    path: Path,
    width: int | None,
    step: int | None,
    report: ProgressCallback,
) -> list[str]:
    """Write the games of `controller`, and return a message for each file written.

    Parameters
    ----------
    controller
        In a quiz, the answer key is written too. See `list_export_paths`.
    path
        Its suffix selects the format. The caller has checked that it may be written.
    width
        In pixels, or None for the format's default.
    step
        The step of a still image, by default the last; or the first step of an animation.
    report
        Receives the number of frames drawn.
    """
    playback, is_quiz = controller.playback, controller.quiz
    is_still = path.suffix.lower() in (".png", ".svg")
    first_index = step if step is not None else playback.last_index if is_still else 0
    if is_still and is_quiz and playback.is_over_at(first_index):
        raise InputError("a question needs a step before the ending: give --step N")
    scene, messages = GameScene(controller, THEMES[controller.theme]), list[str]()
    frame = Frame(first_index, playback.is_predicting)
    try:
        for output_path in list_export_paths(path, is_quiz):
            if is_still:
                size = compute_image_size(width or STILL_WIDTH)
                write_image(output_path, _render_frame(scene, frame, size))
                messages.append(f"Wrote {output_path}")
            else:
                messages.append(_write_animation(scene, output_path, first_index, width, report))
            controller.quiz = False
    finally:
        controller.quiz = is_quiz
    return messages


def save_step(controller: GameController) -> str:
    """Write the step on screen to a new PNG file, and return a notice. A `StepExporter`."""
    step_index = controller.playback.step_index
    path = find_unused_path(f"step-{step_index}", ".png", f"{ANSWER_SUFFIX}.png")
    controller.hide_answer()
    return ". ".join(export_games(controller, path, None, step_index, ignore_progress)) + "."


def _write_animation(
    scene: GameScene, path: Path, first_index: int, width: int | None, report: ProgressCallback
) -> str:
    last_index = scene.controller.playback.last_index
    if path.suffix.lower() == ".gif":
        size = compute_image_size(width or GIF_WIDTH)
        max_count = min(MAX_GIF_FRAMES, MAX_GIF_PIXELS // (size[0] * size[1]))
        step_indices = select_step_indices(first_index, last_index, max_count)
        frames = _list_frames(scene.controller, step_indices, max_count)
        positions = select_step_indices(0, len(frames) - 1, PALETTE_SAMPLE_COUNT)
        samples = (_render_frame(scene, frames[position], size) for position in positions)
        canvases = (_render_frame(scene, frame, size) for frame in _report_frames(frames, report))
        durations = _compute_durations(scene.controller, frames)
        write_gif(path, samples, zip(canvases, durations, strict=True))
    else:
        step_indices = select_step_indices(first_index, last_index, MAX_HTML_FRAMES)
        write_text(path, render_html(scene, step_indices, report))
    step_count = last_index - first_index + 1
    if len(step_indices) < step_count:
        return f"Wrote {path}, with {len(step_indices):,} of the {step_count:,} steps"
    return f"Wrote {path}"


def _list_frames(
    controller: GameController, step_indices: Sequence[int], max_count: int
) -> list[Frame]:
    """Return a frame for each step, after one for its predict phase if all of those fit too."""
    has_phases = not controller.quiz and 2 * len(step_indices) <= max_count
    frames: list[Frame] = []
    for step_index in step_indices:
        if has_phases and controller.playback.has_prediction_at(step_index):
            frames.append(Frame(step_index, is_prediction=True))
        frames.append(Frame(step_index))
    return frames


def _report_frames(frames: Sequence[Frame], report: ProgressCallback) -> Iterator[Frame]:
    for completed_count, frame in enumerate(frames):
        report(completed_count, len(frames))
        yield frame


def _render_frame(scene: GameScene, frame: Frame, size: tuple[int, int]) -> Canvas:
    playback = scene.controller.playback
    playback.seek_step(frame.step_index)
    playback.is_predicting = frame.is_prediction
    return scene.render_canvas(size)


def _compute_durations(controller: GameController, frames: Sequence[Frame]) -> list[float]:
    """Return each frame's time in seconds: longer where there is a new choice or caption."""

    def list_texts(frame: Frame) -> list[object]:
        step_index = frame.step_index - frame.is_prediction  # the update phase gets the time
        steps = [game.steps[min(step_index, game.last_index)] for game in controller.games]
        choices = (step.thought and step.thought.choice for step in steps)
        return [*choices, controller.focused_game.captions.get(step_index)]

    seconds = max(GIF_STEP_FRACTION / controller.playback.speed, MIN_FRAME_SECONDS)
    is_new = [True, *(old != new for old, new in pairwise(map(list_texts, frames)))]
    durations = [seconds * (NEW_CHOICE_FACTOR if flag else 1) for flag in is_new[:-1]]
    return [*durations, LAST_FRAME_SECONDS]


def render_html(
    scene: GameScene, step_indices: Sequence[int], report: ProgressCallback = ignore_progress
) -> str:
    """Return a self-contained page that plays the steps `step_indices` of `scene`."""
    controller, shows_truth = scene.controller, scene.controller.truth
    frames = _list_frames(controller, step_indices, MAX_HTML_FRAMES)

    def render_variants(frame: Frame) -> list[Canvas]:
        """Return `frame` without the truth, and then with it."""
        try:
            controller.truth = False
            canvas = _render_frame(scene, frame, FRAME_SIZE)
            if controller.quiz and not shows_truth:  # a quiz's page must not contain its answer
                return [canvas]
            if all(frame.step_index < game.last_index for game in controller.games):
                return [canvas, canvas.render_alternative()]  # the truth changes only the caves
            controller.truth = True
            return [canvas, _render_frame(scene, frame, FRAME_SIZE)]
        finally:
            controller.truth = shows_truth

    return render_player_page(
        f"{', '.join(game.agent for game in controller.games)} in {controller.config.title}",
        scene.theme,
        [f"step {frame.step_index}{', predict' * frame.is_prediction}" for frame in frames],
        map(render_variants, _report_frames(frames, report)),
        controller.playback.speed * len(frames) / len(step_indices),
        shows_truth,
    )


def render_frame_array(
    record: Record,
    index: int = -1,
    proposal: Step | None = None,
    size: tuple[int, int] = (1280, 720),
    truth: bool = False,
    theme: Theme = DARK,
) -> NDArray[np.uint8]:
    """Return the window's picture of one step, indexed [y, x, RGB].

    Parameters
    ----------
    record, index
        The game, and the number of actions taken. An `index` of −1 is the present.
    proposal
        The present turn of an unfinished game, with any beliefs to show.
    size, truth, theme
        The size in pixels, whether the true cave is shown, and the palette.
    """
    controller = create_replay_controller([record], format_seed_title(record.seed))
    if proposal:
        controller.focused_game.set_proposal(proposal)
    controller.truth = truth
    frame = Frame(range(len(record.steps) + 1)[index])
    surface = render_surface(_render_frame(GameScene(controller, theme), frame, size))
    return np.ascontiguousarray(pygame.surfarray.array3d(surface).swapaxes(0, 1))
