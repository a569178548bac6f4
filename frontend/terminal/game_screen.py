"""The full-screen terminal view of games. It fits 80x24, and uses more space if there is any."""

from rich.text import Text

from ...utils.text import format_count, sanitize_text
from ...worlds.wumpus.grid import format_room
from ..formatting import format_amount
from ..viewmodels import game_text
from ..viewmodels.game_controller import ACTION_KEYS, GameController, GameMenu
from ..viewmodels.game_state import DisplayOptions, GameSnapshot, Layer, ReviewSummary
from ..viewmodels.key_bindings import KeyMap, bind_keys, toggle_attribute
from ..viewmodels.live_game import Curve, compute_score_range
from ..viewmodels.room_inspector import (
    InspectorPage,
    RoomExplanation,
    describe_node,
    list_room_probabilities,
)
from .cave_grid import MEDIUM_CELL, SMALL_CELL, choose_cell_size, render_grid
from .widgets import (
    CHOSEN,
    COLUMN_GAP,
    FAINT,
    GAIN,
    LOSS,
    OBJECT_STYLES,
    STRONG,
    VERTICAL_BLOCKS,
    fit_screen,
    join_columns,
    justify_pair,
    render_derivation,
    render_hints,
    render_key_help,
    render_options,
    render_table,
    scroll_lines,
    truncate_text,
    wrap_text,
)
lazy from ..graphics.derivation_panel import ScrollState

MIN_WIDTH, MIN_HEIGHT = 40, 14
MIN_PANEL_WIDTH = 18
MAX_TIMELINE_NAME_LENGTH = 10
HELP_HINT = "?", "keys"
PLAYBACK_HINTS = [
    ("←→", "step"),
    ("↑↓", "sums"),
    ("V", "why"),
    ("T", "truth"),
    ("W", "what if"),
    ("O", "new"),
    ("Q", "quit"),
]
INSPECTOR_HINTS = [
    ("V", "next page"),
    ("↑↓", "scroll"),
    ("Shift+arrows", "room"),
    ("2 3", "pit, wumpus"),
    ("Esc", "close"),
]
QUIZ_HINTS = [("Enter", "reveal or hide"), ("]", "next choice"), ("X", "export"), ("H", "end")]
MENU_HINTS = [("↑↓←→", "choose"), ("Enter", "start"), ("Esc", "back")]
ACTION_HINTS = [(key.upper(), action.value) for key, action in ACTION_KEYS.items()]

MIN_TEXT_WIDTH, MAX_TEXT_WIDTH = 35, 100  # beside the cave
# Below the cave: the usual height of the text, and the least if the whole cave then fits.
TEXT_HEIGHT, MIN_TEXT_HEIGHT = 6, 3
MIN_SPACIOUS_HEIGHT = 11  # shorter text has no blank lines, and a shortened reason
MIN_STACKED_INSPECTOR_HEIGHT = 34  # a shorter, narrow panel shows the inspector without the cave
MIN_WIDE_ASPECT_RATIO = 2.4  # in characters, which are about twice as high as wide
MAX_NETWORK_NODES = 8  # in each layer


