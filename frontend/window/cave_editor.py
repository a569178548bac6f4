"""The cave editor: a draft that is valid after every edit, and the scene that edits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os.path import lexists
from pathlib import Path

from ...errors import InputError
from ...utils.files import write_text
from ...utils.outputs import OutputKind, check_outputs
from ...worlds.wumpus import (
    START,
    TEXTBOOK,
    Cave,
    Room,
    Rules,
    Size,
    State,
    format_cave,
    get_percept,
)
from ...worlds.wumpus.cave_files import format_cave_document
from ...worlds.wumpus.grid import MAX_SIDE, MIN_SIDE, format_room
from ..graphics import widgets
from ..graphics.canvas import Box, Canvas
from ..graphics.theme import blend_colors
from ..graphics.widgets import (
    BUTTON_HEIGHT,
    GAP,
    HEADER_HEIGHT,
    MARGIN,
    draw_button,
    draw_card,
    draw_section_heading,
)
from ..viewmodels.game_controller import GameController, find_unused_path, format_replay_notice
from ..viewmodels.key_bindings import KeyMap, bind_keys
from .cave_map import Camera, draw_axes, subtract_axes
from .room_tiles import draw_contents, draw_floor

TOOLS = ("pit", "wumpus", "gold")
CAVE_OUTPUT = OutputKind("cave", (".toml", ".txt"), lambda _: False)

TOOL_HINTS = {
    "pit": "Click a room to dig a pit, and again to fill it.",
    "wumpus": "Click a room to move the wumpus there.",
    "gold": "Click a room to move the gold there.",
}
MIN_TILE_SIZE, SIDE_PANEL_WIDTH = 18, 400
MAX_FILE_NAME_LENGTH, VISIBLE_FILE_NAME_LENGTH = 200, 30


class CaveDraft:
    """An editable copy of `cave`, which is played under `rules`."""

    def __init__(self, rules: Rules, cave: Cave) -> None:
        self._rules = rules
        self.cave = Cave(cave.size, cave.pits, cave.wumpus, cave.gold)
        self._saved_texts: dict[Path, bytes] = {}  # what this draft last wrote to each path

    def list_contents(self, room: Room) -> list[str]:
        """Return the names of the objects in `room`."""
        flags = room in self.cave.pits, room == self.cave.wumpus, room == self.cave.gold
        return [name for name, is_present in zip(TOOLS, flags, strict=True) if is_present]

    def apply_tool(self, tool: str, room: Room) -> None:
        """Toggle a pit in `room`, or move the wumpus or the gold there, as `tool` says."""
        if room == START:
            raise InputError(f"The agent starts in {format_room(START)}, so that room stays empty.")
        changes = {"pits": self.cave.pits ^ {room}} if tool == "pit" else {tool: room}
        self.cave = replace(self.cave, **changes)

    def resize_cave(self, dx: int, dy: int) -> None:
        """Add `dx` columns and `dy` rows. Outside them, pits are deleted and objects move in."""
        cave = self.cave
        if self._rules.course_rules.has_square_caves:
            dx = dy = dx + dy
        sides = cave.size.width + dx, cave.size.height + dy
        size = Size(*(min(max(side, MIN_SIDE), MAX_SIDE) for side in sides))
        wumpus, gold = (
            Room(*map(min, room, size, strict=True)) for room in (cave.wumpus, cave.gold)
        )
        self.cave = Cave(size, frozenset(filter(size.contains_room, cave.pits)), wumpus, gold)

    def build_rules(self) -> Rules:
        """Return the rules, relaxed as far as is needed to allow this cave."""
        rules, pit_count = self._rules, len(self.cave.pits)
        pit_probability = rules.pit_probability
        if pit_count and not pit_probability:
            pit_probability = TEXTBOOK.pit_probability
        return replace(
            rules,
            size=self.cave.size,
            pit_probability=pit_probability,
            max_pits=None if rules.max_pits is None else max(rules.max_pits, pit_count),
            pit_count=None if rules.pit_count is None else pit_count,
        )

    def save_cave(self, name: str) -> Path:
        """Write the cave to the file `name`, and return its path.

        A `.toml` file, the default, holds the rules too. The only existing file that is replaced
        is one that this draft wrote, and that has not changed since.
        """
        if not Path(name).stem.strip(". "):
            raise InputError("Type a name for the file.")
        path = Path(name if Path(name).suffix else f"{name}.toml")
        check_outputs([(path, CAVE_OUTPUT)], force=True)
        if lexists(path) and not self._is_own_file(path):
            raise InputError(f"{path} exists, and is not replaced. Type another name.")
        is_toml = path.suffix.lower() == ".toml"
        cave = self.cave
        write_text(
            path, format_cave_document(cave, self.build_rules()) if is_toml else format_cave(cave)
        )
        self._saved_texts[path] = path.read_bytes()
        return path

    def _is_own_file(self, path: Path) -> bool:
        saved_text = self._saved_texts.get(path)
        return saved_text is not None and path.is_file() and path.read_bytes() == saved_text


class CaveEditor:
    """Edits a copy of the cave of `controller`. It calls `on_close` to leave the editor."""

    def __init__(self, controller: GameController, on_close: Callable[[], object]) -> None:
        self.controller, self.on_close = controller, on_close
        self.draft = CaveDraft(controller.config.rules, controller.config.cave)
        self.tool = TOOLS[0]
        self.file_name = str(find_unused_path("my-cave", ".toml"))
        self.is_typing = False
        self._camera = Camera()

    def handle_key(self, key: str) -> None:
        if not self.is_typing:
            EDITOR_KEY_MAP.dispatch_key(self, key.lower())
        elif key == "backspace":
            self.file_name = self.file_name[:-1]
        elif key == "enter":
            self.save_cave()
        elif key == "escape":
            self.is_typing = False
        elif len(character := " " if key == "space" else key) == 1:
            self.file_name = (self.file_name + character)[:MAX_FILE_NAME_LENGTH]

    def edit_room(self, room: Room) -> None:
        """Apply the current tool to `room`. An invalid edit becomes a notice."""
        self.is_typing = False
        with self.controller.report_errors():
            self.draft.apply_tool(self.tool, room)

    def save_cave(self) -> None:
        self.is_typing = False
        with self.controller.report_errors():
            path = self.draft.save_cave(self.file_name)
            self.controller.show_notice(format_replay_notice("play", path))

    def play_cave(self) -> None:
        """Start the same agents in the edited cave, and leave the editor."""
        controller, draft = self.controller, self.draft
        with controller.report_errors():
            changes = {"title": "edited cave", "rules": draft.build_rules(), "cave": draft.cave}
            controller.start_games(replace(controller.config, **changes))
            self.on_close()

    def draw(self, canvas: Canvas) -> None:
        header, body = canvas.box.inset(MARGIN, 0).split_bottom(GAP)[1].split_top(HEADER_HEIGHT)
        widgets.draw_header(canvas, header, "Edit the cave", str(self.draft.build_rules()))
        panel_box, cave_box = body.split_right(SIDE_PANEL_WIDTH, GAP)
        self._draw_cave(canvas, subtract_axes(draw_card(canvas, cave_box, 20)))
        box = self._draw_size_controls(
            canvas, self._draw_tools(canvas, draw_card(canvas, panel_box, 24))
        )
        self._draw_file_controls(canvas, box)
        cancel_box, play_box = box.split_bottom(42)[0].split_columns(2, 10)
        draw_button(canvas, cancel_box, "Cancel", self.on_close, tooltip="Back to the game  (Esc)")
        tooltip = "With the same agents  (Enter)"
        draw_button(canvas, play_box, "Play this cave", self.play_cave, True, tooltip)

    def _draw_cave(self, canvas: Canvas, box: Box) -> None:
        size, camera = self.draft.cave.size, self._camera
        transform = camera.compute_transform(box, size, START, min_tile_size=MIN_TILE_SIZE)
        draw_axes(canvas, transform, size)
        is_hovered = canvas.add_hit_region(
            transform.box.inset(0.5),
            "cave",
            on_click=lambda point: self.edit_room(transform.find_room(point)),
            on_drag=lambda _, displacement: camera.pan_view(transform, displacement),
            on_wheel=lambda point, notches: camera.zoom_at(transform, point, notches),
        )
        columns, rows = transform.get_visible_ranges(size)
        with canvas.clip_to(transform.box):
            for room in (Room(x, y) for y in rows for x in columns):
                self._draw_room(canvas, transform.get_tile(room), room)
            if is_hovered and canvas.pointer:
                tile = transform.get_tile(transform.find_room(canvas.pointer))
                draw_floor(canvas, tile, canvas.theme.accent, 2.5)

    def _draw_room(self, canvas: Canvas, box: Box, room: Room) -> None:
        draw_floor(canvas, box, canvas.theme.floor if room == START else canvas.theme.room)
        percept = get_percept(self.draft.cave, State(room))
        for name, x_fraction in (("breeze", 0.16), ("stench", 0.84)):
            if getattr(percept, name):
                corner = box.get_point(x_fraction, 0.16)
                canvas.draw_icon(name, Box.from_center(corner, 0.2 * box.width))
        contents = ["agent"] if room == START else self.draft.list_contents(room)
        draw_contents(canvas, Box.from_center(box.get_point(0.5, 0.56), 0.62 * box.width), contents)

    def _draw_tools(self, canvas: Canvas, box: Box) -> Box:
        theme = canvas.theme
        row, box = draw_section_heading(canvas, box, "Tool", "keys 1, 2, 3").split_top(104, 10)
        for tool, cell in zip(TOOLS, row.split_columns(len(TOOLS), 10), strict=True):
            canvas.add_hit_region(cell, tool, lambda _, tool=tool: setattr(self, "tool", tool))
            is_selected = tool == self.tool
            canvas.draw_rect(cell, blend_colors(theme.room, theme.accent, 0.15 * is_selected), 10)
            if is_selected:
                canvas.draw_rect(cell, theme.accent, 10, 2.5)
            label_box, icon_box = cell.inset(10).split_bottom(20, 4)
            canvas.draw_icon(tool, icon_box)
            canvas.draw_text(tool.capitalize(), label_box, 16, align="center", bold=True)
        hint_box, box = box.split_top(24, 24)
        canvas.draw_text(TOOL_HINTS[self.tool], hint_box, 16, theme.secondary_text)
        return box

    def _draw_size_controls(self, canvas: Canvas, box: Box) -> Box:
        box = draw_section_heading(canvas, box, "Size")
        (width, height), resize = self.draft.cave.size, self.draft.resize_cave
        for name, side, dx, dy in (("Width", width, 1, 0), ("Height", height, 0, 1)):
            row, box = box.split_top(BUTTON_HEIGHT, 8)
            controls, label_box = row.split_right(132)
            decrement_box, value_box, increment_box = controls.split_columns(3)
            canvas.draw_text(name, label_box, 17, canvas.theme.secondary_text)
            canvas.draw_text(str(side), value_box, 18, align="center", bold=True)
            draw_button(canvas, decrement_box, f"{name} −", partial(resize, -dx, -dy), icon="back")
            draw_button(canvas, increment_box, f"{name} +", partial(resize, dx, dy), icon="next")
        return box.split_top(16)[1]

    def _draw_file_controls(self, canvas: Canvas, box: Box) -> None:
        theme = canvas.theme
        row = draw_section_heading(canvas, box, "File", "in the working directory").split_top(38)[0]
        button_box, field = row.split_right(76, 8)
        canvas.add_hit_region(field, "file name", lambda _: setattr(self, "is_typing", True))
        canvas.draw_rect(field, theme.room, 8)
        canvas.draw_rect(field, theme.accent if self.is_typing else theme.border, 8, 1.5)
        bounds = canvas.draw_text(self.file_name[-VISIBLE_FILE_NAME_LENGTH:], field.inset(12), 17)
        if self.is_typing:
            canvas.draw_rect(Box(bounds.right + 1, bounds.y - 1, 1.5, 19), theme.accent)
        draw_button(canvas, button_box, "Save", self.save_cave, tooltip="With its rules  (S)")


EDITOR_KEY_MAP = KeyMap[CaveEditor]({
    "Editor": [
        bind_keys("1 2 3", "1 2 3", "pit, wumpus, gold",
                  lambda editor, key: setattr(editor, "tool", TOOLS[int(key) - 1])),
        bind_keys("s", "S", "save", lambda editor, _: editor.save_cave()),
        bind_keys("enter", "Enter", "play", lambda editor, _: editor.play_cave()),
        bind_keys("escape", "Esc", "cancel", lambda editor, _: editor.on_close()),
    ],
})  # fmt: skip
