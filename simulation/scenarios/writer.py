"""Writes a recorded game as a scenario, and the JSON Schema that editors validate one with."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from ...agents import BUILT_IN_AGENTS, Thought, built_in, is_built_in
from ...utils.files import format_toml_pairs, format_toml_value
from ...worlds.wumpus import START, Action, ProbabilityGrid, Room, State, bit, get_percept
from ...worlds.wumpus.cave_files import build_cave_document
from ...worlds.wumpus.grid import get_neighbors
from ..game import Game, Record, Step
from .discovery import KEY_ALIASES
lazy from .cave_schema import CaveExpectations, CaveScenarioSchema, CaveStepSchema
lazy from .fields import DEFINITION_KEY, JsonSchema, ScenarioTable
lazy from .loader import CAVE_KIND, STEP_KINDS, HeaderSchema, get_expectations_schema

type TomlTable = dict[str, object]

AGENT_KEY_PATTERN = rf"^({'|'.join(BUILT_IN_AGENTS)})(:.*)?$|[./]"
MAX_LINE_LENGTH = 200


def format_scenario(record: Record, title: str = "") -> str:
    """Return `record` as a scenario called `title` that passes, to be trimmed and captioned.

    A built-in agent plays its own moves again, so the scenario fails if it ever plays differently.
    Any other agent's moves are forced, so the scenario needs no other file.
    """
    replayed_steps = _replay_builtin_agent(record)
    is_replayed = replayed_steps is not None
    steps = replayed_steps or (record.steps[:-1] if record.error else record.steps)
    final_state = record.steps[-1].state if record.error and record.steps else record.end
    states = [*(step.state for step in steps), final_state]
    header = {"title": title or f"A game by {record.agent}", "seed": record.seed}
    header["agent"] = record.agent if is_replayed else "meu"
    sections = [format_toml_pairs(header | build_cave_document(record.cave, record.rules))]
    for start, end in pairwise([0, *_find_step_boundaries(steps, states)]):
        thought = steps[end].thought if is_replayed and end < len(steps) else None
        table: TomlTable = {"caption": thought.reason} if thought and thought.reason else {}
        table |= _build_move_keys(steps[start:end], is_replayed)
        expect = _build_state_expectations(record, states[end])
        if thought:
            expect |= _build_thought_expectations(record, states[end], thought)
        lines = (f"expect.{key} = {format_toml_value(value)}\n" for key, value in expect.items())
        sections.append(f"[[steps]]\n{format_toml_pairs(table)}{''.join(lines)}")
    return "\n".join(sections)


def _replay_builtin_agent(record: Record) -> list[Step] | None:
    """Return the steps with fresh thoughts, if the built-in agent still makes the same moves."""
    if record.error or not is_built_in(record.agent):
        return None
    game = Game(record.rules, record.cave, built_in(record.agent), record.agent, record.seed)
    for step in record.steps:
        if game.play_step(step.action if step.forced else None).action != step.action:
            return None
    return game.steps


def _find_step_boundaries(steps: Sequence[Step], states: Sequence[State]) -> list[int]:
    """End a scenario step at each new room or shot, and where forced moves start or stop."""
    boundaries, visited = [0], {START}
    for index, (previous, state) in enumerate(pairwise(states), 1):
        is_informative = state.room not in visited or state.has_arrow != previous.has_arrow
        if index == len(steps) or is_informative or steps[index].forced != steps[index - 1].forced:
            boundaries.append(index)
        visited.add(state.room)
    return boundaries


def _build_move_keys(steps: Sequence[Step], is_replayed: bool) -> TomlTable:
    if not steps:
        return {}
    if is_replayed and not steps[0].forced:
        return {"play": len(steps)}
    return {"do": [step.action or _choose_noop_action(step.state) for step in steps]}


def _choose_noop_action(state: State) -> Action:
    """Return an action with no effect in `state`, for a turn where a course's agent gave none."""
    return Action.GRAB if state.room == START else Action.CLIMB


def _build_state_expectations(record: Record, state: State) -> TomlTable:
    table: TomlTable = {"position": str(state.room), "score": round(state.score, 6)}
    if state.outcome:
        return table | {"outcome": state.outcome}
    return table | {"percepts": get_percept(record.cave, state).names}


def _build_thought_expectations(record: Record, state: State, thought: Thought) -> TomlTable:
    """Cover the adjacent rooms, which are those that the latest percept is evidence about."""
    rooms = sorted(filter(record.cave.size.contains_room, get_neighbors(state.room)))
    table: TomlTable = {}
    if (beliefs := thought.beliefs) and beliefs.exact:
        table["pit"] = _round_probabilities(beliefs.pit, rooms)
        table["wumpus"] = _round_probabilities(beliefs.wumpus, rooms)
    if (proofs := thought.proofs) and (safe := [str(r) for r in rooms if proofs.safe & bit(r)]):
        table["safe"] = safe
    return table | ({"choice": thought.choice} if thought.choice else {})


