"""The model of the cave as a Bayesian network, and the distribution of the next percept.

    pit_x_y → breeze_x_y in each adjacent room       pit_x_y → count_1 → … → within_limit
    wumpus  → stench_x_y, survived, scream           gold    → glitter_x_y

Where the size is hidden, `size` is a parent of `wumpus`, `gold` and `pit_region`, and
`pit_region` is a parent of every pit. A moving wumpus has one variable for each step:
wumpus_0 → wumpus_1 → … → wumpus → next_wumpus.

`build_cave_network` is the definition. `trackers.py` computes the same posteriors incrementally.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from math import exp, log1p
from typing import Any, Literal, NamedTuple

lazy import numpy as np

from ...errors import ImpossibleEvidence, InputError
from ...inference.noisy_or import compute_log_free_weights
from ...utils.text import format_count
from .environment import FORWARD, PERCEPTS, SHOOT, Percept, list_hazard_neighbors
from .grid import (
    START,
    START_MASK,
    Room,
    RoomMask,
    Size,
    bit,
    compute_bounding_size,
    format_room,
    get_cave_mask,
    get_neighbor_mask,
    rooms_in,
)
from .knowledge import Knowledge, get_stench_sources
from .rules import Rules, list_cave_shapes
from .trackers import (
    PitTracker,
    WumpusTracker,
    find_pit_components,
    get_belief_box,
    get_count_limit,
    get_informative_mask,
    get_likelihood,
    get_max_side,
    get_pit_free_mask,
)
lazy from ...inference.network import Network

YES_NO = ("yes", "no")
MAX_NETWORK_ENTRIES = 20_000_000  # in all the CPTs of one cave's network
ROUNDING_TOLERANCE = 1e-13  # a smaller difference between two equal sums is not a probability


def format_state(room: Room) -> str:
    """Return the state that stands for `room` in the variables `wumpus` and `gold`."""
    return f"{room[0]}_{room[1]}"


def format_variable(kind: str, room: Room) -> str:
    """Return the name of the variable of `kind`, such as `pit`, for `room`."""
    return f"{kind}_{format_state(room)}"


def list_stench_causes(room: Room, size: Size) -> tuple[Room, ...]:
    """Return the rooms where the wumpus causes a stench in `room`, in a cave of `size`."""
    return list_hazard_neighbors(room, size) + ((room,) if room != START else ())


def build_cave_network(knowledge: Knowledge) -> tuple[Network, dict[str, str]]:
    """Return the network of the whole cave, and the evidence that `knowledge` gives about it.

    Sensors that were never read are left out, because they cannot change any posterior.

    >>> knowledge = Knowledge.at_start(Rules()).after(None, Percept(breeze=True))
    >>> network, evidence = build_cave_network(knowledge)
    >>> round(network.posterior("pit_2_1", given=evidence)["yes"], 3)
    0.556
    """
    builder = _NetworkBuilder(knowledge, "cave")
    visited = list(knowledge.visited)
    builder.check_size(len(visited))
    if knowledge.rules.size is None:
        builder.add_size()
    builder.add_pits()
    builder.add_breezes(visited)
    builder.add_pit_limit()
    if knowledge.rules.wumpus_move_probability:
        builder.add_moving_wumpus()
    else:
        builder.add_location("wumpus")
        builder.add_stenches(visited)
        builder.add_survival_and_shot()
    builder.add_location("gold")
    for room in visited[1:]:
        builder.add_sensor(
            format_variable("glitter", room), "gold", bit(room), room == knowledge.gold
        )
    return builder.network, builder.evidence


def pit_network(rules: Rules) -> Network:
    """Return the part of the network over `pit_x_y` and `breeze_x_y`, for every room of `rules`.

    A pit limit or count adds a running count, and `within_limit`, which must be given as yes.
    """
    builder = _NetworkBuilder.from_rules(rules, "pits")
    builder.add_pits()
    builder.add_breezes(builder.box.list_rooms())
    builder.add_pit_limit()
    return builder.network


def build_wumpus_network(rules: Rules) -> Network:
    """Return the part of the network over `wumpus` and `stench_x_y`, for every room of `rules`."""
    builder = _NetworkBuilder.from_rules(rules, "wumpus")
    builder.add_location("wumpus")
    builder.add_stenches(builder.box.list_rooms())
    return builder.network


class _NetworkBuilder:
    """Adds each part of the model to `network`, and what `knowledge` says of it to `evidence`."""

    def __init__(self, knowledge: Knowledge, name: str) -> None:
        self.knowledge, self.rules = knowledge, knowledge.rules
        self.network = Network(name=name)
        self.evidence: dict[str, str] = {}
        self.box = box = get_belief_box(knowledge)
        self.rooms = box.list_non_start_rooms()
        # The prior over the shapes is conditioned on the walls and the rooms found so far.
        far_corner = Room(*compute_bounding_size(knowledge.visited_mask | START_MASK))
        self.shapes = [
            shape
            for shape in list_cave_shapes(self.rules, get_max_side(knowledge))
            if shape.size.contains_room(far_corner) and box.contains_room(Room(*shape.size))
        ]
        self.sizes = list(dict.fromkeys(shape.size for shape in self.shapes))
        self.regions = list(dict.fromkeys(shape.pit_region for shape in self.shapes))
        self.size_parents = [] if self.rules.size else ["size"]

    @staticmethod
    def from_rules(rules: Rules, name: str) -> _NetworkBuilder:
        if rules.size is None:
            raise InputError(f"this network needs a known size, which {rules.course} hides")
        return _NetworkBuilder(Knowledge.at_start(rules), name)

    def check_size(self, visited_count: int) -> None:
        room_count, limit = len(self.rooms), get_count_limit(self.rules) or 0
        # Entries for each room: in the sensors, the running count, the priors and the transitions.
        transition_count = len(self.knowledge.history) * len(self.sizes) * room_count
        entry_count = room_count * (
            4 * visited_count
            + 2 * (min(limit, room_count) + 2) ** 2
            + 4 * len(self.shapes)
            + transition_count
        )
        if entry_count > MAX_NETWORK_ENTRIES:
            raise InputError(
                f"the network of this position needs {entry_count:,} CPT entries, "
                f"over the limit of {MAX_NETWORK_ENTRIES:,}; use a smaller cave"
            )

    def add_binary(
        self, name: str, p_yes: Iterable[float], parents: Sequence[str], state: Any = None
    ) -> None:
        """Add a yes/no variable with one `p_yes` for each row, observed unless `state` is None."""
        self.network.add(name, YES_NO, [[float(p), 1.0 - p] for p in p_yes], parents)
        if state is not None:
            self.evidence[name] = YES_NO[not state]

    def add_size(self) -> None:
        weights = np.zeros((len(self.sizes), len(self.regions)))
        for weight, size, region in self.shapes:
            weights[self.sizes.index(size), self.regions.index(region)] = weight
        totals = weights.sum(axis=1)
        self.network.add("size", map(str, self.sizes), totals / totals.sum())
        self.network.add("pit_region", map(str, self.regions), weights / totals[:, None], ["size"])

    def add_pits(self) -> None:
        parents = [] if self.rules.size else ["pit_region"]
        for room in self.rooms:
            p_pit = (self.rules.pit_prior * region.contains_room(room) for region in self.regions)
            state = False if room in self.knowledge.visited else None
            self.add_binary(format_variable("pit", room), p_pit, parents, state)

    def add_breezes(self, rooms: Iterable[Room]) -> None:
        for room in rooms:
            parents = [format_variable("pit", pit) for pit in list_hazard_neighbors(room, self.box)]
            rows = product((True, False), repeat=len(parents))
            p_breeze = (get_likelihood(True, any(row), self.rules) for row in rows)
            state = room in self.knowledge.breeze_rooms
            self.add_binary(format_variable("breeze", room), p_breeze, parents, state)

    def add_pit_limit(self) -> None:
        """Count the pits one by one, so that no CPT has more than two parents."""
        if (limit := get_count_limit(self.rules)) is None:
            return
        limit, is_exact = min(limit, len(self.rooms)), self.rules.pit_count is not None
        counts = range(limit + 2)  # the last stands for any larger count
        states, identity = [*map(str, counts[:-1]), "more"], np.eye(len(counts))
        table = identity[[min(count + pit, limit + 1) for count in counts for pit in (1, 0)]]
        self.network.add("count_0", states, identity[0])
        for index, room in enumerate(self._sort_pits()):
            parents = [f"count_{index}", format_variable("pit", room)]
            self.network.add(f"count_{index + 1}", states, table, parents)
        is_allowed = (self.rules.min_pits <= count <= limit for count in counts)
        self.add_binary("within_limit", is_allowed, [f"count_{len(self.rooms)}"], True)
        if self.rules.size is None:
            # The limit applies within each shape, so it must not favor the small ones. This
            # likelihood, proportional to 1 / P(within_limit | pit_region), cancels that effect.
            odds = self.rules.pit_odds
            log_probabilities = np.array([
                compute_log_free_weights(region.area - 1, odds, limit, is_exact)[-1]
                - (region.area - 1) * log1p(odds)
                for region in self.regions
            ])  # fmt: skip
            log_probabilities[np.isinf(log_probabilities)] = 0
            likelihood = np.exp(log_probabilities.min() - log_probabilities)
            self.add_binary("limit_normalizer", likelihood, ["pit_region"], True)

    def _sort_pits(self) -> list[Room]:
        """Count along the frontier first, nearest room next, which keeps the treewidth low."""
        frontier = set(self.knowledge.frontier).intersection(self.rooms)
        others, path = [room for room in self.rooms if room not in frontier], list[Room]()
        x, y = 1, self.box.height
        while frontier:
            distances = ((abs(room.x - x) + abs(room.y - y), room) for room in frontier)
            x, y = nearest = min(distances)[1]
            path.append(nearest)
            frontier.remove(nearest)
        return path + others

    def add_location(self, name: str) -> None:
        """Add a variable whose state is a room, with a uniform prior."""
        rows = [
            [size.contains_room(room) / (size.area - 1) for room in self.rooms]
            for size in self.sizes
        ]
        self.network.add(name, map(format_state, self.rooms), rows, self.size_parents)

    def add_sensor(
        self, name: str, parent: str, rooms: RoomMask, state: Any, error: float = 0.0
    ) -> None:
        """Add a sensor that reads yes if the room `parent` is in `rooms`, but for its `error`."""
        inside = set(rooms_in(rooms & get_cave_mask(self.box)))
        p_yes = (1 - error if room in inside else error for room in self.rooms)
        self.add_binary(name, p_yes, [parent], state)

    def add_stenches(self, rooms: Iterable[Room]) -> None:
        for room in rooms:
            name, state = format_variable("stench", room), room in self.knowledge.stench_rooms
            self.add_sensor(
                name, "wumpus", get_stench_sources(room), state, self.rules.sensor_error
            )

    def add_survival_and_shot(self) -> None:
        self.add_sensor("survived", "wumpus", ~self.knowledge.survived_mask, True)
        if (path := self.knowledge.arrow_path) is not None:
            self.add_sensor("scream", "wumpus", path, not self.knowledge.wumpus_alive)

    def add_moving_wumpus(self) -> None:
        history = self.knowledge.history
        last_move = sum(observation.wumpus_alive for observation in history[1:])
        names = [*(f"wumpus_{index}" for index in range(last_move)), "wumpus"]
        states, transition = list(map(format_state, self.rooms)), self._build_transition()
        self.add_location(current := names[0])
        for index, (room, stench, arrow_path, is_alive) in enumerate(history):
            if arrow_path is not None:
                self.add_sensor("scream", current, arrow_path, not is_alive)
            if index and is_alive:
                self.add_sensor(f"survived_action_{index}", current, ~bit(room), True)
                self.network.add(names[index], states, transition, [*self.size_parents, current])
                current = names[index]
                self.add_sensor(f"survived_move_{index}", current, ~bit(room), True)
            sources, error = get_stench_sources(room), self.rules.sensor_error
            self.add_sensor(f"stench_{index}", current, sources, stench, error)
        if self.knowledge.wumpus_alive:
            self.network.add("next_wumpus", states, transition, [*self.size_parents, current])

    def _build_transition(self) -> Any:
        """Return P(next room | size, room), with a row for each size and room."""
        room_indices = {room: index for index, room in enumerate(self.rooms)}
        table = np.tile(np.eye(len(self.rooms)), (len(self.sizes), 1, 1))
        p_move = self.rules.wumpus_move_probability
        for size_index, size in enumerate(self.sizes):
            for room in size.list_non_start_rooms():
                row, targets = (
                    table[size_index, room_indices[room]],
                    list_hazard_neighbors(room, size),
                )
                row[room_indices[room]] = 1 - p_move
                row[[room_indices[target] for target in targets]] = p_move / len(targets)
        return table.reshape(-1, len(self.rooms))


class SubnetworkNode(NamedTuple):
    """One variable of a `RelevantSubnetwork`."""

    name: str
    label: str
    room: Room | None = None
    parents: tuple[str, ...] = ()
    state: str | None = None  # the observed state


class RelevantSubnetwork(NamedTuple):
    """The variables that one room's probability depends on, and the evidence below them.

    Rooms known to have no pit are absorbed into their children's CPTs. `other_pits` is the number
    of pits in the rooms that are not listed, and stands for the chain of counts.
    """

    causes: tuple[SubnetworkNode, ...]
    observations: tuple[SubnetworkNode, ...]


def find_relevant_subnetwork(
    knowledge: Knowledge, room: Room, hazard: Literal["pit", "wumpus"] = "pit"
) -> RelevantSubnetwork:
    """Return the part of the network that gives P(`hazard` in `room` | `knowledge`)."""
    find_nodes = _find_pit_nodes if hazard == "pit" else _find_wumpus_nodes
    size_parents = () if knowledge.rules.size else ("size",)
    causes, observations = find_nodes(knowledge, room, size_parents)
    if any(node.parents == ("size",) for node in causes):
        causes.insert(0, SubnetworkNode("size", "size, given all other evidence"))
    return RelevantSubnetwork(tuple(causes), tuple(observations))


type _NodeLists = tuple[list[SubnetworkNode], list[SubnetworkNode]]


def _make_room_node(
    kind: str, room: Room, parents: tuple[str, ...], state: bool | None
) -> SubnetworkNode:
    name, label = format_variable(kind, room), f"{kind} {format_room(room)}"
    return SubnetworkNode(name, label, room, parents, None if state is None else YES_NO[not state])


def _find_pit_nodes(knowledge: Knowledge, room: Room, size_parents: tuple[str, ...]) -> _NodeLists:
    rules, box, room_mask = knowledge.rules, get_belief_box(knowledge), bit(room)
    if room_mask & (knowledge.visited_mask | START_MASK):
        return [_make_room_node("pit", room, (), False)], []
    pit_free, limit = get_pit_free_mask(knowledge), get_count_limit(rules)
    if room_mask & pit_free:  # one calm neighbor decides it
        readings = get_neighbor_mask(room_mask) & knowledge.visited_mask & ~knowledge.breeze_mask
        pits, limit, size_parents = room_mask, None, ()
    else:
        is_coupled = limit is not None or size_parents
        components = find_pit_components(knowledge, box)
        pits = room_mask | sum(mask for mask in components if is_coupled or mask & room_mask)
        readings = get_neighbor_mask(pits) & get_informative_mask(knowledge)
    causes = [_make_room_node("pit", pit, size_parents, None) for pit in rooms_in(pits)]
    observations: list[SubnetworkNode] = []
    for reading in rooms_in(readings):
        parent_rooms = rooms_in(get_neighbor_mask(bit(reading)) & pits)
        parents = tuple(format_variable("pit", pit) for pit in parent_rooms)
        has_breeze = reading in knowledge.breeze_rooms
        observations.append(_make_room_node("breeze", reading, parents, has_breeze))
    if limit is not None:
        if other_count := (get_cave_mask(box) & ~pit_free & ~pits).bit_count():
            rooms = "the other rooms" if size_parents else format_count(other_count, "other room")
            causes.append(SubnetworkNode("other_pits", f"pits in {rooms}", None, size_parents))
        label = (
            f"{'at most' if rules.pit_count is None else 'exactly'} {format_count(limit, 'pit')}"
        )
        parents = tuple(node.name for node in causes)
        observations.append(SubnetworkNode("within_limit", label, None, parents, "yes"))
    return causes, observations


def _find_wumpus_nodes(
    knowledge: Knowledge, room: Room, size_parents: tuple[str, ...]
) -> _NodeLists:
    """Every reading bears on the one wumpus, so the result is the same for every room."""

    def make_node(name: str, parent: str, state: bool) -> SubnetworkNode:
        return SubnetworkNode(name, name.replace("_", " "), None, (parent,), YES_NO[not state])

    if len(knowledge.history) > 1:  # the last two time slices
        here, stench, arrow_path, is_alive = knowledge.history[-1]
        causes = [
            SubnetworkNode("previous_wumpus", "wumpus, a step ago", None, size_parents),
            SubnetworkNode("wumpus", "wumpus", None, ("previous_wumpus", *size_parents)),
        ]
        observations = [_make_room_node("stench", here, ("wumpus",), stench)]
        if is_alive:
            observations.insert(0, make_node("survived_action", "previous_wumpus", True))
            observations.append(make_node("survived_move", "wumpus", True))
        if arrow_path is not None:
            observations.insert(0, make_node("scream", "previous_wumpus", not is_alive))
        return causes, observations
    observations = [
        _make_room_node("stench", visited, ("wumpus",), visited in knowledge.stench_rooms)
        for visited in knowledge.visited
    ]
    if knowledge.survived_mask & ~START_MASK:
        observations.append(make_node("survived", "wumpus", True))
    if not knowledge.has_arrow:
        observations.append(make_node("scream", "wumpus", not knowledge.wumpus_alive))
    return [SubnetworkNode("wumpus", "wumpus", None, size_parents)], observations


NO_WARNING, BOTH_WARNINGS = Percept(), Percept(stench=True, breeze=True)


class ArrivalDistribution(NamedTuple):
    """What can happen on entering an unvisited room."""

    pit: float  # P(falling into a pit)
    wumpus: float  # P(meeting the wumpus, and no pit)
    percepts: list[tuple[float, Percept]]  # P(surviving with each percept)


class PerceptModel:
    """P(next percept | knowledge) = P(knowledge and the percept) / P(knowledge).

    One instance serves one set of rules, with a wumpus that does not move. It takes the cave's
    size to be `knowledge.bounds`.
    """

    def __init__(self) -> None:
        self._pit_likelihoods: dict[tuple[object, ...], float] = {}
        self._wumpus_likelihoods: dict[object, float] = {}

    def predict_arrival(self, knowledge: Knowledge) -> ArrivalDistribution:
        """Predict for the room ahead of the agent, or before any percept, for 1,1."""
        inside = knowledge.apply_action(FORWARD if knowledge.visited_mask else None, NO_WARNING)
        pit_total, wumpus_total = self._get_likelihoods(knowledge)
        # Pits and the wumpus are independent, so two percepts give the factors of all four.
        calm, no_stench = self._get_likelihoods(inside.apply_percept(NO_WARNING))
        breeze, stench = self._get_likelihoods(inside.apply_percept(BOTH_WARNINGS))
        unvisited_count = knowledge.bounds.area - knowledge.visited_mask.bit_count()
        p_gold = 0 if knowledge.gold or inside.room == START else 1 / unvisited_count
        percepts = [
            (probability, PERCEPTS[has_stench, has_breeze, has_glitter, False, False])
            for has_breeze, p_breeze in ((False, calm / pit_total), (True, breeze / pit_total))
            if p_breeze
            for has_stench, likelihood in ((False, no_stench), (True, stench))
            if likelihood
            for has_glitter, p_glitter in ((False, 1 - p_gold), (True, p_gold))
            if (probability := p_breeze * likelihood / wumpus_total * p_glitter)
        ]
        p_no_pit = (calm + breeze) / pit_total
        p_pit, p_wumpus = 1 - p_no_pit, p_no_pit * (1 - (no_stench + stench) / wumpus_total)
        return ArrivalDistribution(
            p_pit if p_pit > ROUNDING_TOLERANCE else 0.0,
            p_wumpus if p_wumpus > ROUNDING_TOLERANCE else 0.0,
            percepts,
        )

    def predict_scream(self, knowledge: Knowledge) -> float:
        """Return P(scream) for a shot from the agent's room and heading in `knowledge`."""
        miss, hit = (
            self._get_likelihoods(knowledge.apply_action(SHOOT, Percept(scream=scream)))[1]
            for scream in (False, True)
        )
        return hit / (hit + miss)

    def _get_likelihoods(self, knowledge: Knowledge) -> tuple[float, float]:
        """Return P(the evidence about pits) and P(the evidence about the wumpus), memoized."""
        pit_key = knowledge.visited_mask, knowledge.breeze_mask
        if (pit := self._pit_likelihoods.get(pit_key)) is None:
            pit = self._pit_likelihoods[pit_key] = self._compute_pit_likelihood(knowledge)
        if knowledge.rules.sensor_error:
            wumpus_key = (
                knowledge.visited_mask,
                knowledge.stench_mask,
                knowledge.survived_mask,
                knowledge.arrow_path,
                knowledge.wumpus_alive,
            )
        else:  # the consistent rooms are equally likely
            wumpus_key = knowledge.wumpus_candidates.bit_count()
        if (wumpus := self._wumpus_likelihoods.get(wumpus_key)) is None:
            wumpus = self._wumpus_likelihoods[wumpus_key] = _compute_wumpus_likelihood(knowledge)
        return pit, wumpus

    def _compute_pit_likelihood(self, knowledge: Knowledge) -> float:
        key: tuple[object, ...] = (knowledge.visited_mask, knowledge.breeze_mask)
        if not knowledge.rules.sensor_error:  # many sets of readings give the same clauses
            undecided = knowledge.cave_mask & ~knowledge.pit_free_mask
            breezes = rooms_in(knowledge.breeze_mask)
            clauses = frozenset([get_neighbor_mask(bit(room)) & undecided for room in breezes])
            key = clauses, undecided.bit_count()
            if 0 in clauses:
                return 0.0
        if key not in self._pit_likelihoods:
            try:
                tracker = PitTracker(knowledge.rules, knowledge.bounds)
                self._pit_likelihoods[key] = exp(tracker.compute_posterior(knowledge).log_evidence)
            except ImpossibleEvidence:
                self._pit_likelihoods[key] = 0.0
        return self._pit_likelihoods[key]


def _compute_wumpus_likelihood(knowledge: Knowledge) -> float:
    try:
        return WumpusTracker(knowledge.bounds).compute_posterior(knowledge)[1]
    except ImpossibleEvidence:
        return 0.0
