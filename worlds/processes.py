"""Reading a sequential decision problem from any of its files, and naming its parameters."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic_core import SchemaValidator, core_schema

from ..decision.mdp import MDP
from ..errors import InputError, add_error_context, suggest_name
from ..formats.process_files import COMMON_FIELDS, NUMBER, parse_process
from ..formats.schemas import build_table_schema, parse_number, validate_document
from ..utils.files import find_file, read_text, read_toml
from ..utils.keys import normalize_key
from .gridworld import GridWorld
lazy from ..decision.mdp_solvers import MdpParameter
lazy from ..decision.pomdp import POMDP
lazy from ..formats.pomdp_files import parse_pomdp

MAX_MEGABYTES = 16
MAX_VARIED_DISCOUNT = 0.999  # at 1 the values may be infinite
GRID_FIELDS = COMMON_FIELDS | {
    "grid": core_schema.str_schema(),
    "step_reward": NUMBER,
    "slip": NUMBER,
}
GRID_VALIDATOR = SchemaValidator(build_table_schema(GRID_FIELDS))


@dataclass(frozen=True)
class ProcessFile:
    """A model, the grid that it was drawn as if any, and the TOML document if any."""

    path: Path
    model: MDP | POMDP
    grid: GridWorld | None = None
    document: dict[str, Any] | None = None

    @property
    def mdp(self) -> MDP:
        """The model, or the MDP that underlies it."""
        return self.model if isinstance(self.model, MDP) else self.model.mdp

    def override_settings(self, **settings: float | None) -> Self:
        """Return a copy with a new `discount`, `horizon`, `step_reward` or `slip`, unless None."""
        if not (changes := {key: value for key, value in settings.items() if value is not None}):
            return self
        if self.grid:
            grid = replace(self.grid, **changes)
            return replace(self, model=grid.build_mdp(), grid=grid)
        for key in sorted(changes.keys() - COMMON_FIELDS.keys()):
            raise InputError(f"{key} applies only to a grid")
        mdp = replace(self.mdp, **changes)
        if isinstance(self.model, MDP):
            return replace(self, model=mdp)
        sensor = self.model.sensor_matrices.transpose(2, 0, 1)
        return replace(self, model=POMDP(mdp, sensor, self.model.observations))

    def select_parameter(self, name: str) -> MdpParameter:
        """Return the parameter `name`: discount, step_reward, slip, or one like rewards.a.b."""
        mdp, grid, key = self.mdp, self.grid, normalize_key(name)
        if not isinstance(self.model, MDP):
            raise InputError("only an MDP's parameters can be varied, and this is a POMDP")
        span = 2 * float(abs(mdp.transitions.rewards).max()) or 1.0
        ranges = {"discount": (mdp.discount, 0.0, MAX_VARIED_DISCOUNT)}
        if grid:
            # Undiscounted, a step that pays makes the values infinite.
            high = span if mdp.discount < 1 or mdp.horizon else -span / 10_000
            ranges |= {
                "step_reward": (grid.step_reward, -span, high),
                "slip": (grid.slip, 0.0, 1.0),
            }
        if key in ranges:
            return MdpParameter(
                key, *ranges[key], lambda value: self.override_settings(**{key: value}).mdp
            )
        entries = self._list_reward_entries()
        if name not in entries:
            raise InputError(
                f"no parameter named {name!r:.40}; {suggest_name(name, [*ranges, *entries])}"
            )
        path, value = entries[name]
        return MdpParameter(
            name, value, -span, span, lambda reward: self._replace_entry(path, reward)
        )

    def _list_reward_entries(self) -> dict[str, tuple[tuple[str, ...], float]]:
        """Return the keys and the value of each number under `rewards`, by its dotted name."""
        document = self.document or {}
        stack = [
            ((key,), item) for key, item in document.items() if normalize_key(key) == "rewards"
        ]
        entries: dict[str, tuple[tuple[str, ...], float]] = {}
        while stack:
            path, item = stack.pop()
            if isinstance(item, dict):
                stack += [((*path, key), child) for key, child in reversed(item.items())]
            else:
                entries[".".join(["rewards", *path[1:]])] = path, parse_number(item)
        return entries

    def _replace_entry(self, path: tuple[str, ...], value: float) -> MDP:
        table = document = deepcopy(self.document or {})
        for key in path[:-1]:
            table = table[key]
        table[path[-1]] = value
        mdp = replace(self, model=parse_process(document)).mdp
        return replace(mdp, discount=self.mdp.discount, horizon=self.mdp.horizon)


def read_process(source: str | Path) -> ProcessFile:
    """Return the problem in `source`: a `.toml`, `.pomdp` or `.mdp` file, or a bundled name."""
    path = find_file(source, "MDP or POMDP", "processes")
    if path.suffix.lower() in (".pomdp", ".mdp"):
        text = read_text(path, MAX_MEGABYTES)
        with add_error_context(path):
            return ProcessFile(path, parse_pomdp(text, path.stem))
    document = read_toml(path, MAX_MEGABYTES)
    with add_error_context(path):
        if "grid" not in map(normalize_key, document):
            return ProcessFile(path, parse_process(document, path.stem), document=document)
        fields = validate_document(GRID_VALIDATOR, document)
        fields.pop("description", None)
        with add_error_context("grid"):
            name = fields.pop("title", "") or path.stem
            grid = GridWorld.from_drawing(fields.pop("grid"), name=name)
        grid = replace(grid, **fields)
        return ProcessFile(path, grid.build_mdp(), grid)
