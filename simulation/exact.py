"""Exact policy evaluation: a deterministic agent's expected score over its whole percept tree.

The tree branches wherever a percept is uncertain, with probabilities from the cave's network. A
built-in agent is restored to each branch point from a snapshot, and equal subtrees are evaluated
once. Any other agent is restored by replaying its percepts to a new instance.
"""

from collections.abc import Hashable, Iterator
from contextlib import closing
from functools import cache
from itertools import count
from random import Random
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from ..agents import Agent, AgentFactory
from ..agents.planning import PlannerState, PlanningAgent
from ..errors import InputError
from ..utils.progress import ProgressCallback, ignore_progress
from ..worlds.wumpus import (
    DEATHS,
    Action,
    Cave,
    GameOutcome,
    Knowledge,
    Percept,
    Room,
    Rules,
    Size,
    State,
    apply_action,
    bit,
    rooms_in,
)
from ..worlds.wumpus.environment import FORWARD, PERCEPTS, SHOOT, apply_crash
from ..worlds.wumpus.grid import START_MASK, get_arrow_path, get_next_room
from ..worlds.wumpus.networks import NO_WARNING, PerceptModel
from .game import AgentCrash

MAX_BRANCH_COUNT = 1_000_000
MAX_ESTIMATED_BRANCH_COUNT = 300_000  # lower, since the estimate usually falls short
ESTIMATE_CORRECTION = 1.3  # by about this factor
MERGED_BRANCH_FACTOR = 30  # about how many branches merge into one, for a built-in agent
PROBE_COUNT = 40
# Probing for this long is followed by a refusal, if the whole tree would take over the maximum.
PROBE_TIMEOUT_SECONDS, MAX_ESTIMATED_SECONDS = 2.0, 3600
OUTCOME_INDICES = {outcome: index for index, outcome in enumerate(GameOutcome)}
NOT_DETERMINISTIC = "the agent is not deterministic: it answered the same percepts in two ways"


class ExactScore(NamedTuple):
    """An agent's expected score, and the probability of each outcome."""

    mean: float
    gold_rate: float
    death_rate: float
    outcomes: dict[GameOutcome, float]


def evaluate_exactly(
    rules: Rules, make_agent: AgentFactory, progress: ProgressCallback | None = None
) -> ExactScore:
    """Return the expected score of a deterministic agent over every cave of `rules`.

    Parameters
    ----------
    rules
        Rules with a size, and a wumpus that does not move.
    make_agent
        An agent's class or factory.
    progress
        Called with the estimated fraction of the tree that is done, and 1. A built-in agent's
        subtrees merge, so its tree has no such estimate.
    """
    if rules.wumpus_move_probability:
        raise InputError(
            "exact scores need a static wumpus, since a moving one branches the percept tree at "
            "every step; use --games N instead of --exact"
        )
    has_pit_region = rules.course_rules.square_region_probability
    if rules.size is None or (has_pit_region and rules.size.width != rules.size.height):
        raise InputError(f"exact scores under {rules.course} need a square cave; add --size 4x4")
    with closing(_make_restorable(rules.agent_rules, make_agent)) as agent:
        tree = _PerceptTree(rules, agent, progress or ignore_progress)
        tree.check_size()
        subtree = tree.average_branches(State(), tree.roots)
    outcomes = dict(zip(GameOutcome, subtree.outcomes, strict=True))
    death_rate = sum(outcomes[outcome] for outcome in DEATHS)
    return ExactScore(subtree.points, outcomes[GameOutcome.GOLD], death_rate, outcomes)


class _Node(NamedTuple):
    """The game just before the agent receives `percept`, or its end."""

    state: State
    knowledge: Knowledge  # with the percept, and the true size
    percept: Percept


class _Subtree(NamedTuple):
    points: float  # still to come
    outcomes: list[float]  # their probabilities, in the order of `GameOutcome`
    max_step_count: int


type _Branches = list[tuple[float, _Node]]


