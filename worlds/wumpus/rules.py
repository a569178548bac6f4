"""The rules of a game: how caves are generated and how play is scored.

A course is a university's simulator, whose rules differ from the textbook's: `uci` is UC Irvine's
CS 171, and `wsu` is Washington State's CptS 440.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...errors import InputError, add_error_context, suggest_name
from ...utils.files import read_toml
from ...utils.keys import match_keys, normalize_key
from .grid import MIN_SIDE, Size

type Course = Literal["uci", "wsu"]

MAX_RULE_VALUE = 10**9
TIMEOUT_THRESHOLD = 1000  # actions, or under `uci` points lost
TIMEOUT_STEPS_PER_ROOM = 20
DEFAULT_MAX_SIDE = 10  # of a hidden size, until the agent has walked further
UNLISTED_SIZE_WEIGHT = 1e-4  # prior weight of a size that is in no UCI tournament


class CourseRules(NamedTuple):
    """Everything in which a course's simulator differs from the textbook.

    Attributes
    ----------
    is_timed_out
        Whether a game is cut off, given its step count, its score and the cave's area.
    hides_size
        Whether the agent is not told the size.
    has_square_caves
        Whether width equals height, so that one bump reveals both.
    square_region_probability
        Prior probability that pits lie only in the largest square that contains 1,1.
    size_counts
        Number of caves of each size in the course's tournament.
    get_size_weight
        Unnormalized prior probability of a hidden size.
    """

    is_timed_out: Callable[[int, float, int], bool]
    hides_size: bool = False
    has_square_caves: bool = False
    square_region_probability: float = 0.0
    size_counts: tuple[tuple[Size, int], ...] = ()
    get_size_weight: Callable[[Size], float] = lambda size: 0.0


UCI_SIZE_COUNTS = {
    Size(width, height): 2500 if width == height == 4 else 500
    for width in range(4, 8)
    for height in range(4, 8)
}


def _get_uci_size_weight(size: Size) -> float:
    return UCI_SIZE_COUNTS.get(size, 0) / sum(UCI_SIZE_COUNTS.values()) or UNLISTED_SIZE_WEIGHT


def _get_wsu_size_weight(size: Size) -> float:
    """WSU's caves are square and mostly 4x4; the weight decays with the distance from that."""
    if size.width != size.height:
        return 0.0
    return 0.8 if size.width == 4 else 0.06 / abs(size.width - 4)


COURSE_RULES: dict[Course | None, CourseRules] = {
    None: CourseRules(
        lambda steps, score, area: steps >= max(TIMEOUT_THRESHOLD, TIMEOUT_STEPS_PER_ROOM * area)
    ),
    "uci": CourseRules(
        lambda steps, score, area: score < -TIMEOUT_THRESHOLD,
        hides_size=True,
        # UCI's generator swaps each pit's row and column, and its simulator drops the pits that
        # then lie outside. The remaining probability covers hand-made caves.
        square_region_probability=0.999,
        size_counts=tuple(UCI_SIZE_COUNTS.items()),
        get_size_weight=_get_uci_size_weight,
    ),
    "wsu": CourseRules(
        lambda steps, score, area: steps >= TIMEOUT_THRESHOLD,
        hides_size=True,
        has_square_caves=True,
        size_counts=((Size(4, 4), 1),),
        get_size_weight=_get_wsu_size_weight,
    ),
}


@cache
def get_size_prior(course: Course, max_side: int) -> dict[Size, float]:
    """Return the unnormalized prior under `course` of each possible size up to `max_side`."""
    sides = range(MIN_SIDE, max_side + 1)
    sizes = (Size(width, height) for width in sides for height in sides)
    get_weight = COURSE_RULES[course].get_size_weight
    return {size: weight for size in sizes if (weight := get_weight(size))}