class GameScreen:
    """Implements `app.Screen` for the games of `controller`."""

    def __init__(self, controller: GameController) -> None:
        self.controller = controller
        self.has_small_cells = False

    @property
    def closed(self) -> bool:
        return self.controller.closed

    def advance_time(self, seconds: float) -> bool:
        return self.controller.advance_time(seconds)

    def handle_key(self, key: str) -> None:
        if self.controller.is_help_open or not TERMINAL_KEY_MAP.dispatch_key(self, key.lower()):
            self.controller.handle_key(key)

    def render_lines(self, width: int, height: int) -> list[Text]:
        controller = self.controller
        if width < MIN_WIDTH or height < MIN_HEIGHT:
            return wrap_text(f"This view needs {MIN_WIDTH}x{MIN_HEIGHT}. Q quits.", width, height)
        top = [self._render_header(width)]
        bottom = wrap_text(controller.notice, width, 2, "reverse")
        bottom = bottom or [render_hints(self._list_hints())]
        if controller.is_help_open:
            table = controller.key_map.build_help_table() | TERMINAL_KEY_MAP.build_help_table()
            top, body = [], render_key_help(table, width)
        elif controller.menu:
            body = _render_menu(controller.menu)
        else:
            if not controller.is_question_open:
                top += wrap_text(controller.caption, width, 3, "italic")
            bottom.insert(0, self._render_timeline(width))
            body = self._render_panels(width, height - len(top) - len(bottom))
        return fit_screen(top, body, bottom, width, height)

    def _render_header(self, width: int) -> Text:
        controller, playback = self.controller, self.controller.playback
        modes = {
            controller.layer.value: controller.layer is not Layer.ALL,
            "truth": controller.truth,
            "quiz": controller.quiz,
            f"{playback.speed:g}/s" if playback.is_playing else "paused": True,
            " ".join(game_text.format_progress(playback, controller.quiz)).strip(): True,
        }
        title = sanitize_text(controller.config.title), STRONG
        left = Text.assemble(title, (f"  {controller.focused_game.rules}", FAINT))
        return justify_pair(left, " · ".join(mode for mode, is_on in modes.items() if is_on), width)

    def _render_panels(self, width: int, height: int) -> list[Text]:
        controller, indices = self.controller, self.controller.visible_indices
        panel_width = (width + COLUMN_GAP) // len(indices) - COLUMN_GAP
        if panel_width < MIN_PANEL_WIDTH:
            indices, panel_width = [controller.focus], width
        panels = (
            render_agent_panel(controller, index, panel_width, height, self.has_small_cells)
            for index in indices
        )
        return join_columns([(lines, panel_width) for lines in panels])

    def _render_timeline(self, width: int) -> Text:
        """Return sparklines of one game's score and expected final score."""
        controller = self.controller
        if controller.quiz:
            return Text()
        indices = controller.focus, *controller.visible_indices
        charts = {index: controller.build_score_curves(index, width) for index in indices}
        index = next((index for index in charts if charts[index].expected), controller.focus)
        game, line = controller.games[index], Text()
        curves = {name: curve for name, curve in charts[index]._asdict().items() if curve}
        score_range = compute_score_range(game.rules.gold_reward, [charts[index]])
        if len(controller.visible_indices) > 1:
            name_width = min(len(game.agent), MAX_TIMELINE_NAME_LENGTH)
            line = truncate_text(game.agent, name_width, STRONG) + " "
        curve_width = (width - len(line) + 1) // len(curves)
        for name, curve in curves.items():
            sparkline = self._render_sparkline(
                index, curve, curve_width - len(name) - 2, *score_range
            )
            line = Text.assemble(line, (f"{name} ", FAINT), sparkline, " ")
        line.rstrip()
        return line

    def _render_sparkline(
        self, index: int, curve: Curve, width: int, low: float, high: float
    ) -> Text:
        game, playback = self.controller.games[index], self.controller.playback

        def find_column(step_index: int) -> int:
            return round(min(step_index, game.last_index) / max(game.last_index, 1) * (width - 1))

        levels = {
            find_column(i): 1 + round((points - low) / (high - low) * 7) for i, points in curve
        }
        cursor_column = find_column(playback.step_index)
        last_column = find_column(playback.get_last_visible_index(game))
        mistake_columns = set(map(find_column, game.review_summary.notes))
        level, line = 1, Text()
        for column in range(width):
            level = levels.get(column, level)
            if column == cursor_column:
                line.append("●", STRONG)
            elif column > last_column:
                line.append("·", FAINT)
            elif column in mistake_columns:
                line.append("?", f"bold {LOSS}")
            else:
                line.append(VERTICAL_BLOCKS[level], GAIN if column < cursor_column else FAINT)
        return line

    def _list_hints(self) -> list[tuple[str, str]]:
        controller = self.controller
        if controller.is_help_open:
            return [("Any key", "goes back")]
        if controller.menu:
            return MENU_HINTS
        if controller.accepts_actions:
            is_human = controller.focused_game.is_human
            return [HELP_HINT, *ACTION_HINTS, ("A", "advice") if is_human else ("U", "undo")]
        if controller.quiz:
            return [HELP_HINT, *QUIZ_HINTS]
        if controller.room:
            return [HELP_HINT, *INSPECTOR_HINTS]
        space_hint = "Space", "go on" if controller.is_paused_at_caption else "play"
        return [HELP_HINT, space_hint, *PLAYBACK_HINTS]