class RestorableAgent(Protocol):
    """An agent that can be taken down several branches from one point."""

    def choose_action(self, node: _Node) -> tuple[_Node, Action | None]:
        """Return the next action and its node, which may follow steps that reveal nothing."""
        ...

    def get_merge_key(self, node: _Node) -> Hashable:
        """Return a key that is equal only for nodes with equal subtrees, or None."""

    def take_snapshot(self) -> Any: ...

    def restore_snapshot(self, snapshot: Any) -> None: ...

    def close(self) -> None: ...


def _make_restorable(rules: Rules, make_agent: AgentFactory) -> RestorableAgent:
    agent = make_agent(rules, 0)
    is_built_in = type(agent).__module__.startswith(PlanningAgent.__module__.rpartition(".")[0])
    if is_built_in and isinstance(agent, PlanningAgent):
        agent.set_plan_cache(None)  # merging already visits each state once
        return SnapshotAgent(agent)
    return ReplayAgent(rules, make_agent, agent)


class SnapshotAgent:
    """A planning agent, whose whole state is one immutable value."""

    def __init__(self, agent: PlanningAgent) -> None:
        self._agent = agent

    def choose_action(self, node: _Node) -> tuple[_Node, Action | None]:
        action, (state, knowledge, percept) = self._agent.act(node.percept), node
        plan, index = self._agent.state
        step_count, score = state.steps + plan.last_index, state.score - plan.last_index
        if (
            index
            or not plan.last_index
            or knowledge.rules.is_timed_out(step_count, score, knowledge.bounds)
        ):
            return node, action
        self._agent.state = PlannerState(plan, plan.last_index)
        room, heading = plan.last_knowledge.room, plan.last_knowledge.heading
        flags = state.has_arrow, state.has_gold, state.wumpus_alive
        state = State(room, heading, *flags, steps=step_count, score=score)
        knowledge = knowledge.move_to_pose(room, heading)
        return _Node(state, knowledge, percept), plan.actions[plan.last_index]

    def get_merge_key(self, node: _Node) -> Hashable:
        if self._agent.rules.size is None:
            return node.knowledge, self._agent.knowledge.bounds
        return self._agent.get_decision_key(node.knowledge)

    def take_snapshot(self) -> PlannerState:
        return self._agent.state

    def restore_snapshot(self, snapshot: PlannerState) -> None:
        self._agent.state = snapshot

    def close(self) -> None:
        pass


class ReplayAgent:
    """Any agent: a new instance, with a new seed, is given the same percepts again."""

    def __init__(self, rules: Rules, make_agent: AgentFactory, first_agent: Agent) -> None:
        self._rules, self._make_agent, self._agent = rules, make_agent, first_agent
        self._seeds = count(1)
        self._history: list[tuple[Percept, Action | None]] = []

    def choose_action(self, node: _Node) -> tuple[_Node, Action | None]:
        return node, self._send_percept(node.percept)

    def get_merge_key(self, node: _Node) -> Hashable:
        return None

    def take_snapshot(self) -> tuple[tuple[Percept, Action | None], ...]:
        return tuple(self._history)

    def restore_snapshot(self, snapshot: Any) -> None:
        if snapshot != tuple(self._history):
            self.replay_history(snapshot)

    def replay_history(self, snapshot: Any) -> None:
        """Start a new instance, and check that it repeats the actions in `snapshot`."""
        self.close()
        self._agent, self._history = self._make_agent(self._rules, next(self._seeds)), []
        try:
            if any(self._send_percept(percept) != action for percept, action in snapshot):
                raise InputError(NOT_DETERMINISTIC)
        except AgentCrash:
            raise InputError(NOT_DETERMINISTIC) from None

    def close(self) -> None:
        if close := getattr(self._agent, "close", None):
            close()

    def _send_percept(self, percept: Percept) -> Action | None:
        self._history.append((percept, None))  # so that a crash leaves a history to replace
        action = self._agent.act(percept)
        self._history[-1] = (percept, action)
        return action


