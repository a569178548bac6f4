"""Games and advice as plain text, for a pipe or the report of a failed scenario."""

from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from textwrap import wrap

lazy from rich.text import Text

from ...agents import Thought
from ...simulation.game import Record, Step
from ...utils.text import format_count, format_decimal, sanitize_text
from ...worlds.wumpus import Beliefs, Knowledge, Room, rooms_in
from ..formatting import format_amount
from ..viewmodels import game_text
from ..viewmodels.game_controller import GameController
from ..viewmodels.game_state import (
    DisplayOptions,
    GameHistory,
    GameSnapshot,
    Layer,
    get_probability,
)
lazy from .cave_grid import choose_cell_size, render_grid
lazy from .widgets import CHOSEN, FAINT, render_decision, render_decision_heading, render_table

TRANSCRIPT_WIDTH, MAX_GRID_HEIGHT = 76, 26
OPTIONS_WIDTH, MAX_OPTION_LINES = 52, 8
MAX_DRAWN_AREA = 64  # rooms; the grids of a larger cave would outweigh its steps
ADVICE_WIDTH, MAX_ADVICE_ROWS = 56, 16


def format_snapshot(record: Record, index: int, proposal: Step | None = None) -> str:
    """Return the true cave, the beliefs and the options of `record` after `index` actions.

    `proposal` is the present turn of an unfinished game, if the agent has decided on it.
    """
    snapshot = GameHistory(record, proposal).build_snapshot(index)
    return "\n".join(_list_snapshot_lines(snapshot, DisplayOptions(truth=True)))


def iter_step_lines(controller: GameController) -> Iterator[str]:
    """Yield the step at the playback position of `controller`, in each game."""
    if controller.caption and not controller.quiz:
        yield from (*_wrap_paragraph(controller.caption), "")
    for index, game in enumerate(controller.games):
        snapshot = controller.build_snapshot(index)
        yield from [""] * bool(index) + [_format_title(controller, game)]
        yield from _list_snapshot_lines(snapshot, controller.get_display_options(index))
        yield from _list_output_lines(snapshot)


def iter_game_lines(controller: GameController, every_step: bool) -> Iterator[str]:
    """Yield each game of `controller` if `every_step`, and then a line for each result."""
    options = DisplayOptions(controller.layer, controller.truth, controller.quiz)
    for game in controller.games:
        if every_step:
            yield _format_title(controller, game)
            for step_index in range(len(game.steps)):
                caption = game.captions.get(step_index, "")
                if caption and caption != game.captions.get(step_index - 1) and not options.quiz:
                    yield from ("", *_wrap_paragraph(caption))
                yield from _iter_transcript_step(game.build_snapshot(step_index), options)
            yield ""
        elif game.error:
            yield from game_text.list_output_lines(game.build_snapshot(game.last_index))
    for game in controller.games:
        yield _format_result(game.build_record(), controller.config.title)


def _wrap_paragraph(text: str, indent: str = "") -> list[str]:
    return wrap(sanitize_text(text), TRANSCRIPT_WIDTH, subsequent_indent=indent)


def _format_title(controller: GameController, game: GameHistory) -> str:
    return sanitize_text(f"{game.agent} in {controller.config.title} ({game.rules})")


def _list_snapshot_lines(snapshot: GameSnapshot, options: DisplayOptions) -> list[str]:
    actions = format_count(snapshot.step_index, "action")
    lines = [f"After {actions}: {_summarize_step(snapshot, options.quiz)}"]
    lines += _list_grid_lines(snapshot, options)
    if not options.quiz:
        return lines + _list_reasoning_lines(snapshot)
    quiz = game_text.build_quiz(snapshot)
    lines += _wrap_paragraph(quiz.premises)
    for position, question in enumerate(game_text.list_quiz_lines(quiz), 1):
        lines += _wrap_paragraph(f"{position}. {question}", "   ")
    return lines


def _list_output_lines(snapshot: GameSnapshot) -> list[str]:
    return [f"    | {line}" for line in game_text.list_output_lines(snapshot)]


def _iter_transcript_step(snapshot: GameSnapshot, options: DisplayOptions) -> Iterator[str]:
    """Yield a line for the step, with the grid and the reasoning if the choice is new."""
    is_new = _get_choice_key(snapshot.thought) != _get_choice_key(snapshot.previous_thought)
    has_grid = is_new or snapshot.is_over or snapshot.has_prediction
    if has_grid and snapshot.cave.size.area <= MAX_DRAWN_AREA:
        yield ""
        yield from _list_grid_lines(
            snapshot, options._replace(truth=options.truth or snapshot.is_over)
        )
    yield f"step {snapshot.step_index}: {_summarize_step(snapshot, options.quiz)}"
    if not snapshot.is_over:
        if is_new and not options.quiz:
            yield from (f"    {line}" for line in _list_reasoning_lines(snapshot))
        yield from _list_output_lines(snapshot)


