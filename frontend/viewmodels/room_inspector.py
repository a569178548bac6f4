"""The selected room's derivation and subnetwork, computed on demand and cached between frames."""

from collections import defaultdict
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from ...errors import InputError
from ...utils.text import format_decimal
from ...worlds.wumpus import Knowledge, Room, bit
from ...worlds.wumpus.grid import format_room
from .game_state import GameSnapshot, Layer, get_probability
lazy from ...utils.derivation import Calculation, Derivation, DerivationStep, Gallery, Paragraph
lazy from ...worlds.wumpus import configurations, derivations
lazy from ...worlds.wumpus.networks import SubnetworkNode, find_relevant_subnetwork
lazy from ..graphics.derivation_panel import ScrollState

CACHE_SIZE = 8  # explanations; two games are on screen at once
SCROLL_ROW_COUNT = 3  # for each press of an arrow key
BELIEF_TOLERANCE = 5e-4  # half of the last displayed digit

type Hazard = Literal["pit", "wumpus"]
type Nodes = list[SubnetworkNode]


class InspectorPage(StrEnum):
    MODELS = "Models"
    DERIVATION = "Derivation"
    NETWORK = "Network"


class VisibleSubnetwork(NamedTuple):
    """The nodes of a subnetwork that fit on screen."""

    causes: Nodes
    observations: Nodes
    omitted_count: int


class RoomExplanation:
    """Why `knowledge` gives its belief about `hazard` in `room`: by entailment if `is_logical`."""

    def __init__(self, knowledge: Knowledge, room: Room, hazard: Hazard, is_logical: bool) -> None:
        self.knowledge, self.room, self.is_logical = knowledge, room, is_logical
        self.hazard: Hazard = hazard

    @cached_property
    def derivation(self) -> Derivation:
        explain = derivations.explain_pit if self.hazard == "pit" else derivations.explain_wumpus
        try:
            return (derivations.explain_entailment if self.is_logical else explain)(
                self.knowledge, self.room
            )
        except InputError as error:
            return Derivation("No derivation", [DerivationStep("", [Paragraph(str(error))])])

    @cached_property
    def summary(self) -> Derivation:
        """The derivation's first gallery of models, and its conclusion."""
        blocks = [block for step in self.derivation.steps for block in step.blocks]
        galleries = [block for block in blocks if isinstance(block, Gallery)]
        results = [] if self.is_logical else [b for b in blocks if isinstance(b, Calculation)]
        conclusion = (results or [b for b in blocks if isinstance(b, Paragraph)])[-1:]
        if not galleries:
            return self.derivation
        return Derivation("", [DerivationStep("", [galleries[0], *conclusion])])

    @cached_property
    def _nodes(self) -> tuple[tuple[SubnetworkNode, ...], tuple[SubnetworkNode, ...]]:
        return find_relevant_subnetwork(self.knowledge, self.room, self.hazard)

    @property
    def observed_rooms(self) -> list[Room]:
        """The visited rooms whose readings are evidence in the subnetwork."""
        return [node.room for node in self._nodes[1] if node.room]

    def get_page(self, page: InspectorPage) -> Derivation:
        """Return the derivation that `page` shows."""
        return self.summary if page is InspectorPage.MODELS else self.derivation

    def select_nodes(self, max_count: int) -> VisibleSubnetwork:
        """Return at most `max_count` causes and as many observations, the nearest to the room."""

        def measure_distance(node: SubnetworkNode) -> int:
            if node.room is None:
                return -1
            return abs(node.room.x - self.room.x) + abs(node.room.y - self.room.y)

        def get_position(node: SubnetworkNode) -> tuple[int, ...]:
            """Along the frontier's diagonal, which keeps most arcs from crossing."""
            return (0, node.room.x - node.room.y, node.room.x) if node.room else (1,)

        causes, observations = (
            sorted(sorted(nodes, key=measure_distance)[:max_count], key=get_position)
            for nodes in self._nodes
        )
        omitted_count = sum(map(len, self._nodes)) - len(causes) - len(observations)
        return VisibleSubnetwork(causes, observations, omitted_count)

    def describe_mismatch(self, snapshot: GameSnapshot) -> str:
        """Return a warning if the agent of `snapshot` does not hold the derived probability."""
        if self.is_logical:
            return ""
        layer, beliefs = Layer(self.hazard), snapshot.thought.beliefs
        if beliefs and snapshot.list_layers(layer):
            blocks = (block for step in self.derivation.steps for block in step.blocks)
            results = [block.result for block in blocks if isinstance(block, Calculation)]
            belief = get_probability(beliefs, self.room, layer)
            if not results or any(abs(belief - value) <= BELIEF_TOLERANCE for value in results):
                return ""
        return "This derives the exact posterior, which is not this agent's number."