class _PerceptTree:
    """A depth-first evaluation of every percept sequence that `agent` can meet under `rules`."""

    def __init__(self, rules: Rules, agent: RestorableAgent, progress: ProgressCallback) -> None:
        self._rules, self._agent, self._progress = rules, agent, progress
        self._percept_model = PerceptModel()
        self._subtrees: dict[Hashable, _Subtree] = {}
        self._branch_count, self._estimated_count = 0, 0.0
        start = Knowledge.at_start(rules)
        self._size = start.bounds
        self.roots = [
            (probability, _Node(State(), start.apply_percept(percept), percept))
            for probability, percept in self._percept_model.predict_arrival(start).percepts
        ]

    def check_size(self) -> None:
        """Refuse a large tree early: random paths give an estimate of its size (Knuth, 1975)."""
        rng, agent, root = Random(0), self._agent, self._agent.take_snapshot()
        is_replayed, started, total = isinstance(agent, ReplayAgent), perf_counter(), 0
        max_total = PROBE_COUNT * MAX_ESTIMATED_BRANCH_COUNT
        for probe_count in range(1, PROBE_COUNT + 1):
            agent.restore_snapshot(root)
            branches, path_count = self.roots, 1
            while open_nodes := [node for _, node in branches if not node.state.outcome]:
                searching = [node for node in open_nodes if not node.knowledge.gold] or open_nodes
                path_count *= len(searching)
                total += path_count * len(branches) // len(searching)
                if total > max_total * (1 if is_replayed else MERGED_BRANCH_FACTOR):
                    raise self._make_size_error()
                branches = self._expand_node(rng.choice(searching))
            if isinstance(agent, ReplayAgent):
                self._estimated_count = total / probe_count
                if branches[0][1].state.outcome != GameOutcome.CRASHED:
                    agent.replay_history(agent.take_snapshot())
                if (elapsed := perf_counter() - started) > PROBE_TIMEOUT_SECONDS:
                    # A probe plays two games, and each branch of the tree replays half of one.
                    _check_duration(self._estimated_count * elapsed / probe_count / 4)
                    break
        agent.restore_snapshot(root)

    def average_branches(self, state: State, branches: _Branches) -> _Subtree:
        """Return the expectation over `branches`, counted from the earlier `state`."""
        snapshot, outcomes = self._agent.take_snapshot(), [0.0] * len(OUTCOME_INDICES)
        points, max_step_count = 0.0, 0
        for probability, node in branches:
            gain, step_count = node.state.score - state.score, node.state.steps - state.steps
            if node.state.outcome:
                outcomes[OUTCOME_INDICES[node.state.outcome]] += probability
            else:
                subtree = self._evaluate_node(node, snapshot)
                gain, step_count = gain + subtree.points, step_count + subtree.max_step_count
                for index, outcome_probability in enumerate(subtree.outcomes):
                    if outcome_probability:
                        outcomes[index] += probability * outcome_probability
            points += probability * gain
            if step_count > max_step_count:
                max_step_count = step_count
        return _Subtree(points, outcomes, max_step_count)

    def _evaluate_node(self, node: _Node, snapshot: Any) -> _Subtree:
        """Return the subtree at `node`, for the agent as it was at `snapshot`."""
        self._agent.restore_snapshot(snapshot)
        key = self._agent.get_merge_key(node)
        if (subtree := self._subtrees.get(key)) and self._is_within_timeout(node.state, subtree):
            return subtree
        self._branch_count += 1
        if self._branch_count > MAX_BRANCH_COUNT:
            raise self._make_size_error()
        if self._estimated_count:
            total = max(ESTIMATE_CORRECTION * self._estimated_count, 1.1 * self._branch_count)
            self._progress(self._branch_count / total, 1)
        subtree = self.average_branches(node.state, self._expand_node(node))
        if key and self._is_within_timeout(node.state, subtree):
            self._subtrees[key] = subtree
        return subtree

    def _is_within_timeout(self, state: State, subtree: _Subtree) -> bool:
        """Return whether `subtree` ends before the timeout from `state`, so it can be memoized."""
        step_count = state.steps + subtree.max_step_count
        min_score = state.score - subtree.max_step_count - self._rules.arrow_cost
        return not self._rules.is_timed_out(step_count, min_score, self._size)

    def _expand_node(self, node: _Node) -> _Branches:
        """Follow the agent from `node` until a percept is uncertain or the game ends."""
        while True:
            try:
                node, action = self._agent.choose_action(node)
            except AgentCrash:
                return [(1.0, node._replace(state=apply_crash(self._rules, node.state)))]
            branches = list(self._iter_branches(node, action))
            if len(branches) > 1 or branches[0][1].state.outcome:
                return branches
            node = branches[0][1]

    def _iter_branches(self, node: _Node, action: Action | None) -> Iterator[tuple[float, _Node]]:
        """Yield each result of `action`, by the transition function in a cave built to give it."""
        state, knowledge, _ = node
        target = get_next_room(state.room, state.heading)
        hit_room, spare_room = _find_placeholder_rooms(state.room, state.heading, self._size)

        def apply_in_cave(pit: Room | None = None, wumpus: Room = spare_room) -> State:
            cave = _build_cave(self._size, pit, wumpus, knowledge.gold or spare_room)
            return apply_action(self._rules, cave, state, action)

        if action == FORWARD and knowledge.frontier_mask & bit(target):
            p_pit, p_wumpus, percepts = self._percept_model.predict_arrival(knowledge)
            if p_pit:
                yield p_pit, _Node(apply_in_cave(pit=target), knowledge, NO_WARNING)
            if p_wumpus:
                yield p_wumpus, _Node(apply_in_cave(wumpus=target), knowledge, NO_WARNING)
            state_inside, inside = apply_in_cave(), knowledge.apply_action(FORWARD, NO_WARNING)
            for probability, percept in percepts:
                yield probability, _Node(state_inside, inside.apply_percept(percept), percept)
            return
        is_shot = action == SHOOT and knowledge.has_arrow
        p_scream = self._percept_model.predict_scream(knowledge) if is_shot else 0
        for probability, scream in ((1 - p_scream, False), (p_scream, True)):
            if probability:
                result = apply_in_cave(wumpus=hit_room if scream else spare_room)
                mask = bit(result.room)
                stench, breeze = knowledge.stench_mask & mask, knowledge.breeze_mask & mask
                glitter = result.room == knowledge.gold and not result.has_gold
                percept = PERCEPTS[bool(stench), bool(breeze), glitter, result.bump, scream]
                yield probability, _Node(result, knowledge.after(action, percept), percept)

    def _make_size_error(self) -> InputError:
        return InputError(
            f"the percept tree is too large for exact evaluation at size={self._size} (the limit "
            f"is {MAX_BRANCH_COUNT:,} branches, or {MAX_ESTIMATED_BRANCH_COUNT:,} by an early "
            "estimate); reduce --size, or use --games N instead of --exact"
        )


def _check_duration(estimated_seconds: float) -> None:
    if estimated_seconds > MAX_ESTIMATED_SECONDS:
        raise InputError(
            f"exact evaluation of this agent would take about {estimated_seconds / 3600:,.0f} h, "
            "and the limit is 1 h; reduce --size, or use --games N instead of --exact"
        )


@cache
def _find_placeholder_rooms(room: Room, heading: Any, size: Size) -> tuple[Room, Room]:
    """Return a room in the line of fire from this pose, if there is one, and a room out of it."""
    line = get_arrow_path(room, heading, size) & ~START_MASK
    spare_room = next(r for r in size.list_non_start_rooms() if r != room and not line & bit(r))
    return next(rooms_in(line), spare_room), spare_room


@cache
def _build_cave(size: Size, pit: Room | None, wumpus: Room, gold: Room) -> Cave:
    return Cave(size, frozenset([pit] if pit else []), wumpus, gold)
