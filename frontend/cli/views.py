"""Chooses between the window and the terminal, and opens a model or a plan in either."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError
lazy from ...decision.mdp import MdpSolution
lazy from ...decision.pomdp import PomdpSolution
lazy from ...inference.network import Network
lazy from ...worlds.gridworld import GridWorld
lazy from ..export.model_export import export_plan_scene
lazy from ..graphics.theme import THEMES
lazy from ..terminal.app import run_terminal
lazy from ..terminal.model_screen import ModelScreen
lazy from ..terminal.plan_screen import MdpScreen, PomdpScreen
lazy from ..viewmodels.mdp_controller import MdpController
lazy from ..viewmodels.model_controller import ModelController
lazy from ..viewmodels.model_state import GraphAnnotations, InteractiveModel, build_network_model
lazy from ..viewmodels.plan_controller import PomdpController
lazy from ..window.app import show_scene
lazy from ..window.model_scene import ModelScene
lazy from ..window.plan_scene import MdpScene, PomdpScene

View = Literal["window", "terminal", "none"]
type Solution = MdpSolution | PomdpSolution


def has_display() -> bool:
    """Return whether a window can be opened."""
    if sys.platform in ("win32", "darwin"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def has_terminal() -> bool:
    """Return whether the standard streams are an interactive terminal."""
    return sys.stdout.isatty() and sys.stdin.isatty() and os.environ.get("TERM") != "dumb"


def choose_view(requested: View | None) -> View | Literal["plain"]:
    """Return the view to use, given the `requested` one. Piped output is plain text."""
    if requested in ("window", "none"):
        return requested
    if requested is None and sys.stdout.isatty() and has_display():
        return "window"
    return "terminal" if has_terminal() else "plain"


def show_model(
    model: InteractiveModel,
    view: str,
    theme: str = "dark",
    elimination: tuple[Any, ...] | None = None,
) -> None:
    """Show `model` until the user closes it.

    Parameters
    ----------
    model
        What to explore.
    view, theme
        "window" or "terminal", and "dark" or "light".
    elimination
        Arguments of `ModelController.start_elimination`, to open on a variable elimination.
    """
    if view != "window" and not has_terminal():
        raise InputError("--view terminal needs a terminal; leave it out to print the answer")
    controller = ModelController(model)
    if elimination is not None:
        controller.start_elimination(*elimination)
    if view == "window":
        show_scene(ModelScene(controller, theme))
    else:
        run_terminal(ModelScreen(controller))


def show_network(
    network: Network,
    given: Mapping[str, Any],
    view: str,
    theme: str = "dark",
    annotations: GraphAnnotations | None = None,
    elimination: tuple[Any, ...] | None = None,
) -> None:
    """Show `network` until the user closes it.

    Parameters
    ----------
    network, given, annotations
        As for `build_network_model`.
    view, theme, elimination
        As for `show_model`.
    """
    model = build_network_model(network, given, annotations or GraphAnnotations())
    show_model(model, view, theme, elimination)


def show_plan(
    solution: Solution,
    grid: GridWorld | None,
    view: str,
    theme: str,
    seed: int,
    state: int | None = None,
) -> None:
    """Show `solution` until the user closes it.

    Parameters
    ----------
    solution, grid
        The solved model, and the grid world that it was built from, if any.
    view, theme
        "window" or "terminal", and "dark" or "light".
    seed
        Determines the agent's walk.
    state
        The index of the MDP's state whose Q-values are open at first.
    """
    if view == "window":
        show_scene(_create_scene(solution, grid, theme, seed, state, is_interactive=True))
    elif not has_terminal():
        raise InputError("--view terminal needs a terminal; leave it out to print the answer")
    elif isinstance(solution, MdpSolution):
        run_terminal(MdpScreen(MdpController(solution, grid, seed, state)))
    else:
        run_terminal(PomdpScreen(PomdpController(solution, seed)))


def export_plan(
    path: Path, solution: Solution, grid: GridWorld | None, theme: str, seed: int, state: int | None
) -> None:
    """Write the window's scene as a picture or an animation.

    Parameters
    ----------
    path
        The output file, which the caller has checked.
    solution, grid, theme, seed, state
        As for `show_plan`.
    """
    export_plan_scene(path, _create_scene(solution, grid, theme, seed, state, is_interactive=False))


def _create_scene(
    solution: Solution,
    grid: GridWorld | None,
    theme: str,
    seed: int,
    state: int | None,
    is_interactive: bool,
) -> MdpScene | PomdpScene:
    if isinstance(solution, MdpSolution):
        return MdpScene(MdpController(solution, grid, seed, state), THEMES[theme], is_interactive)
    return PomdpScene(PomdpController(solution, seed), THEMES[theme], is_interactive)
