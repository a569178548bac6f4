"""Belief updating: from knowledge to the posterior probability of each hazard in each room.

`NetworkBeliefUpdater` builds the Bayesian network of `networks.py` and queries it: read it first.
`BeliefTracker` is the fast, incremental updater that the agents use. The two give the same numbers,
unless the tracker uses particles or reports that `Beliefs.exact` is False.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Protocol

from ...errors import InputError
from .grid import Room, RoomMask, RoomSet, Size, get_cave_mask
from .knowledge import Knowledge
from .probability_grid import ProbabilityGrid
from .rules import Rules, list_cave_shapes
from .trackers import (
    FloatArray,
    PitTracker,
    SizePosterior,
    WumpusTracker,
    compute_gold_posterior,
    compute_size_posterior,
    get_belief_box,
    get_max_side,
    get_pit_free_mask,
    list_size_probabilities,
)
lazy from . import motion, networks

MAX_PARTICLE_COUNT = 1_000_000
MAX_TEXT_WIDTH = 100
GRID_COLORS = {"pit": (66, 133, 244), "wumpus": (219, 68, 55), "gold": (244, 180, 0)}


@dataclass(frozen=True, repr=False)
class Beliefs:
    """Posterior probabilities by room. `print(beliefs)` shows them as grids.

    Parameters
    ----------
    pit, wumpus, gold
        Where the pits, the wumpus (alive or dead) and the gold (until it is taken) may be.
    wumpus_alive
        False after a scream.
    exact
        False where the pit probabilities are an approximation.
    sizes
        P(size), if the size is hidden. Each grid's probabilities include that uncertainty.
    predicted_wumpus
        For a moving wumpus: where it may be after its move, before this step's percept.
    wumpus_threat
        For a living, moving wumpus: P(it kills the agent), if the next action ends in each room.
    particle_count
        The number of particles, if the wumpus's grids are the histograms of a particle filter.
    """

    pit: ProbabilityGrid
    wumpus: ProbabilityGrid
    gold: ProbabilityGrid
    wumpus_alive: bool = True
    exact: bool = True
    sizes: Mapping[Size, float] | None = None
    predicted_wumpus: ProbabilityGrid | None = None
    wumpus_threat: ProbabilityGrid | None = None
    particle_count: int | None = None

    def get_existence_probability(self, room: Room) -> float:
        """Return P(the cave has `room`)."""
        if self.sizes is None:
            return float(self.pit.size.contains_room(room))
        if room not in self._existence_cache:
            x, y = room
            outside = [p for (width, height), p in self.sizes.items() if width < x or height < y]
            may_exist = min(room) >= 1 and len(outside) < len(self.sizes)
            self._existence_cache[room] = 1 - sum(outside) if may_exist else 0.0
        return self._existence_cache[room]

    @cached_property
    def _existence_cache(self) -> dict[Room, float]:
        return {}

    def risk(self, room: Room) -> float:
        """Return P(death) for an action that ends in `room`."""
        pit = self.pit[room]
        wumpus = (self.wumpus_threat or self.wumpus)[room] if self.wumpus_alive else 0.0
        if not (pit and wumpus):
            return pit + wumpus
        if 1 in (pit, wumpus):
            return 1.0
        return pit + wumpus - pit * wumpus / (self.get_existence_probability(room) or 1)

    @property
    def safe_mask(self) -> RoomMask:
        """`safe()`, as a plain mask."""
        wumpus_mask = (self.wumpus_threat or self.wumpus).possible if self.wumpus_alive else 0
        return get_cave_mask(self.pit.size) & ~self.pit.possible & ~wumpus_mask

    def safe(self) -> RoomSet:
        """Return the rooms whose risk is 0."""
        return RoomSet(self.safe_mask)

    @property
    def particles(self) -> dict[Room, int] | None:
        """The number of particles in each occupied room, if a particle filter is used."""
        if not (count := self.particle_count):
            return None
        return {room: round(value * count) for room, value in self.wumpus.items() if value}

    def to_json(self) -> dict[str, object]:
        """Return each grid by room, as in `--json`."""
        names = ("pit", "wumpus", "gold", "predicted_wumpus", "wumpus_threat")
        grids = {name: grid.to_json() for name in names if (grid := getattr(self, name))}
        particles = {"particle_count": self.particle_count} if self.particle_count else {}
        return {**grids, "wumpus_alive": self.wumpus_alive, "exact": self.exact, **particles}

    def __repr__(self) -> str:
        size = self.pit.size if self.sizes is None else "hidden size"
        return f"<Beliefs over the pits, the wumpus and the gold: {size}>"

    def __str__(self) -> str:
        blocks = [[f"P({name})", *str(getattr(self, name)).splitlines()] for name in GRID_COLORS]
        width = max(len(line) for block in blocks for line in block) + 2
        if len(blocks) * width > MAX_TEXT_WIDTH:
            return "\n\n".join("\n".join(block) for block in blocks)
        rows = zip_longest(*blocks, fillvalue="")
        return "\n".join("".join(line.ljust(width) for line in row).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        tables = (
            getattr(self, name).format_html(f"P({name})", rgb) for name, rgb in GRID_COLORS.items()
        )
        return f"<div>{''.join(tables)}</div>"


class BeliefUpdater(Protocol):
    """Anything that an agent can ask for its beliefs."""

    def beliefs(self, knowledge: Knowledge) -> Beliefs: ...


class NetworkBeliefUpdater:
    """The reference updater: build the network, enter the evidence, and read the marginals."""

    def beliefs(self, knowledge: Knowledge) -> Beliefs:
        """Return the posterior given `knowledge`."""
        network, evidence = networks.build_cave_network(knowledge)
        marginals = network.marginals(given=evidence)
        box = get_belief_box(knowledge)
        rooms = box.list_non_start_rooms()  # 1,1 never holds anything

        def read_location(variable: str) -> ProbabilityGrid:
            posterior = marginals[variable]
            probabilities = {room: posterior[networks.format_state(room)] for room in rooms}
            return ProbabilityGrid(box, 0.0, probabilities)

        pits = {room: marginals[networks.format_variable("pit", room)]["yes"] for room in rooms}
        wumpus, sizes, threat = read_location("wumpus"), None, None
        if knowledge.rules.size is None:
            states, posterior = network.variables["size"].states, marginals["size"]
            sizes = {Size.parse(state): posterior[state] for state in states if posterior[state]}
        if "next_wumpus" in network.variables:
            # It kills if it is in the room after its move, or was there before it and left.
            next_wumpus, p_move = (
                read_location("next_wumpus"),
                knowledge.rules.wumpus_move_probability,
            )
            threats = {room: next_wumpus[room] + p_move * wumpus[room] for room in rooms}
            threat = ProbabilityGrid(box, 0.0, threats)
        return Beliefs(
            pit=ProbabilityGrid(box, 0.0, pits),
            wumpus=wumpus,
            gold=ProbabilityGrid(box) if knowledge.has_gold else read_location("gold"),
            wumpus_alive=knowledge.wumpus_alive,
            sizes=sizes,
            wumpus_threat=threat,
        )


class BeliefTracker:
    """The incremental updater. Its result depends only on the knowledge and these parameters.

    Parameters
    ----------
    particle_count
        Track a moving wumpus with this many particles, in place of the exact filter.
    seed
        Seeds the particles.

    Examples
    --------
    >>> from wumpuslab.worlds.wumpus import Percept
    >>> knowledge = Knowledge.at_start(Rules()).after(None, Percept(breeze=True))
    >>> round(BeliefTracker().beliefs(knowledge).pit[Room(2, 1)], 3)
    0.556
    """

    def __init__(self, particle_count: int | None = None, seed: int = 0) -> None:
        if particle_count is not None and not 1 <= particle_count <= MAX_PARTICLE_COUNT:
            limits = f"from 1 to {MAX_PARTICLE_COUNT:,}"
            raise InputError(f"particle_count must be {limits}, not {particle_count}")
        self.particle_count, self.seed = particle_count, seed
        self._rules: Rules | None = None
        self._pit_trackers: dict[Size, PitTracker] = {}
        self._wumpus_tracker: WumpusTracker | None = None
        self._wumpus_filters: dict[int, motion.WumpusFilter] = {}  # by the prior's longest side

    def beliefs(self, knowledge: Knowledge) -> Beliefs:
        """Return the posterior given `knowledge`, or raise `ImpossibleEvidence`."""
        self._set_rules(rules := knowledge.rules)
        size_probabilities = sizes = predicted = threat = particle_count = None
        if size := rules.size:
            posterior = self._get_pit_tracker(size).compute_posterior(knowledge)
            background, exceptions, _, exact = posterior
            pit = ProbabilityGrid(size, background, exceptions, get_pit_free_mask(knowledge))
            gold, *static_wumpus = self._compute_locations(knowledge, size)
        else:
            sizes, _, (pit, gold, *static_wumpus), groups = self.compute_size_posterior(knowledge)
            exact = all(group.posterior.exact for group in groups)
            size_probabilities = list_size_probabilities(sizes)
        if static_wumpus:  # a list of one grid, or of none if the wumpus moves
            wumpus = static_wumpus[0]
        else:
            wumpus, predicted, threat = self._compute_moving_wumpus(knowledge, sizes)
            particle_count = self.particle_count
        return Beliefs(
            pit,
            wumpus,
            ProbabilityGrid(pit.size) if knowledge.has_gold else gold,
            knowledge.wumpus_alive,
            exact,
            size_probabilities,
            predicted,
            threat,
            particle_count,
        )

    def compute_size_posterior(self, knowledge: Knowledge) -> SizePosterior:
        """Return the posterior over the size and the contents, where `knowledge` lacks the size."""
        self._set_rules(knowledge.rules)
        box, likelihood = get_belief_box(knowledge), 1.0
        if knowledge.rules.wumpus_move_probability:
            wumpus_filter = self.update_filter(knowledge)
            by_size = wumpus_filter.chain.sum_by_size(wumpus_filter.belief)
            likelihood = by_size[: box.height, : box.width]
        locations, get_tracker = self._compute_locations(knowledge, box), self._get_pit_tracker
        return compute_size_posterior(knowledge, locations, likelihood, get_tracker)

    def _compute_locations(self, knowledge: Knowledge, size: Size) -> list[ProbabilityGrid]:
        """Return the posteriors, given `size`, of the gold and of a wumpus that does not move."""
        gold = compute_gold_posterior(knowledge, size)
        if knowledge.rules.wumpus_move_probability:
            return [gold]
        return [gold, self._compute_static_wumpus(knowledge, size)]

    def compute_wumpus_given_size(self, knowledge: Knowledge, size: Size) -> ProbabilityGrid:
        """Return P(wumpus | `knowledge`, `size`)."""
        if not knowledge.rules.wumpus_move_probability:
            return self._compute_static_wumpus(knowledge, size)
        wumpus_filter = self.update_filter(knowledge)
        return wumpus_filter.chain.condition_on_size(wumpus_filter.belief, size)

    def update_filter(self, knowledge: Knowledge) -> motion.WumpusFilter:
        """Return the filter of a moving wumpus, having absorbed the history in `knowledge`."""
        self._set_rules(rules := knowledge.rules)
        max_side = 0 if rules.size else get_max_side(knowledge)
        if (wumpus_filter := self._wumpus_filters.get(max_side)) is None:
            if self.particle_count and not rules.size:
                raise InputError(f"particles need a known size, which {rules.course} hides")
            sizes = tuple(dict.fromkeys(shape.size for shape in list_cave_shapes(rules, max_side)))
            chain = motion.build_wumpus_chain(sizes, rules.wumpus_move_probability)
            wumpus_filter = self._wumpus_filters[max_side] = (
                motion.WumpusParticleFilter(chain, rules, self.particle_count, self.seed)
                if self.particle_count
                else motion.WumpusFilter(chain, rules)
            )
        wumpus_filter.absorb_history(knowledge.history)
        return wumpus_filter

    def _set_rules(self, rules: Rules) -> None:
        if rules is not self._rules and rules != self._rules:
            self._rules, self._wumpus_tracker = rules, None
            self._pit_trackers, self._wumpus_filters = {}, {}

    def _get_pit_tracker(self, region: Size) -> PitTracker:
        if (tracker := self._pit_trackers.get(region)) is None:
            assert self._rules
            tracker = self._pit_trackers[region] = PitTracker(self._rules, region)
        return tracker

    def _compute_static_wumpus(self, knowledge: Knowledge, size: Size) -> ProbabilityGrid:
        if self._wumpus_tracker is None or self._wumpus_tracker.size != size:
            self._wumpus_tracker = WumpusTracker(size)
        return self._wumpus_tracker.compute_posterior(knowledge)[0]

    def _compute_moving_wumpus(
        self, knowledge: Knowledge, sizes: FloatArray | None
    ) -> tuple[ProbabilityGrid, ProbabilityGrid, ProbabilityGrid | None]:
        """Return the filtered, predicted and threat grids, given P(`sizes`) if it is hidden."""
        wumpus_filter = self.update_filter(knowledge)
        chain, belief, predicted = (
            wumpus_filter.chain,
            wumpus_filter.belief,
            wumpus_filter.predicted,
        )
        if sizes is not None:
            weights = chain.compute_size_corrections(belief, sizes)
            belief, predicted = belief * weights, predicted * weights / (predicted @ weights)
        width, height = get_belief_box(knowledge)

        def make_grid(state_values: FloatArray) -> ProbabilityGrid:
            room_values = chain.sum_by_room(state_values)[:height, :width]
            return ProbabilityGrid.from_array(room_values.clip(max=1))

        threat = make_grid(chain.compute_threat(belief)) if knowledge.wumpus_alive else None
        return make_grid(belief), make_grid(predicted), threat
