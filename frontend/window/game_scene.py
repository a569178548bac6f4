"""The scenes of a game: `GameScene` for exports, and `InteractiveGameScene` for the window."""

from functools import partial
from typing import override

from ...worlds.wumpus import Action
from ..graphics import widgets
from ..graphics.canvas import Box, Canvas, Scene
from ..graphics.theme import DARK, Theme, blend_colors, measure_text
from ..graphics.widgets import (
    BUTTON_HEIGHT,
    GAP,
    HEADER_HEIGHT,
    HELP_BUTTON,
    MARGIN,
    THEME_BUTTON,
    KeyButton,
    draw_button_group,
    draw_key_button,
    draw_playback_buttons,
    draw_speed_control,
)
from ..viewmodels import game_text
from ..viewmodels.game_controller import GameController, GameMenu
from ..viewmodels.game_state import Layer
from ..viewmodels.key_bindings import (
    SELECTION_KEYS,
    WINDOW_BINDINGS,
    KeyMap,
    bind_keys,
    normalize_key,
)
from .agent_panel import draw_agent_panel
from .cave_map import CAMERA_BINDINGS, Camera
from .detail_panels import draw_timelines
lazy from .cave_editor import CaveEditor

FOOTER_HEIGHT, BANNER_HEIGHT, PLAYBACK_CONTROLS_WIDTH = 78, 50, 262
# An action's animation lasts at most this long, and is skipped if it would be shorter than that.
MAX_ANIMATION_SECONDS, MIN_ANIMATION_SECONDS = 0.18, 0.04


class GameScene(Scene):
    """The games of `controller` and their timelines, with no controls.

    Each `draw_*` hook fills part of its box and returns the rest. The subclass puts controls there.
    """

    def __init__(self, controller: GameController, theme: Theme = DARK) -> None:
        self.controller, self.theme = controller, theme
        self.camera = Camera()
        self.animation_progress = 1.0  # of the last action, from 0 to 1

    @override
    def draw(self, canvas: Canvas) -> None:
        controller, indices = self.controller, self.controller.visible_indices
        header, body = canvas.box.inset(MARGIN, 0).split_bottom(GAP)[1].split_top(HEADER_HEIGHT)
        rules = str(controller.focused_game.rules)
        widgets.draw_header(
            canvas, self.draw_toolbar(canvas, header), controller.config.title, rules
        )
        footer, body = body.split_bottom(FOOTER_HEIGHT, 10)
        columns = self.draw_banner(canvas, body).split_columns(len(indices), GAP)
        for index, box in zip(indices, columns, strict=True):
            draw_agent_panel(canvas, box, controller, index, self.camera, self.animation_progress)
        footer = widgets.draw_card(canvas, footer, 9).inset(7, 0)
        draw_timelines(canvas, self.draw_playback_controls(canvas, footer), controller)

    @override
    def handle_key(self, key: str) -> None:
        self.controller.handle_key(key)

    def draw_toolbar(self, canvas: Canvas, box: Box) -> Box:
        bounds = canvas.draw_text("wumpuslab", box, 16, canvas.theme.tertiary_text, "right", True)
        return box.split_right(bounds.width, 16)[1]

    def draw_banner(self, canvas: Canvas, box: Box) -> Box:
        """Draw a scenario's caption. An empty one keeps its space, so that the cave stays put."""
        controller = self.controller
        if not controller.focused_game.captions:
            return box
        banner, box = box.split_top(BANNER_HEIGHT, 10)
        canvas.draw_rect(banner, blend_colors(canvas.theme.card, canvas.theme.accent, 0.14), 12)
        caption = "" if controller.is_question_open else controller.caption
        text_box = self.draw_caption_button(canvas, banner.inset(18, 3))
        if measure_text(caption, 19) <= text_box.width:
            canvas.draw_text(caption, text_box, 19)
        else:
            canvas.draw_paragraph(caption, text_box, 17)
        return box

    def draw_caption_button(self, canvas: Canvas, box: Box) -> Box:
        return box

    def draw_playback_controls(self, canvas: Canvas, box: Box) -> Box:
        digit_count = len(f"{self.controller.playback.last_index:,}")
        counter_box, box = box.split_left(70 + 22 * digit_count, 12)
        self._draw_step_counter(canvas, counter_box, 20)
        return box

    def _draw_step_counter(self, canvas: Canvas, box: Box, size: float) -> None:
        step, total = game_text.format_progress(self.controller.playback, self.controller.quiz)
        bounds = canvas.draw_text(step, box, size, bold=True)
        canvas.draw_text(total, box.split_left(bounds.width, 5)[1], 14, canvas.theme.tertiary_text)


