"""The commands `play` and `replay`, which send games to a view, a file or standard output."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...errors import InputError, add_error_context
from ...simulation.game import Record
from ...simulation.records import RECORD_OUTPUT, read_records, write_record
from ...simulation.scenarios.lessons import Lesson, NotCaveScenarioError, find_lesson, map_captions
from ...utils.files import list_bundled_files, write_text
from ...utils.outputs import GIF, HTML, PNG, SVG, Output, OutputKind, check_outputs, match_signature
from ...worlds.wumpus import Action, fit_rules_to_cave
from ...worlds.wumpus.knowledge import parse_action
from ..viewmodels.game_controller import GameController, list_export_paths
from ..viewmodels.game_state import Layer
from ..viewmodels.live_game import (
    MAX_AGENT_COUNT,
    BackgroundGame,
    GameConfig,
    Player,
    finish_game,
    format_seed_title,
    generate_seed,
)
from .options import (
    DEFAULT_AGENT_FLAGS,
    DEFAULT_RULE_FLAGS,
    DEFAULT_VIEW_FLAGS,
    AgentFlags,
    RuleFlags,
    ViewFlags,
    apply_risk_tolerance,
)
from .output import Force, Json, print_note, show_progress
from .views import choose_view
lazy from ...simulation.scenarios.writer import format_scenario
lazy from ..export.game_export import export_games, save_step
lazy from ..graphics.theme import THEMES
lazy from ..reports.json_output import print_games
lazy from ..terminal import app, game_screen
lazy from ..terminal.transcript import iter_game_lines, iter_step_lines
lazy from ..window.app import show_scene
lazy from ..window.game_scene import InteractiveGameScene
lazy from .model_lessons import play_query_steps

SCENARIO_OUTPUT = OutputKind(
    "saved game scenario", (".toml",), match_signature(r"\ncave = .*\[\[steps\]\].*\nexpect\.score")
)
EXPORT_OUTPUTS = (GIF, PNG, SVG, HTML, SCENARIO_OUTPUT)


def play(
    cave: str | None = None,
    /,
    *,
    agent: Annotated[list[str] | None, Parameter(consume_multiple=False)] = None,
    seed: int | None = None,
    record: Path | None = None,
    advice: bool = False,
    risk_tolerance: float | None = None,
    tries: int = 1,
    force: Force = False,
    json: Json = False,
    view_flags: ViewFlags = DEFAULT_VIEW_FLAGS,
    agent_flags: AgentFlags = DEFAULT_AGENT_FLAGS,
    rule_flags: RuleFlags = DEFAULT_RULE_FLAGS,
) -> None:
    """Watch one agent, or up to four in the same cave. Press ? for the keys.

    Example: wumpuslab play dilemma --agent logic --agent meu

    Parameters
    ----------
    cave
        A cave or scenario, as a file or by name. The default is a random cave.
    agent
        meu (the default), one-step, logic, logic-bold, certainty, optimal, random, human, or
        your own Python file. Repeat it to watch several.
    seed
        Which random cave. For a named cave, it seeds the noise, the wumpus and the agent.
    record
        Save the game as .json for `replay` and `review`, or as a .toml scenario.
    advice
        Show a human what meu believes and would do.
    risk_tolerance
        In points, for meu: smaller is more risk-averse, and negative is risk-seeking.
    tries
        Let a WSU agent play the cave this many times, and show the last.
    """
    bundled_path = list_bundled_files("library", "caves").get((cave or "").casefold())
    check_outputs(
        [(record, (RECORD_OUTPUT, SCENARIO_OUTPUT)), *_list_exports(view_flags)],
        inputs=[cave, bundled_path, rule_flags.rules, *(agent or ())],
        force=force,
    )
    try:
        lesson = find_lesson(cave) if cave else None
    except NotCaveScenarioError:
        if json or record or view_flags.export:
            raise
        play_query_steps(str(cave), view_flags.step, view_flags.view, view_flags.theme)
        return
    if lesson:
        rules = fit_rules_to_cave(rule_flags.resolve_rules(lesson.rules), lesson.cave)
        seed = lesson.seed if seed is None else seed
        config = GameConfig(lesson.title, rules, lesson.cave, seed, tuple(agent or lesson.agents))
    else:
        seed = seed if seed is not None else 0 if cave else generate_seed()
        title = Path(cave).stem if cave else format_seed_title(seed)
        rules, layout = rule_flags.resolve_rules_and_cave(cave, seed)
        config = GameConfig(title, rules, layout, seed, tuple(agent or ["meu"]))
    agents = apply_risk_tolerance(config.agents, risk_tolerance)
    config = replace(config, agents=agents, limits=agent_flags.limits, tries=tries)
    players = config.create_players()
    records = [config.create_initial_record(player) for player in players]
    presenter = GamePresenter(config, records, players, view_flags, view_flags.step, advice)
    if lesson:
        _run_script(lesson, presenter, players)
    presenter.show_games(json, record)


def replay(
    record: Path,
    /,
    *others: Path,
    force: Force = False,
    json: Json = False,
    view_flags: ViewFlags = DEFAULT_VIEW_FLAGS,
) -> None:
    """Watch a recorded game again, or save it as a picture or a page. It runs no agent.

    Example: wumpuslab replay game.json --export game.gif

    Parameters
    ----------
    record
        A file written by `play --record`.
    others
        More records of the same cave, to see side by side.
    """
    check_outputs(_list_exports(view_flags), [record, *others], force)
    records: list[Record] = []
    for path in (record, *others):
        with show_progress(f"Reading {path.name}"):
            records += read_records(path)
        if (records[-1].cave, records[-1].rules) != (records[0].cave, records[0].rules):
            raise InputError(f"{path}: its cave or its rules differ from those of {record}")
    if len(records) > MAX_AGENT_COUNT:
        raise InputError(f"{len(records)} games, but {MAX_AGENT_COUNT} fit side by side")
    config, players = GameConfig.from_records(records, record.stem), [None] * len(records)
    GamePresenter(config, records, players, view_flags, view_flags.step).show_games(json)


@dataclass
class GamePresenter:
    """Plays games on from their initial records, into a view, an export or standard output."""

    config: GameConfig
    initial_records: list[Record]
    players: Sequence[Player | None]  # None for a recorded game
    flags: ViewFlags
    initial_step: int | None = None
    show_advice: bool = False
    captions: list[dict[int, str]] = field(default_factory=list[dict[int, str]])
    pause_steps: list[int] = field(default_factory=list[int])

    def show_games(self, as_json: bool, record_path: Path | None = None) -> None:
        """Show the games, or print them if `as_json`, and save them to any `record_path`."""
        for path in (record_path, self.flags.export):
            if _is_scenario_path(path) and len(self.initial_records) > 1:
                raise InputError(f"cannot write {path}: a scenario is saved from one agent's game")
        view = "none" if as_json or self.flags.export else choose_view(self.flags.view)
        if view == "terminal" and self.config.limits.in_process:
            view = "plain"  # the agent's prints and breakpoints need the terminal
        if view in ("window", "terminal"):
            self._open_view(view, record_path)
            return
        records = list(map(_finish_game, self.initial_records, self.players, strict=True))
        if record_path:
            _save_games(record_path, records)
        controller = self._create_controller([BackgroundGame(record) for record in records])
        if self.flags.export:
            self._export_games(controller, self.flags.export)
        if as_json:
            print_games(records)
        elif view == "plain" and self.initial_step is not None:
            sys.stdout.writelines(f"{line}\n" for line in iter_step_lines(controller))
        else:
            lines = iter_game_lines(controller, view == "plain")
            sys.stdout.writelines(f"{line}\n" for line in lines)

    def _create_controller(self, games: list[BackgroundGame]) -> GameController:
        flags, step = self.flags, self.initial_step
        controller = GameController(
            self.config, games, step_exporter=lambda shown: save_step(shown)
        )
        for game, captions in zip(games, self.captions, strict=False):
            game.captions = captions
        controller.layer, controller.theme = Layer(flags.layer), flags.theme
        controller.truth, controller.quiz = flags.truth, flags.quiz
        controller.advice = self.show_advice
        playback = controller.playback
        playback.speed = flags.speed or playback.speed
        playback.stop_at_disagreement = flags.pause_on_disagreement
        playback.pause_steps = set(self.pause_steps)
        playback.is_playing = step is None and not flags.quiz and 0 not in self.pause_steps
        if step and step > playback.last_index and not any(game.is_running for game in games):
            raise InputError(f"--step {step}: the game ends at step {playback.last_index}")
        playback.set_position(step or 0)
        return controller

    def _open_view(self, view: str, record_path: Path | None) -> None:
        games = list(map(BackgroundGame, self.initial_records, self.players, strict=True))
        controller = self._create_controller(games)
        try:
            if view == "window":
                show_scene(InteractiveGameScene(controller, THEMES[self.flags.theme]))
            else:
                app.run_terminal(game_screen.GameScreen(controller))
        except KeyboardInterrupt:
            # A person's game could not be reproduced, so it is saved even now.
            if record_path and any(game.is_human for game in controller.games):
                _save_games(record_path, [game.build_record() for game in controller.games])
            raise
        finally:
            controller.close()
        if record_path:
            records = [
                _finish_game(game.build_record(), None if game.is_human else game.player)
                for game in controller.games
            ]
            _save_games(record_path, records)

    def _export_games(self, controller: GameController, path: Path) -> None:
        if _is_scenario_path(path):
            _save_games(path, [game.build_record() for game in controller.games])
            return
        with show_progress(f"Drawing {path.name}") as report_progress:
            for game in controller.games:
                game.run_review()
            width, step = self.flags.width, self.initial_step
            notes = export_games(controller, path, width, step, report_progress)
        print_note("\n".join(notes))


def _run_script(lesson: Lesson, presenter: GamePresenter, players: list[Player]) -> None:
    """Play the moves that `lesson` scripts. `--step` then counts the script's steps, from 1."""
    for index, player in enumerate(players):
        with player.open_game(presenter.initial_records[index]) as game:
            stops = lesson.apply_steps(game)
        presenter.initial_records[index] = game.to_record()
        presenter.captions.append(map_captions(stops))
        presenter.pause_steps = presenter.pause_steps or [stop.last for stop in stops]
    if (step := presenter.initial_step) is not None:
        if not 1 <= step <= (step_count := len(presenter.pause_steps)):
            raise InputError(f"--step {step}: the scenario's steps are 1 to {step_count}")
        presenter.initial_step = presenter.pause_steps[step - 1]