def _round_probabilities(grid: ProbabilityGrid, rooms: Iterable[Room]) -> dict[Room, Decimal]:
    """A `Decimal` keeps its trailing zeros, which set the tolerance of the assertion."""
    return {room: Decimal(f"{grid[room]:.{0 if grid[room] in (0, 1) else 3}f}") for room in rooms}


def format_json_schema() -> str:
    """Return the content of `scenarios/scenario.schema.json`."""
    definitions: JsonSchema = {}
    tables = _extract_definitions(_build_table_schemas(), definitions)
    subjects = {CAVE_KIND: _make_reference(CAVE_KIND)}
    subjects |= {key: _make_reference(name) for name in STEP_KINDS for key in STEP_KINDS[name].keys}
    has_subject = {"anyOf": [{"required": [key]} for key in subjects]}
    document = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "wumpuslab scenario",
        # A subject key selects one kind, so that an editor can mark the exact key that is wrong.
        "dependencies": subjects,
        "anyOf": [_make_reference(name) for name in ("has_subject", CAVE_KIND, *STEP_KINDS)],
        "definitions": tables | {"has_subject": has_subject} | definitions,
    }
    return _format_compact_json(document) + "\n"


def _build_table_schemas() -> dict[str, JsonSchema]:
    """Except in a cave scenario, a step has the same keys as the top level."""
    by_agent = {"patternProperties": {AGENT_KEY_PATTERN: _make_reference("cave_expect")}}
    cave_step = _make_reference("cave_step")
    tables = {
        CAVE_KIND: _build_table_schema(CaveScenarioSchema, "cave_expect", cave_step),
        "cave_step": _build_table_schema(CaveStepSchema, "cave_expect"),
        "cave_expect": _build_table_schema(CaveExpectations) | by_agent,
    }
    for name, kind in STEP_KINDS.items():
        schema, has_subject = kind.get_schema(), _make_reference("has_subject")
        step = {"if": has_subject, "then": {"$ref": "#"}, "else": _make_reference(name)}
        tables[name] = _build_table_schema(schema, f"{name}_expect", step)
        tables[f"{name}_expect"] = _build_table_schema(get_expectations_schema(schema))
    return tables


def _build_table_schema(
    schema: type[ScenarioTable], expect_name: str = "", step_schema: JsonSchema | None = None
) -> JsonSchema:
    properties = _build_properties(schema)
    if expect_name:
        description = {"description": properties["expect"]["description"]}
        properties["expect"] = _make_reference(expect_name) | description
    if step_schema:
        steps = {"steps": {"type": "array", "items": step_schema}}
        properties = _build_properties(HeaderSchema) | properties | steps
    aliases = {alias: properties[key] for alias, key in KEY_ALIASES.items() if key in properties}
    return {"type": "object", "additionalProperties": False, "properties": properties | aliases}


def _build_properties(schema: type[ScenarioTable]) -> JsonSchema:
    document = schema.model_json_schema()

    def inline_references(value: Any) -> Any:
        """Replace each of pydantic's references to a nested table with that table's schema."""
        if isinstance(value, list):
            return list(map(inline_references, value))
        if not isinstance(value, dict):
            return value
        if reference := value.get("$ref"):
            table = document["$defs"][reference.rpartition("/")[2]]
            properties = {"properties": convert_properties(table)}
            return {key: table[key] for key in table if key != "title"} | properties
        return {key: inline_references(item) for key, item in value.items()}

    def convert_properties(table: JsonSchema) -> JsonSchema:
        items = table["properties"].items()
        return {key: _remove_null_types(inline_references(value)) for key, value in items}

    return convert_properties(document)


def _remove_null_types(property_schema: JsonSchema) -> JsonSchema:
    """Remove pydantic's titles, defaults and null types. TOML has no null."""
    schema = {k: v for k, v in sorted(property_schema.items()) if k not in ("title", "default")}
    if {"type": "null"} in schema.get("anyOf", ()):
        alternatives = [item for item in schema.pop("anyOf") if item != {"type": "null"}]
        schema |= alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}
    return schema


def _extract_definitions(value: Any, definitions: JsonSchema) -> Any:
    """Move each subschema marked by `mark_definition` to `definitions`, leaving a reference."""
    if isinstance(value, list):
        return [_extract_definitions(item, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    schema: JsonSchema = {k: _extract_definitions(v, definitions) for k, v in value.items()}
    if not (name := schema.pop(DEFINITION_KEY, None)):
        return schema
    description = {"description": schema.pop("description")} if "description" in schema else {}
    definitions[name] = schema
    return _make_reference(name) | description


def _make_reference(name: str) -> JsonSchema:
    return {"$ref": f"#/definitions/{name}"}


def _format_compact_json(value: Any, indent: str = "") -> str:
    """Format `value` as JSON, breaking only the containers that exceed `MAX_LINE_LENGTH`."""
    if len(line := json.dumps(value)) <= MAX_LINE_LENGTH or not isinstance(value, dict | list):
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        members = [f"{json.dumps(k)}: {_format_compact_json(v, inner)}" for k, v in value.items()]
    else:
        members = [_format_compact_json(item, inner) for item in value]
    return "\n".join([line[0], ",\n".join(inner + member for member in members), indent + line[-1]])
