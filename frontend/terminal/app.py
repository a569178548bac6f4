"""Runs a full-screen terminal view. Textual reads the keys, and restores the terminal on exit."""

from collections.abc import Callable
from time import monotonic
from typing import Protocol, override

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.widget import Widget

TICK_SECONDS = 1 / 20
NAMED_KEYS = {"space", "enter", "escape", "tab", "backspace"}
REMOTE_KEYS = {"pageup": "left", "pagedown": "right"}  # sent by presentation remotes


class Screen(Protocol):
    """The content of a terminal view. Keys have the same names as in the window."""

    @property
    def closed(self) -> bool: ...

    def render_lines(self, width: int, height: int) -> list[Text]:
        """Return the screen for a terminal of `width` columns and `height` rows."""
        ...

    def handle_key(self, key: str) -> None:
        """Handle `key`: a character, or a name such as `space` or `left`."""
        ...

    def advance_time(self, seconds: float) -> bool:
        """Advance by `seconds`. Return whether the lines may have changed."""
        ...


class _ScreenWidget(Widget):
    def __init__(self, view: Screen) -> None:
        super().__init__()
        self.view = view

    @override
    def render(self) -> Text:
        lines = self.view.render_lines(*self.size)[: self.size.height]
        return Text("\n", no_wrap=True, overflow="crop").join(lines)


class TerminalApp(App[None], inherit_bindings=False):
    """Shows `view`. An exception from the view ends the application, and is kept in `failure`."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen, _ScreenWidget { background: ansi_default; color: ansi_default; overflow: hidden; }
    _ScreenWidget { width: 100%; height: 100%; text-wrap: nowrap; text-overflow: clip; }
    """

    def __init__(self, view: Screen) -> None:
        super().__init__(ansi_color=True)
        self.view, self.page = view, _ScreenWidget(view)
        self.failure: BaseException | None = None
        self._tick_time = monotonic()

    @override
    def compose(self) -> ComposeResult:
        yield self.page

    def on_mount(self) -> None:
        self.set_interval(TICK_SECONDS, lambda: self._apply_update(self._advance_view))

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        if event.key == "ctrl+c":
            self.failure = KeyboardInterrupt()
            self.exit()
            return
        character = event.character if event.is_printable and event.key not in NAMED_KEYS else None
        key = character or REMOTE_KEYS.get(event.key, event.key)
        self._apply_update(lambda: self.view.handle_key(key) or True)

    def _advance_view(self) -> bool:
        previous_time, self._tick_time = self._tick_time, monotonic()
        return self.view.advance_time(self._tick_time - previous_time)

    def _apply_update(self, update: Callable[[], bool]) -> None:
        """Call `update`, and redraw if it returns True."""
        try:
            if update():
                self.page.refresh()
        except Exception as error:
            self.failure = error
        if self.failure or self.view.closed:
            self.exit()


def run_terminal(view: Screen) -> None:
    """Show `view` until it closes. Raise its exception, if any, after restoring the terminal."""
    app = TerminalApp(view)
    app.run(mouse=False)
    if app.failure:
        raise app.failure
