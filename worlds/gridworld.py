"""A grid world: an MDP built from a drawing, as in Russell and Norvig's 4x3 world."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..decision.mdp import MDP, Floats, Indices, Transitions, to_array
from ..errors import InputError, TooLarge

# Clockwise, so that the directions beside action a are a + 1 and a − 1.
MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
MAX_CELL_COUNT = 1_000_000  # 1,000 by 1,000, which takes about 650 MB to solve
EMPTY, WALL, START = ".", "#", "s"
NUMBER_PATTERN = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?"


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELL_COUNT:
        raise TooLarge(f"the grid exceeds the limit of {MAX_CELL_COUNT:,} cells")


class CellNames(Sequence[str]):
    """The names `x,y` of cells, made on demand, since a large grid has a million."""

    def __init__(self, positions: Indices) -> None:
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return CellNames(self.positions[index])
        x, y = self.positions[index].tolist()
        return f"{x + 1},{y + 1}"

    def __iter__(self) -> Iterator[str]:
        xs, ys = (self.positions.T + 1).tolist()
        return map("{},{}".format, xs, ys, strict=True)


@dataclass(frozen=True, eq=False, repr=False)
class GridWorld:
    """A grid in which a move can slip sideways, and a move into a wall stays where it is.

    Attributes
    ----------
    is_wall, terminal_rewards
        Indexed by [y, x], from 0 at the bottom left. Entering a cell whose terminal reward is not
        NaN pays that reward and ends the process.
    start
        The (x, y) of the start cell, from 0.
    step_reward
        The reward of every other move.
    slip
        The probability of moving at a right angle to the chosen direction, half to each side.
    discount, horizon, name
        As in `MDP`.
    """

    is_wall: NDArray[np.bool_]
    terminal_rewards: Floats
    start: tuple[int, int]
    step_reward: float = -0.04
    slip: float = 0.2
    discount: float = 1.0
    horizon: int | None = None
    name: str = ""

    def __post_init__(self) -> None:
        to_array(self.step_reward, "step_reward")
        if not 0 <= self.slip <= 1:
            raise InputError(f"slip must be from 0 to 1, not {self.slip}")

    @classmethod
    def from_drawing(cls, drawing: str, **settings: Any) -> Self:
        """Return the grid in `drawing`, with the attributes in `settings`.

        The top row comes first. Each cell is a word: `.` for empty, `#` for a wall, `S` for the
        start, or a terminal reward. With no spaces, each character or integer is a cell.

        >>> GridWorld.from_drawing("S . +1").build_mdp()
        <MDP of 3 states and 4 actions, discount 1>
        """
        # A lower bound that needs no parsing: a "." is a cell, unless a digit may adjoin it.
        digit_count = sum(map(drawing.count, "0123456789"))
        _check_cell_count(drawing.count(WALL) + drawing.count(EMPTY) - digit_count)
        rows = [line.split() for line in drawing.lower().replace("−", "-").splitlines()]
        rows = [row for row in rows if row]
        # In a grid of one column, some row is a lone empty cell or the start.
        if all(len(row) == 1 and row[0] not in (EMPTY, START) for row in rows):
            if rows and all(re.search(r"\d\.\d", row[0]) for row in rows):
                raise InputError(
                    f"row 1: {rows[0][0]!r:.20} has a decimal point or an empty cell between "
                    "digits; separate the cells with spaces"
                )
            rows = [re.findall(r"[-+]?\d+|.", row[0]) for row in rows]
        _check_cell_count(sum(map(len, rows)))
        rewards: dict[str, float] = dict.fromkeys((EMPTY, WALL, START), np.nan)
        for number, row in enumerate(rows, 1):
            if len(row) != len(rows[0]):
                raise InputError(f"row {number} has {len(row)} cells, but row 1 has {len(rows[0])}")
            for word in sorted(set(row) - rewards.keys()):
                if not re.fullmatch(NUMBER_PATTERN, word):
                    raise InputError(f"row {number}: {word!r:.20} is not ., #, S or a number")
                rewards[word] = float(to_array(float(word), f"row {number}"))
        cells = np.array(rows[::-1], object, ndmin=2)
        starts = np.argwhere(cells == START)
        if len(starts) > 1:
            raise InputError(f"the grid has {len(starts)} start cells; keep one S")
        if not len(starts) and not len(starts := np.argwhere(cells == EMPTY)):
            raise InputError("the grid has no empty cell")
        terminal_rewards = np.array([[rewards[word] for word in row] for row in rows[::-1]])
        y, x = starts[0].tolist()
        return cls(cells == WALL, terminal_rewards, (x, y), **settings)

    @cached_property
    def state_grid(self) -> Indices:
        """The state index of each cell, indexed by [y, x]. A wall has -1."""
        return np.where(self.is_wall, -1, (~self.is_wall).cumsum().reshape(self.is_wall.shape) - 1)

    @cached_property
    def positions(self) -> Indices:
        """The (x, y) of each state, from 0."""
        return np.argwhere(~self.is_wall)[:, ::-1]

    def build_mdp(self) -> MDP:
        """Return the MDP, whose states are named `x,y`, from `1,1` at the bottom left."""
        terminal_rewards = self.terminal_rewards[~self.is_wall]
        is_active = np.isnan(terminal_rewards)
        sources = np.flatnonzero(is_active)
        x, y = self.positions[sources].T + 1
        padded = np.pad(self.state_grid, 1, constant_values=-1)
        neighbors = np.stack([padded[y + dy, x + dx] for dx, dy in MOVES.values()], axis=1)
        neighbors = np.where(neighbors < 0, sources[:, None], neighbors).astype(np.int32)
        turn_probabilities = {0: 1 - self.slip, -1: self.slip / 2, 1: self.slip / 2}
        turns = {turn: p for turn, p in turn_probabilities.items() if p > 0}
        directions = (np.arange(len(MOVES))[:, None] + list(turns)) % len(MOVES)
        successors = neighbors[:, directions].ravel()
        transitions = Transitions(
            np.concatenate([[0], np.repeat(is_active * len(turns), len(MOVES)).cumsum()]),
            successors,
            np.tile(np.array([*turns.values()], float), len(sources) * len(MOVES)),
            np.where(is_active, self.step_reward, terminal_rewards)[successors],
        )
        start = np.zeros(len(is_active))
        start[self.state_grid[self.start[::-1]]] = 1
        return MDP(
            CellNames(self.positions),
            tuple(MOVES),
            transitions,
            self.discount,
            start,
            np.zeros(len(is_active)),
            self.horizon,
            self.name,
        )

    def __repr__(self) -> str:
        return f"<GridWorld {self.is_wall.shape[1]}x{self.is_wall.shape[0]}>"