class InteractiveGameScene(GameScene):
    """Adds the toolbar, the playback controls, dialogs, animation and the cave editor."""

    def __init__(self, controller: GameController, theme: Theme = DARK) -> None:
        super().__init__(controller, theme)
        controller.theme = theme.name
        self.editor: CaveEditor | None = None
        self._cave, self._step_index = controller.config.cave, controller.playback.step_index

    @override
    def advance_time(self, seconds: float) -> bool:
        controller = self.controller
        has_changed = controller.advance_time(seconds) or self.animation_progress < 1
        self.closed = self.closed or controller.closed
        if controller.config.cave is not self._cave:
            self._cave, self.camera = controller.config.cave, Camera()
        duration = min(MAX_ANIMATION_SECONDS, 0.8 / controller.playback.speed)
        self.animation_progress = min(1.0, self.animation_progress + seconds / duration)
        if (step_index := controller.playback.step_index) != self._step_index:
            is_animated = step_index == self._step_index + 1 and duration > MIN_ANIMATION_SECONDS
            self._step_index, has_changed = step_index, True
            self.animation_progress = 0.0 if is_animated else 1.0
        return has_changed

    @override
    def handle_key(self, key: str) -> None:
        controller = self.controller
        if self.editor and (self.editor.is_typing or key.lower() not in ("m", "q")):
            self.editor.handle_key(key)
            return
        has_dialog = controller.menu or controller.is_help_open
        if has_dialog or not WINDOW_KEY_MAP.dispatch_key(self, normalize_key(key)):
            if key in SELECTION_KEYS:
                self.camera.reset_pan()
            controller.handle_key(key)

    @override
    def toggle_theme(self) -> None:
        super().toggle_theme()
        self.controller.theme = self.theme.name

    def open_editor(self) -> None:
        self.controller.playback.pause_playback()
        self.editor = CaveEditor(self.controller, on_close=lambda: setattr(self, "editor", None))

    @override
    def draw(self, canvas: Canvas) -> None:
        controller = self.controller
        if self.editor:
            self.editor.draw(canvas)
        else:
            super().draw(canvas)
        if controller.menu:
            self._draw_menu(canvas, controller.menu)
        if controller.is_help_open:
            groups = controller.key_map.build_help_table() | WINDOW_KEY_MAP.build_help_table()
            widgets.draw_key_help(canvas, groups, controller.close_topmost)
        if controller.notice:
            center = canvas.box.center[0], canvas.box.bottom - 48
            widgets.draw_toast(canvas, controller.notice, center)

    @override
    def draw_toolbar(self, canvas: Canvas, box: Box) -> Box:
        controller = self.controller
        box = draw_button_group(
            canvas,
            box,
            self,
            KeyButton("New", "o", "Choose a cave, rules and agents"),
            KeyButton("Edit", "e", "Edit this cave"),
            KeyButton("Export", "x", "Save this step as a picture"),
            THEME_BUTTON,
            HELP_BUTTON,
        )
        box = draw_button_group(
            canvas,
            box,
            self,
            KeyButton("Truth", "t", "Show what is really in the cave", controller.truth),
            KeyButton("MPE", "p", "The most probable cave", controller.shows_most_probable_cave),
            KeyButton("Quiz", "h", "Hide the numbers, then reveal them", controller.quiz),
            KeyButton("What if", "w", "Force another action", controller.is_action_list_open),
        )
        layer_buttons = (
            KeyButton(
                layer.capitalize(), str(digit), "What the rooms show", layer is controller.layer
            )
            for digit, layer in enumerate(Layer, 1)
        )
        return draw_button_group(canvas, box, self, *layer_buttons)

    @override
    def draw_banner(self, canvas: Canvas, box: Box) -> Box:
        """Draw the action buttons or the quiz's buttons, in preference to a caption."""
        controller = self.controller
        if not (controller.accepts_actions or controller.quiz):
            return super().draw_banner(canvas, box)
        banner, box = box.split_top(BANNER_HEIGHT, 10)
        row = Box.from_center(banner.center, widgets.draw_card(canvas, banner).width, BUTTON_HEIGHT)
        if controller.accepts_actions:
            self._draw_action_buttons(canvas, row)
            return box
        is_open = controller.is_question_open
        row = draw_button_group(
            canvas,
            row,
            self,
            KeyButton("Reveal" if is_open else "Hide again", "enter", "The answers", is_open),
            KeyButton("Next choice", "]", "Skip the walking"),
            KeyButton("Export question and answer", "x", "Two pictures"),
        )
        canvas.draw_text("Quiz: let the class work it out, then reveal.", row, 18)
        return box

    @override
    def draw_caption_button(self, canvas: Canvas, box: Box) -> Box:
        if self.controller.is_paused_at_caption:
            draw_button_group(
                canvas, box, self, KeyButton("Go on", "space", "To the next caption", True)
            )
        return box.split_right(widgets.measure_button("Go on"), 12)[1]

    def _draw_action_buttons(self, canvas: Canvas, row: Box) -> None:
        game = self.controller.focused_game
        if game.is_human:
            prompt = "Your move:"
            button = KeyButton("Advice", "a", "What meu would do", self.controller.advice)
        else:
            prompt = f"What if {game.agent} does this now?"
            button = KeyButton("Undo", "u", "Back to the real game")
        row = draw_button_group(canvas, row, self, button)
        row = row.split_left(canvas.draw_text(prompt, row.split_left(420)[0], 18).width, 14)[1]
        for action in Action:
            box, row = row.split_left(96, 6)
            label = action.capitalize()
            draw_key_button(canvas, box, self, KeyButton(label, action[0], label))

    @override
    def draw_playback_controls(self, canvas: Canvas, box: Box) -> Box:
        playback = self.controller.playback
        controls, box = box.split_left(PLAYBACK_CONTROLS_WIDTH, 20)
        top, bottom = controls.split_top(BUTTON_HEIGHT + 2, 4)
        if len(playback.games) > 1:
            button_box, top = top.split_right(BUTTON_HEIGHT + 4, 10)
            tooltip = "Pause where the agents first disagree"
            button = KeyButton("≠", "d", tooltip, playback.stop_at_disagreement)
            draw_key_button(canvas, button_box, self, button)
        draw_playback_buttons(canvas, top, self, playback.is_playing)
        self._draw_step_counter(
            canvas, draw_speed_control(canvas, bottom, self, playback.speed), 16
        )
        return box

    def _draw_menu(self, canvas: Canvas, menu: GameMenu) -> None:
        theme = canvas.theme
        box = widgets.draw_dialog(canvas, 1120, 560, "New game", self.controller.close_topmost)
        for row_index, row in enumerate(menu.rows):
            line, box = box.split_top(BUTTON_HEIGHT, 24 if row is menu.stakes else 11)
            title_box, line = line.split_left(140)
            is_current = row_index == menu.row_index
            color = theme.text if is_current else theme.tertiary_text
            canvas.draw_text(row.title, title_box, 16, color, bold=is_current)
            on_select = partial(menu.select_choice, row)
            widgets.draw_radio_buttons(canvas, line, row.choices, row.selected, on_select)
        button_box, hint_box = box.split_bottom(38)[0].split_right(120)
        canvas.draw_text("Arrow keys choose, and Enter starts.", hint_box, 15, theme.tertiary_text)
        draw_key_button(canvas, button_box, self, KeyButton("Start game", "enter", "Play", True))


WINDOW_KEY_MAP = KeyMap[InteractiveGameScene]({
    "Window": [
        *CAMERA_BINDINGS,
        bind_keys("e", "E", "edit the cave", lambda scene, _: scene.open_editor()),
        *WINDOW_BINDINGS,
    ],
})  # fmt: skip