@dataclass(frozen=True)
class Rules:
    """The parameters of a game. The defaults are the textbook's.

    Parameters
    ----------
    size
        Width and height, or None where a course hides them.
    pit_probability
        Probability of a pit in each room but 1,1, independently.
    max_pits
        Condition that prior on there being at most this many pits.
    death_cost, arrow_cost, gold_reward
        Points lost by dying, lost by shooting, and won by climbing out with the gold.
    sensor_error
        Probability that a breeze or stench reading is wrong.
    course
        The key of `COURSE_RULES` that applies.
    pit_count
        There are exactly this many pits, and every layout is equally likely.
    wumpus_move_probability
        Probability that a living wumpus moves to an adjacent room after each action.
    """

    size: Size | None = Size(4, 4)  # noqa: RUF009
    pit_probability: float = 0.2
    max_pits: int | None = None
    death_cost: float = 1000
    arrow_cost: float = 10
    gold_reward: float = 1000
    sensor_error: float = 0.0
    course: Course | None = None
    pit_count: int | None = None
    wumpus_move_probability: float = 0.0

    def __post_init__(self) -> None:
        if self.course not in tuple(COURSE_RULES):
            raise InputError(f"course must be uci or wsu, not {self.course!r:.40}")
        if self.size is not None:
            object.__setattr__(self, "size", _coerce_size(self.size))
        elif not self.course_rules.hides_size:
            raise InputError("size is required unless the course is uci or wsu")
        for name in ("pit_probability", "sensor_error"):
            self._coerce_number(name, "at least 0 and below 1", lambda value: 0 <= value < 1)
        self._coerce_number("wumpus_move_probability", "from 0 to 1", lambda value: 0 <= value <= 1)
        value_range = f"from 0 to {MAX_RULE_VALUE:,}"
        for name in ("death_cost", "arrow_cost", "gold_reward"):
            self._coerce_number(name, value_range, lambda value: 0 <= value <= MAX_RULE_VALUE)
            if (points := getattr(self, name)) == int(points):
                object.__setattr__(self, name, int(points))  # so that scores print as integers
        for name in ("max_pits", "pit_count"):
            if getattr(self, name) is not None:
                self._coerce_number(name, f"a whole number {value_range}", _is_count)
        self._validate_combination()

    def _coerce_number(self, name: str, expected: str, is_valid: Callable[[Any], bool]) -> None:
        """Validate the field `name`, and replace a NumPy scalar by a Python number."""
        value: Any = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not is_valid(value):
            expected = "a number, without quotes" if isinstance(value, str) else expected
            raise InputError(f"{name.replace('_', ' ')} must be {expected}, not {value!r:.40}")
        object.__setattr__(self, name, int(value) if isinstance(value, Integral) else float(value))

    def _validate_combination(self) -> None:
        if self.pit_count is not None:
            if self.max_pits is not None and self.pit_count > self.max_pits:
                raise InputError(f"pit count {self.pit_count} exceeds max pits {self.max_pits}")
            size = self.size or Size(DEFAULT_MAX_SIDE, DEFAULT_MAX_SIDE)
            if self.pit_count >= size.area:
                limit = f"at most {size.area - 1:,} in a {size} cave"
                raise InputError(f"pit count must be {limit}, not {self.pit_count:,}")
        is_large = self.size and max(self.size) > DEFAULT_MAX_SIDE
        if self.wumpus_move_probability and self.course_rules.hides_size and is_large:
            raise InputError(
                f"a moving wumpus under {self.course}, which hides the size, "
                f"needs sides of at most {DEFAULT_MAX_SIDE}, not {self.size}"
            )

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Rules are part of most cache keys. Unlike strings, numbers hash alike in any process."""
        return hash((self.size or (), self.pit_probability, self.max_pits or 0, self.death_cost))

    @property
    def course_rules(self) -> CourseRules:
        """The row of `COURSE_RULES` for `course`."""
        return COURSE_RULES[self.course]

    @cached_property
    def agent_rules(self) -> Rules:
        """The rules that an agent is told: these, without the size where a course hides it."""
        return _hide_size(self) if self.course_rules.hides_size else self

    @cached_property
    def pit_limit(self) -> int | None:
        """The largest possible number of pits, or None if any room may have one."""
        if self.pit_count is not None:
            return self.pit_count
        return self.max_pits if self.pit_probability else 0

    @property
    def min_pits(self) -> int:
        """The smallest possible number of pits."""
        return self.pit_count or 0

    @cached_property
    def pit_prior(self) -> float:
        """P(pit) in each room, before conditioning on `min_pits` and `pit_limit`.

        Given an exact count, every prior strictly between 0 and 1 has the same posterior. One
        near the true density keeps the weights far from underflow.
        """
        if self.pit_count is None:
            return self.pit_probability
        area = self.size.area if self.size else max(16, self.pit_count + 1)
        return (self.pit_count + 0.5) / area

    @property
    def pit_odds(self) -> float:
        """`pit_prior` as odds."""
        return self.pit_prior / (1 - self.pit_prior)

    def is_timed_out(self, steps: int, score: float, size: Size) -> bool:
        """Return whether a game in a cave of `size` is cut off at `steps` actions and `score`."""
        return self.course_rules.is_timed_out(steps, score, size.area)

    def apply_settings(self, settings: Mapping[str, Any]) -> Rules:
        """Return these rules with the fields in `settings`, named as in a file or a flag.

        >>> Rules().apply_settings({"Size": "5x3", "max-pits": 2}).size
        Size(width=5, height=3)
        """
        changes = match_keys(settings, RULE_NAMES, "rule")
        return replace(self, **changes) if changes else self

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that `load_rules` turns back into these rules."""
        values = {name: value for name in RULE_NAMES if (value := getattr(self, name)) is not None}
        if not self.wumpus_move_probability:
            del values["wumpus_move_probability"]
        return values | ({"size": str(self.size)} if self.size else {"preset": self.course})

    def __str__(self) -> str:
        """The nearest preset, and how these rules differ from it.

        >>> str(Rules(max_pits=2)), str(Rules(size=Size(5, 5), death_cost=10))
        ('two-pits', 'textbook, size 5x5, death cost 10')
        """
        preset, changes = self.find_nearest_preset()
        phrases = (f"{name.replace('_', ' ')} {value}" for name, value in changes.items())
        return ", ".join([preset, *phrases])

    def find_nearest_preset(self) -> tuple[str, dict[str, Any]]:
        """Return the name of the most similar preset, and the fields that differ from it."""

        def find_changes(preset: Rules) -> dict[str, Any]:
            items = ((name, getattr(self, name)) for name in RULE_NAMES)
            return {name: value for name, value in items if value != getattr(preset, name)}

        candidates = [
            (name, find_changes(preset))
            for name, preset in PRESETS.items()
            if preset.course == self.course
        ]
        return min(candidates, key=lambda candidate: len(candidate[1]))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) <= MAX_RULE_VALUE


