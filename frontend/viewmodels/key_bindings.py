"""Key maps, and the base class of the controllers that the window and the terminal share.

A key is a typed character, or a name such as `space`, `enter`, `left` or `shift+left`. Each
controller defines one `KeyMap`, which both dispatches its keys and lists them for the help sheet.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from ...errors import InputError

NOTICE_SECONDS = 5
# Keys come in pairs, such as `[` and `]`. These are the members that increment.
INCREMENT_KEYS = frozenset({"right", "down", ".", "]", "+", "=", "z"})
SELECTION_KEYS = {
    "shift+left": (-1, 0),
    "shift+right": (1, 0),
    "shift+up": (0, 1),
    "shift+down": (0, -1),
}
SPEEDS = (0.5, 1, 2, 4, 8, 15, 30, 60, 240)  # steps a second
MAX_TICK_SECONDS = 0.25  # a longer stall does not make playback jump ahead

type KeyHandler[C] = Callable[[C, str], object]
type HelpTable = dict[str, list[tuple[str, str]]]


class Binding[C](NamedTuple):
    """Keys that share a handler and one row of the help sheet."""

    keys: tuple[str, ...]
    label: str
    description: str
    handler: KeyHandler[C]


def bind_keys[C](keys: str, label: str, description: str, handler: KeyHandler[C]) -> Binding[C]:
    """Return a `Binding`.

    Parameters
    ----------
    keys
        Lower-case key names, separated by spaces.
    label, description
        The two columns of the binding's row in the help sheet.
    handler
        Called with the controller and the key that was pressed.
    """
    return Binding(tuple(keys.split()), label, description, handler)


def toggle_attribute(name: str) -> KeyHandler[object]:
    """Return a handler that negates the controller's Boolean attribute `name`."""
    return lambda controller, _: setattr(controller, name, not getattr(controller, name))


def get_direction(key: str) -> int:
    """Return +1 if `key` is the incrementing member of its pair, and otherwise −1.

    >>> get_direction("]"), get_direction("up")
    (1, -1)
    """
    return 1 if key in INCREMENT_KEYS else -1


def normalize_key(key: str) -> str:
    """Return `key` in lower case, except Shift+Z, which zooms out where Z zooms in."""
    return key if key == "Z" else key.lower()


def change_speed(speed: float, direction: int) -> float:
    """Return the entry of `SPEEDS` after (`direction` +1) or before (−1) the nearest to `speed`."""
    nearest = min(range(len(SPEEDS)), key=lambda index: abs(SPEEDS[index] - speed))
    return SPEEDS[max(0, min(nearest + direction, len(SPEEDS) - 1))]


class KeyMap[C]:
    """The bindings of a controller of type `C`, grouped under the help sheet's titles."""

    def __init__(self, groups: Mapping[str, Sequence[Binding[C]]]) -> None:
        self.groups = groups
        self.bindings = {
            key: binding for group in groups.values() for binding in group for key in binding.keys
        }

    def dispatch_key(self, controller: C, key: str) -> bool:
        """Call the handler of `key` on `controller`, and return whether `key` has one."""
        binding = self.bindings.get(key)
        if binding is not None:
            binding.handler(controller, key)
        return binding is not None

    def build_help_table(self) -> HelpTable:
        """Return the (label, description) rows of each group."""
        return {
            title: [(binding.label, binding.description) for binding in group]
            for title, group in self.groups.items()
        }


HELP_BINDING: Binding[Any] = bind_keys("?", "?", "these keys", toggle_attribute("is_help_open"))
QUIT_BINDING: Binding[Any] = bind_keys("q", "Q", "quit", toggle_attribute("closed"))
# These act on a window's scene.
WINDOW_BINDINGS: list[Binding[Any]] = [
    bind_keys("m", "M", "light or dark", lambda scene, _: scene.toggle_theme()),
    bind_keys("", "F11", "full screen", lambda _, __: None),  # the event loop handles it
]


class Controller:
    """The state that every interactive view has: a notice, the help sheet, and `closed`."""

    key_map: ClassVar[KeyMap[Any]]

    def __init__(self) -> None:
        self.notice = ""
        self.closed = self.is_help_open = False
        self._notice_seconds_left = 0.0

    def handle_key(self, key: str) -> None:
        """Dispatch `key`, ignoring case. While the help sheet is open, any key but Q closes it."""
        key = key.lower()
        if self.is_help_open and key not in QUIT_BINDING.keys:
            self.is_help_open = False
            return
        with self.report_errors():
            self.dispatch_key(key)

    def dispatch_key(self, key: str) -> None:
        """Run the binding of lower-case `key`. A controller with modes overrides this."""
        self.key_map.dispatch_key(self, key)

    def show_notice(self, text: str) -> None:
        """Display `text` for `NOTICE_SECONDS`."""
        self.notice, self._notice_seconds_left = text, NOTICE_SECONDS

    def expire_notice(self, seconds: float) -> bool:
        """Advance the notice's timer by `seconds`, and return whether that removed the notice."""
        self._notice_seconds_left -= seconds
        has_expired = bool(self.notice) and self._notice_seconds_left <= 0
        if has_expired:
            self.notice = ""
        return has_expired

    @contextmanager
    def report_errors(self) -> Generator[None]:
        """Show an `InputError` as a notice, so that bad input does not close an open view."""
        try:
            yield
        except InputError as error:
            self.show_notice(str(error))