def _render_menu(menu: GameMenu) -> list[Text]:
    rows = [
        [Text(row.title, CHOSEN), Text(f"◄ {sanitize_text(row.selected)} ►", CHOSEN)]
        if index == menu.row_index
        else [row.title, f"  {row.selected}"]
        for index, row in enumerate(menu.rows)
    ]
    return [Text(), Text("New game", STRONG), Text(), *render_table([], rows, "<<")]


TERMINAL_KEY_MAP = KeyMap[GameScreen](
    {"Terminal": [bind_keys("z", "Z", "small or large rooms", toggle_attribute("has_small_cells"))]}
)


def render_agent_panel(
    controller: GameController, index: int, width: int, height: int, has_small_cells: bool
) -> list[Text]:
    """Return the lines of one game: its cave, its choice and the details.

    Parameters
    ----------
    controller, index
        The games, and the index of this one.
    width, height
        The characters available.
    has_small_cells
        Whether rooms are small even where larger ones would fit.
    """
    snapshot, options = controller.build_snapshot(index), controller.get_display_options(index)
    size, is_inspecting = snapshot.cave.size, options.room and not options.quiz
    is_wide = width >= 2 * MIN_TEXT_WIDTH and width > MIN_WIDE_ASPECT_RATIO * height
    area = width - MIN_TEXT_WIDTH - COLUMN_GAP, height
    if not is_wide:
        area, max_area = (width, height - 1 - TEXT_HEIGHT), (width, height - 1 - MIN_TEXT_HEIGHT)
        usual_size, max_size = (
            MEDIUM_CELL.count_visible_rooms(size, *box) for box in (area, max_area)
        )
        area = max_area if usual_size != size == max_size else area
        area = (width, height // 2) if is_inspecting or controller.is_question_open else area
    cell = SMALL_CELL if has_small_cells else choose_cell_size(size, *area)
    grid = render_grid(snapshot, options, cell, *area)
    if not is_wide:
        grid = [] if is_inspecting and height < MIN_STACKED_INSPECTOR_HEIGHT else grid
        text = _render_text(controller, index, snapshot, options, width, height - len(grid) - 1)
        return [_render_name(controller, index, snapshot, width, True), *grid, *text]
    grid_width = grid[0].cell_len
    text_width = min(width - grid_width - COLUMN_GAP, MAX_TEXT_WIDTH)
    text = [_render_name(controller, index, snapshot, text_width, False)]
    if not is_inspecting:
        text += [_render_percepts(snapshot, options, "percepts "), Text()]
    text += _render_text(controller, index, snapshot, options, text_width, height - len(text))
    return join_columns([(grid, grid_width), (text, text_width)])


def _render_name(
    controller: GameController, index: int, snapshot: GameSnapshot, width: int, has_percepts: bool
) -> Text:
    state, is_focused = snapshot.state, index == controller.focus and len(controller.games) > 1
    name = sanitize_text(snapshot.agent) + " (what if)" * bool(controller.games[index].original)
    left = Text.assemble((name, "bold underline" if is_focused else STRONG))
    score = ("score " if width >= 30 else "") + format_amount(state.score)
    if has_percepts:
        title = "percepts " if width >= 38 and len(snapshot.step.percept.names) < 2 else ""
        percepts = _render_percepts(snapshot, controller.get_display_options(index), title)
        return justify_pair(Text.assemble(left, " ", percepts), score, width)
    inventory = " · ".join(["arrow"] * state.has_arrow + ["gold"] * state.has_gold + [score])
    return justify_pair(left, inventory if len(name) + len(inventory) < width else score, width)


def _render_percepts(snapshot: GameSnapshot, options: DisplayOptions, title: str) -> Text:
    """Return the percepts after `title`, or under a moving wumpus after the filter's phase."""
    phase = Text(title, FAINT)
    if snapshot.has_prediction and not options.quiz:
        style = f"{OBJECT_STYLES['wumpus']} reverse"
        if snapshot.is_prediction:
            return Text(" predict ", style)
        phase = Text.assemble((" update ", style), " ")
    names = [Text(name, OBJECT_STYLES.get(name, STRONG)) for name in snapshot.step.percept.names]
    no_percepts = "none" if title else "no percepts"
    if snapshot.has_prediction and not snapshot.step.percept.stench:
        names.insert(0, Text("no stench", FAINT))
    return Text.assemble(phase, Text(" ").join(names) if names else (no_percepts, FAINT))


def _render_text(
    controller: GameController,
    index: int,
    snapshot: GameSnapshot,
    options: DisplayOptions,
    width: int,
    height: int,
) -> list[Text]:
    if options.quiz and controller.is_question_open:
        return _render_quiz(snapshot, controller.inspector.scrolls[index], width, height)
    if options.quiz:
        headline, text = game_text.HUMAN_PROMPT
        return [Text(headline, CHOSEN), *wrap_text(text, width, height - 1)]
    if options.room:
        return _render_inspector(controller, index, width, height)[:height]
    if cave := options.hypothesis:
        phrases = ", ".join(game_text.describe_cave(cave, cave.wumpus).values())
        title = Text(f"MPE: {game_text.describe_hypothesis(snapshot, cave)}", CHOSEN)
        return [title, *wrap_text(f"{phrases[0].upper()}{phrases[1:]}.", width, height - 1)]
    lines: list[Text] = []
    if caveat := game_text.get_caveat(snapshot):
        lines.append(Text(caveat.full if len(caveat.full) <= width else caveat.brief, LOSS))
    lines.append(_render_headline(snapshot, width))
    is_spacious, review = height >= MIN_SPACIOUS_HEIGHT, controller.games[index].review_summary
    note = wrap_text(review.notes.get(snapshot.step_index, ""), width, 3, LOSS)
    if is_spacious or options.option is None:
        has_details = snapshot.thought.decision or game_text.list_output_lines(snapshot)
        reserved_height = len(note) or 2 * bool(has_details)
        reason = game_text.format_reason(snapshot) if is_spacious else _shorten_reason(snapshot)
        lines += wrap_text(reason, width, min(height - len(lines) - reserved_height, 6)) + note
    lines += [Text()] * is_spacious
    if snapshot.is_over and options.truth and not snapshot.error:
        return (lines + _render_score_terms(review, min(width, 40)))[:height]
    return lines + _render_details(snapshot, options, width, height - len(lines))


def _render_score_terms(review: ReviewSummary, width: int) -> list[Text]:
    terms = review.score_terms.items()
    lines = [justify_pair(name, format_amount(points), width) for name, points in terms]
    return lines and [Text(f"judged by {review.reviewer}", FAINT), *lines]


def _render_quiz(
    snapshot: GameSnapshot, scroll: ScrollState, width: int, height: int
) -> list[Text]:
    quiz = game_text.build_quiz(snapshot)
    lines = [
        Text(game_text.QUIZ_HEADLINE, CHOSEN),
        *wrap_text(quiz.premises, width, height * 4, FAINT),
    ]
    for question in game_text.list_quiz_lines(quiz):
        lines += wrap_text(question, width, height * 4)
    return scroll_lines(lines, scroll, height)


def _render_headline(snapshot: GameSnapshot, width: int) -> Text:
    style = f"bold {LOSS}" if game_text.is_failure(snapshot) else CHOSEN
    action = game_text.format_next_action(snapshot) if width > 24 else ""
    return Text.assemble((game_text.format_headline(snapshot), style), "  ", (action, FAINT))


def _shorten_reason(snapshot: GameSnapshot) -> str:
    """Return the reason without its opening "I will …:", which repeats the headline."""
    sentence = game_text.format_reason(snapshot)
    opening, _, reason = sentence.partition(": ")
    choice = opening.lower().replace("[", "").replace("]", "")
    if reason and choice == f"i will {snapshot.thought.choice.lower()}":
        return reason[0].upper() + reason[1:]
    return sentence


def _render_details(
    snapshot: GameSnapshot, options: DisplayOptions, width: int, height: int
) -> list[Text]:
    """Return the options or the entailments, and then whatever a user's agent printed."""
    if height <= 0:
        return []
    decision = None if snapshot.error else snapshot.thought.decision
    max_lines = max(height // 3, 1) if decision else height
    printed = game_text.list_output_lines(snapshot)[-max_lines:]
    wrapped = [part for line in printed for part in wrap_text(line, width - 2, 4)][-max_lines:]
    output = [Text.assemble(("│ ", FAINT), line) for line in wrapped]
    height -= len(output)
    if decision and height:
        return render_options(decision, options.option, width, height) + output
    groups = [
        Text.assemble((f"{title.lower()}: ", FAINT), game_text.format_rooms(rooms))
        for title, rooms in game_text.group_frontier_by_status(snapshot).items()
        if rooms or height >= 3
    ]
    return groups[:height] + output


def _render_inspector(
    controller: GameController, index: int, width: int, height: int
) -> list[Text]:
    inspector, explanation = controller.inspector, controller.explain_room(index)
    snapshot = controller.games[index].build_snapshot(controller.playback.step_index)
    room, status = explanation.room, snapshot.get_status(explanation.room)
    title = Text.assemble((f"Room {format_room(room)}", CHOSEN), f" {status}" if status else "")
    lines = [justify_pair(title, Text(inspector.page.lower(), FAINT), width)]
    values = (f"{layer}={text}" for layer, _, text in list_room_probabilities(snapshot, room))
    lines += wrap_text(" ".join(values), width, 2, STRONG)
    if inspector.page is InspectorPage.NETWORK:
        return lines + _render_network(snapshot, explanation, width)
    lines += wrap_text(explanation.describe_mismatch(snapshot), width, 2, LOSS)
    derivation, scroll = explanation.get_page(inspector.page), inspector.scrolls[index]
    return lines + render_derivation(derivation, scroll, width, height - len(lines))


def _render_network(snapshot: GameSnapshot, explanation: RoomExplanation, width: int) -> list[Text]:
    """Return each node with its value or its evidence, and the arcs into it."""
    causes, observations, omitted_count = explanation.select_nodes(MAX_NETWORK_NODES)
    labels = {node.name: node.label for node in causes}
    lines: list[Text] = []
    for node in (*causes, *observations):
        style = OBJECT_STYLES[explanation.hazard] if node.state is None else STRONG
        value = describe_node(snapshot, node, explanation.room)[0]
        lines.append(justify_pair(Text(node.label, style), value, min(width, 44)))
        if parents := [label for name, label in labels.items() if name in node.parents]:
            lines += wrap_text(f"  ← {', '.join(parents)}", width, 2, FAINT)
    if omitted_count:
        lines.insert(0, Text(f"{format_count(omitted_count, 'more node')} not listed", LOSS))
    return lines
