"""Parses the steps of a cave scenario, plays them in one game, and evaluates their assertions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...agents import Agent, Proofs, Thought, built_in, is_built_in
from ...agents.planning import Plan, PlannerState
from ...agents.utility import UtilityAgent
from ...errors import InputError, add_error_context
from ...utils.text import format_count, format_list
from ...utils.validation import validate_schema
from ...worlds.wumpus import (
    TEXTBOOK,
    Action,
    Cave,
    Knowledge,
    Percept,
    Room,
    Rules,
    State,
    bit,
    fit_rules_to_cave,
    generate_cave,
    get_percept,
    get_wumpus_room,
    parse_cave,
    read_cave,
)
from ...worlds.wumpus.cave_files import READING_KEYS, decode_randomness
from ...worlds.wumpus.grid import get_neighbors
from ..game import Game, Record, Step
from .assertions import (
    AssertionResult,
    RunContext,
    StepResult,
    check_equal,
    check_number,
    check_one_of,
    format_key_path,
    parse_scenario_rules,
    resolve_source,
)
from .cave_schema import (
    TO_THE_END,
    UNFINISHED,
    CaveExpectations,
    CaveScenarioSchema,
    CaveStepSchema,
    Move,
)

# The turns that face a neighbor, by how many quarter turns to the left it lies.
TURNS = ((), (Action.LEFT,), (Action.LEFT, Action.LEFT), (Action.RIGHT,))
MOVE_KEYS = {"do", "play"}
WHOLE_GAME_KEYS = {"outcome", "score", "never_enters"}
BELIEF_KEYS = ("pit", "wumpus", "predicted_wumpus", "gold", "risk")
CHOICE_KEYS = {"action", "choice", "expected_utility", "order"}
ALL_AGENTS = ""
# The field of `Thought` that each assertion key reads.
THOUGHT_FIELDS = {
    **dict.fromkeys(BELIEF_KEYS, "beliefs"),
    **dict.fromkeys(("safe", "deadly", "unknown", "contradiction"), "proofs"),
    **dict.fromkeys(("pit_certainty", "wumpus_certainty"), "certainties"),
    **dict.fromkeys(("expected_utility", "order"), "decision"),
    "choice": "choice",
}
# These fields depend only on the percepts, so another agent can compute one that is missing.
FALLBACK_AGENTS = {"beliefs": "one-step", "proofs": "logic", "certainties": "certainty"}


class GamePosition(NamedTuple):
    """A game at the end of a step."""

    record: Record
    proposal: Step | None  # what the agent would do next
    step_number: int  # the argument of `play --step`


class CaveStep(NamedTuple):
    """Forced moves, then free play, then assertions."""

    number: int | None
    caption: str
    do: tuple[Move, ...]
    play: int | str
    expect: Mapping[str, CaveExpectations]  # by agent, or ALL_AGENTS

    def list_expectations(self, role: str) -> list[CaveExpectations]:
        """Return the assertions for all agents, and those for the agent `role`."""
        return [self.expect[agent] for agent in (ALL_AGENTS, role) if agent in self.expect]

    def apply_moves(self, game: Game) -> int:
        """Play this step in `game`. Return how many forced moves remained when it ended."""
        for index, move in enumerate(self.do):
            if game.is_over:
                return len(self.do) - index
            with add_error_context(f"step {self.number or 1}, move {index + 1}"):
                actions = _expand_move(move, game.state)
            if isinstance(game.agent, LazyPlanner):
                game.agent.prepare_move(move, game.state)
            for action in actions:
                if not game.is_over:
                    game.play_step(action)
            if isinstance(game.agent, LazyPlanner):
                game.agent.is_skipping = False
        final_length = len(game.steps) + self.play if isinstance(self.play, int) else None
        while not game.is_over and len(game.steps) != final_length:
            game.play_step()
        return 0


def _expand_move(move: Move, state: State) -> tuple[Action, ...]:
    if isinstance(move, Action):
        return (move,)
    if move not in (neighbors := get_neighbors(state.room)):
        raise InputError(f"{move} is not adjacent to {state.room}, where the agent is by then")
    return (*TURNS[(neighbors.index(move) - state.heading) % 4], Action.FORWARD)


class LazyPlanner(Agent):
    """Wraps the built-in `planner`, and skips the searches whose results a script would discard.

    A planner chooses again after any new evidence. So during a forced move that ends in new
    evidence, it need not choose at all, and it behaves exactly the same afterwards.
    """

    def __init__(self, planner: UtilityAgent) -> None:
        super().__init__(planner.rules, planner.seed)
        self.planner, self.is_skipping = planner, False
        self._knowledge = Knowledge.at_start(planner.rules)
        self._last_action: Action | None = None

    def prepare_move(self, move: Move, state: State) -> None:
        """Skip the actions of `move` if, from `state`, it fires the arrow or enters a new room."""
        if isinstance(move, Room):
            self.is_skipping = move != state.room and move not in self._knowledge.visited
        else:
            self.is_skipping = move == Action.SHOOT and state.has_arrow

    def act(self, percept: Percept) -> Action:
        self._knowledge = self._knowledge.after(self._last_action, percept)
        if self.is_skipping:
            self._last_action = Action.CLIMB  # a placeholder, which the forced action overrules
            self.planner.state = PlannerState(Plan(None, (Action.CLIMB,), 0, self._knowledge), 0)
        else:
            self._last_action = self.planner.act(percept)
        return self._last_action

    def overruled(self, action: Action) -> None:
        self._last_action = action
        self.planner.overruled(action)

    def thought(self) -> Thought | None:
        return self.planner.thought()

    def compute_partial_thought(self, field: str, knowledge: Knowledge) -> Thought:
        """Return a thought in which `field` is as in `thought()`, given the current `knowledge`.

        The values of the options need a search, which the beliefs and a fresh choice often do not.
        """
        if field == "choice" and self.planner.state.plan.origin == knowledge:
            return Thought(choice=self.planner.choose(knowledge).label)
        if field in ("choice", "decision"):
            return self.thought() or Thought()
        return Thought(self.planner.compute_beliefs(knowledge))


@dataclass(frozen=True)
class CaveScript:
    """The steps of a cave scenario. Each of its agents plays them in a game of its own."""

    rules: Rules
    cave: Cave
    seed: int
    agents: tuple[str, ...]
    steps: tuple[CaveStep, ...]

    def has_expectations(self, role: str = "") -> bool:
        return any(step.list_expectations(role) for step in self.steps)

    def run_steps(self, context: RunContext) -> Iterator[StepResult]:
        entrant = context.entrant
        assert entrant
        with entrant.open_factory() as factory:
            game = Game(self.rules, self.cave, factory, entrant.name, self.seed)
            if isinstance(game.agent, UtilityAgent) and not self.rules.wumpus_move_probability:
                game.agent = LazyPlanner(game.agent)
            checker = GameAssertionChecker(game, use_fallback_agents=entrant.is_built_in)
            for step_number, step in enumerate(self.steps, 1):
                game.record_thoughts = False  # only the thought after the moves is checked
                remaining_count = step.apply_moves(game)
                game.record_thoughts = not isinstance(game.agent, LazyPlanner)
                assertions = checker.evaluate_expectations(step.list_expectations(context.role))
                if remaining_count and not game.error:
                    assertions.insert(0, _report_remaining_moves(game, remaining_count))
                position = None
                if not all(assertion.passed for assertion in assertions):
                    proposal = None if game.is_over else game.propose_step()
                    if proposal and isinstance(game.agent, LazyPlanner):
                        proposal = proposal._replace(thought=game.agent.thought())
                    position = GamePosition(game.to_record(), proposal, step_number)
                yield StepResult(step.number, step.caption, assertions, entrant, position)
                context.progress(step_number, len(self.steps))
                if position and (remaining_count or game.error):
                    break  # every later step would fail for the same reason
        record = game.to_record()
        context.sample_games.append(lambda: record)


def _report_remaining_moves(game: Game, move_count: int) -> AssertionResult:
    remaining = format_count(move_count, "move")
    actual = f"the game over ({game.state.outcome}), with {remaining} still to make"
    return AssertionResult("do", "every move to be made", actual, False)


class GameAssertionChecker:
    """Evaluates assertions about one game as it proceeds.

    Parameters
    ----------
    game
        The game, which the caller advances between calls.
    use_fallback_agents
        Whether `FALLBACK_AGENTS` compute the fields of `Thought` that the agent does not report.
    """

    def __init__(self, game: Game, use_fallback_agents: bool) -> None:
        self.game, self.use_fallback_agents = game, use_fallback_agents
        self.proposal: Step | None = None
        self._forbidden_rooms: set[Room] = set()
        self._entry_indices: dict[Room, int] = {}  # the number of actions before the first visit
        self._knowledge = Knowledge.at_start(game.rules.agent_rules)
        self._absorbed_count = 0  # percepts already in `_knowledge`
        self._fallback_agents: dict[str, Any] = {}

    def evaluate_expectations(
        self, expectations: Sequence[CaveExpectations]
    ) -> list[AssertionResult]:
        """Check `expectations` against the current position, and earlier `never_enters` too."""
        game = self.game
        self._absorb_new_steps()
        keys = {key for table in expectations for key in table.model_fields_set}
        needs_choice = not isinstance(game.agent, LazyPlanner) or keys & CHOICE_KEYS
        self.proposal = game.propose_step() if needs_choice and not game.is_over else None
        if game.error and not game.is_over:
            game.play_step()
            self.proposal = None
        if game.error and not any("crashed" in (table.outcome or ()) for table in expectations):
            cause = game.error.strip().splitlines()[-1]
            failure = AssertionResult("agent", "an action", f"a crash: {cause}", False)
            return [failure._replace(startup_error=cause) if len(game.steps) <= 1 else failure]
        earlier = map(self._check_not_entered, sorted(self._forbidden_rooms))
        assertions = [assertion for assertion in earlier if not assertion.passed]
        for table in expectations:
            self._forbidden_rooms.update(table.never_enters or ())
            assertions += [*self._check_state(table), *self._check_thought(table)]
        self._forbidden_rooms -= self._entry_indices.keys()  # report each violation once
        return assertions

    def _absorb_new_steps(self) -> None:
        steps = self.game.steps
        for index in range(self._absorbed_count, len(steps) + 1):
            state = steps[index].state if index < len(steps) else self.game.state
            self._entry_indices.setdefault(state.room, index)
            if not state.outcome:  # no thought is checked after the game
                action = steps[index - 1].action if index else None
                self._knowledge = self._knowledge.after(action, get_percept(self.game.cave, state))
        self._absorbed_count = len(steps) + 1

    def _check_state(self, table: CaveExpectations) -> Iterator[AssertionResult]:
        cave, state = self.game.cave, self.game.state
        facts = {
            "position": state.room,
            "facing": str(state.heading),
            "has_gold": state.has_gold,
            "has_arrow": state.has_arrow,
            "wumpus_alive": state.wumpus_alive,
            "wumpus_position": get_wumpus_room(cave, state),
        }
        for key, expected in table.list_stated():
            if key in facts:
                yield check_equal(key, expected, facts[key])
            elif key == "percepts":
                actual = get_percept(cave, state)
                yield check_equal(key, format_list(expected.names), format_list(actual.names))
            elif key in ("score", "actions"):
                yield check_number(key, expected, state.score if key == "score" else state.steps)
            elif key == "outcome":
                yield check_one_of(key, expected, state.outcome or UNFINISHED)
            elif key == "never_enters":
                yield from map(self._check_not_entered, expected)
            elif key == "visited":
                for room in expected:
                    actual = "entered" if room in self._entry_indices else "never entered"
                    yield check_equal(format_key_path(key, room), "entered", actual)
            elif key == "action":
                action = self.proposal and self.proposal.action
                yield check_one_of(key, expected, action or "no action")

    def _check_not_entered(self, room: Room) -> AssertionResult:
        index = self._entry_indices.get(room)
        actual = "never entered" if index is None else f"entered by action {index}"
        return check_equal(format_key_path("never_enters", room), "never entered", actual)

    def _check_thought(self, table: CaveExpectations) -> Iterator[AssertionResult]:
        keys_by_field: dict[str, list[str]] = {}
        for key, _ in table.list_stated():
            if key in THOUGHT_FIELDS:
                keys_by_field.setdefault(THOUGHT_FIELDS[key], []).append(key)
        for field, keys in keys_by_field.items():
            if (value := self._get_thought_field(field)) is None:
                cause = f"that {self.game.name} reports none"
                actual = "none, since the game is over" if self.game.is_over else cause
                yield AssertionResult(format_list(keys), f"the agent's {field}", actual, False)
            elif field == "decision":
                yield from table.check_values(value, value.value)
            else:
                for key in keys:
                    yield from _check_thought_field(key, getattr(table, key), value)

    def _get_thought_field(self, field: str) -> Any:
        agent = self.game.agent
        if self.game.is_over:
            return None
        if isinstance(agent, LazyPlanner):
            thought = agent.compute_partial_thought(field, self._knowledge)
        else:
            thought = (self.proposal and self.proposal.thought) or Thought()
        if field == "choice" and not thought.choice:
            return thought.decision and thought.decision.choice.label
        has_fallback = self.use_fallback_agents and field in FALLBACK_AGENTS
        if getattr(thought, field) is None and has_fallback:
            if field not in self._fallback_agents:
                factory = built_in(FALLBACK_AGENTS[field])
                self._fallback_agents[field] = factory(self.game.rules.agent_rules, 0)
            if field == "proofs":  # a whole thought would also minimize the proof of its choice
                return self._fallback_agents[field].find_proofs(self._knowledge)
            thought = self._fallback_agents[field].compute_thought(self._knowledge)
        return getattr(thought, field)


def _check_thought_field(key: str, expected: Any, value: Any) -> Iterable[AssertionResult]:
    if key == "choice":
        return [check_one_of(key, expected, value)]
    if key == "contradiction":
        return [check_equal(key, expected, value.contradiction)]
    if isinstance(value, Proofs):
        return [
            check_equal(format_key_path(key, room), key, _get_proof_status(value, room))
            for room in expected
        ]
    if key == "predicted_wumpus" and value.predicted_wumpus is None:
        return [AssertionResult(key, "a prediction", "none", False)]
    return [
        check_number(format_key_path(key, room), number, _get_room_value(key, value, room))
        for room, number in expected.items()
    ]


def _get_room_value(key: str, value: Any, room: Room) -> float:
    if key == "risk":
        return value.risk(room)
    if key.endswith("_certainty"):
        return getattr(value, key.removesuffix("_certainty")).get(room, 0)
    return getattr(value, key)[room]


def _get_proof_status(proofs: Proofs, room: Room) -> str:
    if proofs.safe & bit(room):
        return "safe"
    return "deadly" if proofs.deadly & bit(room) else "unknown"


def parse_cave_script(
    top_table: dict[str, Any], step_tables: Sequence[dict[str, Any]], directory: Path
) -> CaveScript:
    """Validate a cave scenario.

    Parameters
    ----------
    top_table
        The top-level keys, without the header keys.
    step_tables
        The `[[steps]]` tables.
    directory
        Where relative paths start.
    """
    schema = validate_schema(CaveScenarioSchema, top_table)
    rules, cave = _resolve_rules_and_cave(schema, directory)
    steps: list[CaveStep] = []
    for number, table in enumerate(step_tables, 1):
        with add_error_context(f"step {number}"):
            step_schema = validate_schema(CaveStepSchema, table)
            steps.append(_parse_step(number, step_schema, schema.agent, rules, cave))
    move_keys = schema.model_fields_set & MOVE_KEYS
    if steps and move_keys:
        keys = format_list(sorted(move_keys))
        raise InputError(f"with [[steps]], {keys} must be inside one of them")
    if schema.expect or not steps:
        step = _parse_step(None, schema, schema.agent, rules, cave)
        # A top-level assertion about the whole game implies playing it to the end.
        is_final = any(table.model_fields_set & WHOLE_GAME_KEYS for table in step.expect.values())
        steps.append(step._replace(play=TO_THE_END) if is_final and not move_keys else step)
    agents = tuple(dict.fromkeys(schema.agent))
    return CaveScript(rules, cave, schema.seed or 0, agents, tuple(steps))


def _resolve_rules_and_cave(schema: CaveScenarioSchema, directory: Path) -> tuple[Rules, Cave]:
    rules = parse_scenario_rules(schema.rules, directory)
    if schema.cave is None:
        if schema.seed is None:
            raise InputError("give a cave, or a seed for a random one, or a number of games")
        cave = generate_cave(rules or TEXTBOOK, schema.seed)
    else:
        if "\n" in (source := schema.cave.strip()):
            cave_file = parse_cave(schema.cave)
        else:
            cave_file = read_cave(resolve_source(directory, source))
        cave, rules = cave_file.cave, rules or cave_file.rules
        has_size = isinstance(schema.rules, dict) and "size" in map(str.casefold, schema.rules)
        if has_size and rules and rules.size != cave.size:
            raise InputError(f"the cave is {cave.size}, but the rules say {rules.size}")
    rules = fit_rules_to_cave(rules or TEXTBOOK, cave)
    for key in READING_KEYS:
        if getattr(schema, key) and not rules.sensor_error:
            raise InputError(f'{key}: no reading is wrong under these rules; try rules = "noisy"')
    if schema.path_seed is not None and not rules.wumpus_move_probability:
        raise InputError('path_seed: the wumpus is static under these rules; try rules = "moving"')
    randomness = schema.model_dump(include={*READING_KEYS, "path_seed"}, exclude_none=True)
    return rules, decode_randomness(cave, randomness)


def _parse_step(
    number: int | None, schema: CaveStepSchema, agents: Sequence[str], rules: Rules, cave: Cave
) -> CaveStep:
    tables: dict[str, Any] = {}
    for key, value in schema.expect.items():
        if agent := next((name for name in agents if name.casefold() == key.casefold()), None):
            tables[agent] = value
        elif is_built_in(key):
            raise InputError(f"expect.{key}: the agents of this scenario are {format_list(agents)}")
        else:
            tables.setdefault(ALL_AGENTS, {})[key] = value
    expect: dict[str, CaveExpectations] = {}
    for agent, table in tables.items():
        with add_error_context(f"expect.{agent}" if agent else "expect"):
            expect[agent] = validate_schema(CaveExpectations, table)
            _check_rooms(expect[agent].list_rooms(), cave, rules.agent_rules.size is None)
            if expect[agent].predicted_wumpus and not rules.wumpus_move_probability:
                raise InputError('predicted_wumpus needs a moving wumpus; try rules = "moving"')
    _check_rooms([("do", move) for move in schema.do if isinstance(move, Room)], cave)
    return CaveStep(number, schema.caption, schema.do, schema.play, expect)


def _check_rooms(rooms: list[tuple[str, Room]], cave: Cave, is_size_hidden: bool = False) -> None:
    """Refuse a room outside `cave`: it is empty and never entered, so a typo would pass."""
    for key, room in rooms:
        has_belief = is_size_hidden and key in BELIEF_KEYS and min(room) >= 1
        if not (cave.size.contains_room(room) or has_belief):
            raise InputError(f"{key}: {room} is outside the {cave.size} cave")