class RoomInspector:
    """The inspector's page and scroll positions, and its caches."""

    def __init__(self) -> None:
        self.page = InspectorPage.MODELS
        self.scrolls: dict[int, ScrollState] = defaultdict(lambda: ScrollState())
        self._build_explanation = lru_cache(CACHE_SIZE)(RoomExplanation)
        self.find_most_probable_cave = lru_cache(CACHE_SIZE)(_find_most_probable_cave)

    def explain_room(self, snapshot: GameSnapshot, room: Room, layer: Layer) -> RoomExplanation:
        """Explain the hazard that `layer` names, or else the more probable one in `room`."""
        is_logical = snapshot.get_status(room) is not None
        hazard = _choose_hazard(snapshot, room, layer)
        return self._build_explanation(snapshot.knowledge, room, hazard, is_logical)

    def select_page(self, name: str) -> None:
        """Show the page called `name`, from its top."""
        self.page = InspectorPage(name)
        self.reset_scroll()

    def rotate_page(self) -> None:
        pages = list(InspectorPage)
        self.select_page(pages[(pages.index(self.page) + 1) % len(pages)])

    def scroll_page(self, direction: int) -> None:
        """Scroll every panel down (`direction` +1) or up (−1)."""
        for scroll in self.scrolls.values():
            scroll.scroll_rows(direction * SCROLL_ROW_COUNT)

    def reset_scroll(self) -> None:
        for scroll in self.scrolls.values():
            scroll.first_row = 0


def _find_most_probable_cave(knowledge: Knowledge) -> configurations.MostProbableCave:
    return configurations.find_most_probable_cave(knowledge)  # defers the import to the first call


def _choose_hazard(snapshot: GameSnapshot, room: Room, layer: Layer) -> Hazard:
    if layer in (Layer.PIT, Layer.WUMPUS):
        return "pit" if layer is Layer.PIT else "wumpus"
    beliefs, proofs = snapshot.thought.beliefs, snapshot.thought.proofs
    if beliefs:
        is_wumpus = beliefs.wumpus_alive and beliefs.wumpus[room] > beliefs.pit[room]
    else:
        is_wumpus = proofs and (proofs.wumpus | proofs.no_pit & ~proofs.safe) & bit(room)
    return "wumpus" if is_wumpus else "pit"


def list_room_probabilities(snapshot: GameSnapshot, room: Room) -> list[tuple[Layer, float, str]]:
    """Return each of the agent's probabilities for `room`, with its layer and its text."""
    beliefs = snapshot.thought.beliefs
    if beliefs is None:
        return []
    layers = snapshot.list_layers(Layer.ALL) + snapshot.list_layers(Layer.RISK)
    values = ((layer, get_probability(beliefs, room, layer)) for layer in layers)
    return [(layer, p, snapshot.mark_approximate(layer, format_decimal(p))) for layer, p in values]


def describe_node(
    snapshot: GameSnapshot, node: SubnetworkNode, selected: Room
) -> tuple[str, float | None]:
    """Return the text under the label of `node`, and the probability that it states, if any.

    The wumpus's node has a state for every room, and shows that of the `selected` one.
    """
    if node.state is not None:
        return f"observed: {node.state}", None
    layer, room = (Layer.PIT, node.room) if node.room else (Layer.WUMPUS, selected)
    thought = snapshot.previous_thought if node.name == "previous_wumpus" else snapshot.thought
    if not (node.room or node.name.endswith("wumpus")):
        return "summed out", None
    prefix = "" if node.room else f"{format_room(room)}: "
    if thought.beliefs and snapshot.list_layers(layer):
        probability = get_probability(thought.beliefs, room, layer)
        return prefix + snapshot.mark_approximate(layer, format_decimal(probability)), probability
    if proofs := thought.proofs:
        masks = (proofs.pits, proofs.no_pit) if node.room else (proofs.wumpus, proofs.no_wumpus)
        if masks[0] & bit(room):
            return f"{prefix}entailed: yes", None
        is_absent = (masks[1] | proofs.safe) & bit(room)
        return prefix + ("entailed: no" if is_absent else "unknown"), None
    return "hidden", None