def _list_exports(flags: ViewFlags) -> list[Output]:
    if (path := flags.export) is None:
        return []
    is_quiz = flags.quiz and bool(path.suffix) and not _is_scenario_path(path)
    return [(target, EXPORT_OUTPUTS) for target in list_export_paths(path, is_quiz)]


def _is_scenario_path(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in SCENARIO_OUTPUT.suffixes


def _save_games(path: Path, records: list[Record]) -> None:
    if _is_scenario_path(path):
        write_text(path, format_scenario(records[0]))
    else:
        write_record(path, *records)


def _finish_game(record: Record, player: Player | None) -> Record:
    if player is None:
        return record
    if player.is_human:
        return finish_game(record, player, _read_typed_actions())
    with show_progress(f"{player.name} is playing") as report_progress:
        area = record.cave.size.area
        return finish_game(record, player, (), lambda count: report_progress(count, count + area))


def _read_typed_actions() -> Iterator[Action]:
    """With no view, a person's actions are the words on standard input."""
    if sys.stdin.isatty():
        print_note(f"Type actions ({', '.join(Action)}), and an end of file to stop.")
    for line_number, line in enumerate(sys.stdin, 1):
        for token in line.replace(",", " ").split():
            with add_error_context(f"standard input, line {line_number}"):
                action = parse_action(token)
            yield action