def _get_choice_key(thought: Thought) -> object:
    """Return the choice, or for an agent that names none, its reason and beliefs."""
    return thought.choice or (thought.reason, thought.beliefs)


def _format_result(record: Record, title: str) -> str:
    outcome = game_text.OUTCOME_NAMES[record.outcome] if record.outcome else "Unfinished"
    score = format_amount(record.score).replace("−", "-")  # scripts parse this line
    actions = format_count(len(record.steps), "action")
    return sanitize_text(
        f"{record.agent} in {title}: {outcome.lower()}, score {score} after {actions}"
    )


def _summarize_step(snapshot: GameSnapshot, is_quiz: bool) -> str:
    line = f"{game_text.format_pose(snapshot)}, percepts: {game_text.format_percepts(snapshot)}"
    step = snapshot.step
    if is_quiz or step.action is None:
        return line
    return f"{line} → {game_text.format_next_action(snapshot) if step.forced else step.action}"


def _list_grid_lines(snapshot: GameSnapshot, options: DisplayOptions) -> list[str]:
    """Return the grid, preceded under a moving wumpus by the grid of the filter's prediction."""
    grids = [(snapshot, options)]
    if snapshot.has_prediction and not options.quiz:
        grids.insert(0, (snapshot.to_prediction(), options._replace(layer=Layer.WUMPUS)))
    area = TRANSCRIPT_WIDTH, MAX_GRID_HEIGHT
    cell = choose_cell_size(snapshot.cave.size, *area)
    return [line.plain.rstrip() for grid in grids for line in render_grid(*grid, cell, *area)]


def _list_reasoning_lines(snapshot: GameSnapshot) -> list[str]:
    reason, choice = game_text.format_reason(snapshot), snapshot.thought.choice
    names_choice = choice and choice in reason.replace("[", "").replace("]", "")
    lines = _wrap_paragraph(
        reason if names_choice else f"{game_text.format_headline(snapshot)}. {reason}"
    )
    if decision := snapshot.thought.decision:
        heading = render_decision_heading(decision, OPTIONS_WIDTH)
        rows = render_decision(decision, OPTIONS_WIDTH, MAX_OPTION_LINES)
        lines += [line.plain.rstrip() for line in (heading, *rows)]
    if caveat := game_text.get_caveat(snapshot):
        lines.append(f"({caveat.full})")
    return lines


def iter_advice_lines(
    knowledge: Knowledge, beliefs: Beliefs, thought: Thought, proof: str | None
) -> Iterator[Text]:
    """Yield the report of `advise`: `beliefs` by room, then `thought`, then any `proof`."""
    yield Text(f"In {knowledge.room}, facing {knowledge.heading} ({knowledge.rules})\n")
    rows, omitted_count = _list_advice_rows(knowledge, beliefs)
    yield from render_table(["room", *game_text.LAYER_NAMES.values()], rows, "<>>>>")
    if omitted_count:
        yield Text(f"  and {omitted_count:,} farther rooms, which --json lists")
    if not beliefs.exact:
        yield Text("P(pit) is an approximation here.", FAINT)
    if thought.decision:
        yield Text("\n") + render_decision_heading(thought.decision, ADVICE_WIDTH)
        yield from render_decision(thought.decision, ADVICE_WIDTH, opened=0)
    yield Text(f"\n{thought.reason}", CHOSEN)
    if proof:
        yield Text(proof)


def _list_advice_rows(knowledge: Knowledge, beliefs: Beliefs) -> tuple[list[list[str]], int]:
    """Return the rows, frontier first, and the number of rooms omitted.

    Beyond the frontier, the rooms that have the most common probabilities share one row.
    """
    frontier, (x, y) = set(knowledge.frontier), knowledge.room
    unvisited = rooms_in(knowledge.cave_mask & ~knowledge.visited_mask)
    cells = {
        room: tuple(
            format_decimal(get_probability(beliefs, room, layer)) for layer in game_text.LAYER_NAMES
        )
        for room in filter(beliefs.get_existence_probability, unvisited)
    }
    counts = Counter(values for room, values in cells.items() if room not in frontier)
    common_values, common_count = max(counts.items(), key=lambda item: item[1], default=((), 0))
    rooms = [
        room
        for room, values in cells.items()
        if room in frontier or values != common_values or common_count == 1
    ]

    def measure_distance(room: Room) -> tuple[bool, int]:
        return room not in frontier, abs(room.x - x) + abs(room.y - y)

    nearest = nsmallest(MAX_ADVICE_ROWS, rooms, key=measure_distance)
    nearest.sort(key=lambda room: (room not in frontier, room))
    rows = [[str(room), *cells[room]] for room in nearest]
    if len(rooms) > MAX_ADVICE_ROWS:
        return rows, len(cells) - MAX_ADVICE_ROWS
    return rows + [[f"{common_count:,} others", *common_values]] * (common_count > 1), 0