def _coerce_size(value: Any) -> Size:
    """Accept a (width, height) pair, text such as `4x6`, or the side of a square."""
    if isinstance(value, str | Integral):
        return Size.parse(str(value))
    sides = list(value) if hasattr(value, "__iter__") else []
    if len(sides) != 2 or not all(isinstance(side, Integral) for side in sides):
        raise InputError(f"size must be written as WxH, such as 4x4, not {value!r:.40}")
    return Size(*map(int, sides)).validate_sides()


@cache
def _hide_size(rules: Rules) -> Rules:
    """All sizes share one result object, so that cache keys compare by identity."""
    return _hide_size(replace(rules, size=None)) if rules.size else rules


class CaveShape(NamedTuple):
    """One hypothesis about the cave's geometry."""

    weight: float  # unnormalized prior probability
    size: Size
    pit_region: Size  # pits lie only in this rectangle, which contains 1,1


def list_cave_shapes(rules: Rules, max_side: int = DEFAULT_MAX_SIDE) -> list[CaveShape]:
    """Return the prior over shapes for an agent that is told `rules`, up to `max_side`."""
    if rules.size:
        return [CaveShape(1.0, rules.size, rules.size)]
    assert rules.course
    square_probability = rules.course_rules.square_region_probability
    shapes: list[CaveShape] = []
    for size, weight in get_size_prior(rules.course, max_side).items():
        square = Size(min(size), min(size))
        if square_probability and square != size:
            shapes.append(CaveShape(weight * square_probability, size, square))
            weight *= 1 - square_probability
        shapes.append(CaveShape(weight, size, size))
    return shapes


RULE_NAMES = tuple(field.name for field in fields(Rules))
TEXTBOOK = Rules()
PRESETS = {
    "textbook": TEXTBOOK,
    "two-pits": Rules(max_pits=2),
    "noisy": Rules(sensor_error=0.1),
    "moving": Rules(wumpus_move_probability=0.2),
    "uci": Rules(size=None, course="uci"),
    "wsu": Rules(size=None, arrow_cost=9, course="wsu"),
}


def get_preset(name: str) -> Rules:
    """Return the preset `name`, in any letter case."""
    if rules := PRESETS.get(normalize_key(name).replace("_", "-")):
        return rules
    raise InputError(f"no rules named {name!r:.40}; {suggest_name(name, PRESETS)}")


def load_rules(source: object, base_directory: Path = Path()) -> Rules:
    """Return the rules that `source` describes.

    Parameters
    ----------
    source
        A `Rules`, a preset's name, a TOML file's path, or a mapping of fields with an optional
        `preset`.
    base_directory
        The directory that a relative path starts from.
    """
    if isinstance(source, Rules):
        return source
    if isinstance(source, Mapping):
        presets = [str(value) for key, value in source.items() if normalize_key(key) == "preset"]
        if len(presets) > 1:
            raise InputError("the key 'preset' is given twice")
        settings = {key: value for key, value in source.items() if normalize_key(key) != "preset"}
        return get_preset(presets[0] if presets else "textbook").apply_settings(settings)
    if not isinstance(source, str | Path):
        raise InputError(f"rules must be a preset, a file or a table, not {source!r:.40}")
    path = base_directory / source
    if str(source) in PRESETS or not (path.suffix or path.is_file()):
        return get_preset(str(source))
    document = read_toml(path)
    with add_error_context(path):
        if not document:
            raise InputError("there are no rules in it")
        is_nested = list(document) == ["rules"] and isinstance(document["rules"], dict)
        return load_rules(document["rules"] if is_nested else document)
