"""Entailment in the cave: its propositional clauses, what they entail, and minimal proofs.

Each room has a pit symbol and a wumpus symbol. A moving wumpus has no clauses: the rooms where it
can be now come from logical state estimation, in `Knowledge.wumpus_candidates`.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..inference.sat import (
    AtMost,
    Clause,
    Contradiction,
    KnowledgeBase,
    Literal,
    is_satisfiable,
    require_at_least,
)
from ..utils.text import format_count, format_list
from ..worlds.wumpus import START, Knowledge, Room, RoomMask, bit, rooms_in
from ..worlds.wumpus.environment import list_hazard_neighbors
from ..worlds.wumpus.grid import STRIDE, format_room, get_neighbor_mask
from ..worlds.wumpus.networks import list_stench_causes
from .base import Proofs

PIT, WUMPUS = 0, 1  # a symbol modulo 2


class Sentence(NamedTuple):
    """A percept or a rule, in words and in conjunctive normal form."""

    text: str
    clauses: Sequence[Clause]


# These are cardinality constraints, which `_find_refutation` encodes.
AT_MOST_ONE_WUMPUS = Sentence("there is only one wumpus", [])
AT_LEAST_ONE_WUMPUS = Sentence("the wumpus is somewhere", [])


def get_symbol(hazard: int, room: Room) -> Literal:
    """Return the symbol for "`hazard` is in `room`": twice the room's bit index, plus `hazard`."""
    return 2 * (room.y * STRIDE + room.x) + hazard


def encode_room(knowledge: Knowledge, room: Room) -> Iterator[Sentence]:
    """Yield the sentences that a visit to `room` has given."""
    mask, size, name = bit(room), knowledge.bounds, format_room(room)
    is_static = not knowledge.rules.wumpus_move_probability
    hazards = [PIT, WUMPUS] if is_static and knowledge.survived_mask & mask else [PIT]
    yield Sentence(f"I have been in {name}", [[-get_symbol(hazard, room)] for hazard in hazards])
    readings = [("breeze", PIT, knowledge.breeze_mask, list_hazard_neighbors(room, size))]
    if is_static:
        readings.append(("stench", WUMPUS, knowledge.stench_mask, list_stench_causes(room, size)))
    for percept, hazard, sensed_mask, causes in readings:
        symbols = [get_symbol(hazard, cause) for cause in causes]
        if sensed_mask & mask:
            yield Sentence(f"there is a {percept} in {name}", [symbols])
        else:
            yield Sentence(f"there is no {percept} in {name}", [[-symbol] for symbol in symbols])


def encode_arrow(knowledge: Knowledge) -> Iterator[Sentence]:
    """Yield the sentence that a shot at a static wumpus has given, if there was one."""
    if knowledge.arrow_path is None or knowledge.rules.wumpus_move_probability:
        return
    path = rooms_in(knowledge.arrow_path & knowledge.cave_mask)
    symbols = [get_symbol(WUMPUS, room) for room in path]
    if knowledge.wumpus_alive:
        yield Sentence("my arrow missed", [[-symbol] for symbol in symbols])
    else:
        yield Sentence("my arrow killed the wumpus", [symbols])


class Prover:
    """Finds all that some knowledge entails. Its state only saves adding old percepts again."""

    def __init__(self) -> None:
        self._added: Knowledge | None = None

    def _reset_base(self, knowledge: Knowledge) -> Knowledge:
        self._base, self._read_count, self._has_contradiction = KnowledgeBase(), 0, False
        self._present, self._absent = [0, 0], [0, 0]  # the entailed rooms, by hazard
        return Knowledge(knowledge.rules, knowledge.bounds)

    def find_proofs(self, knowledge: Knowledge) -> Proofs:
        """Return the rooms that `knowledge` entails to be safe or deadly."""
        added = self._added
        if (
            added is None
            or not knowledge.is_extension_of(added)
            or knowledge.bounds != added.bounds
        ):
            added = self._reset_base(knowledge)
        try:
            if not self._has_contradiction:
                self._add_sentences(knowledge, added)
                self._derive_facts(knowledge)
        except Contradiction:
            self._has_contradiction = True
        self._added = knowledge
        (no_pit, no_wumpus), (pits, wumpus) = self._absent, self._present
        if not knowledge.wumpus_alive:
            no_wumpus, wumpus = knowledge.cave_mask, 0
        elif knowledge.history:
            candidates = knowledge.wumpus_candidates
            no_wumpus = knowledge.cave_mask ^ candidates
            wumpus = candidates if candidates.bit_count() == 1 else 0
            self._has_contradiction |= not candidates
        if self._has_contradiction:
            return Proofs(knowledge.visited_mask, 0, 0, contradiction=True)
        return Proofs(no_pit & no_wumpus, pits, wumpus, no_pit=no_pit, no_wumpus=no_wumpus)

    def _add_sentences(self, knowledge: Knowledge, added: Knowledge) -> None:
        new_rooms = rooms_in(knowledge.visited_mask ^ added.visited_mask)
        sentences = [sentence for room in new_rooms for sentence in encode_room(knowledge, room)]
        sentences += encode_arrow(knowledge) if added.has_arrow else ()
        for sentence in sentences:
            for clause in sentence.clauses:
                self._base.add_clause(clause)

    def _derive_facts(self, knowledge: Knowledge) -> None:
        """Find all that is entailed. One of the rooms that no clause mentions stands for all."""
        rules, undecided = knowledge.rules, self._base.propagate_units()
        self._read_facts()
        constraints: list[AtMost] = []
        representatives: list[tuple[int, Literal, RoomMask]] = []
        limits = [(PIT, rules.min_pits, rules.pit_limit), (WUMPUS, 1, 1)]
        for hazard, min_count, max_count in limits[: 1 if knowledge.history else 2]:
            if max_count is None:
                continue
            unknown = knowledge.cave_mask & ~self._absent[hazard] & ~self._present[hazard]
            symbols = [symbol for symbol in undecided if symbol % 2 == hazard]
            if unmentioned := unknown & ~sum(1 << symbol // 2 for symbol in symbols):
                symbols.append(get_symbol(hazard, next(rooms_in(unmentioned))))
                representatives.append((hazard, symbols[-1], unmentioned))
            found_count = self._present[hazard].bit_count()
            constraints.append(AtMost(symbols, max_count - found_count))
            omitted_count = max(unmentioned.bit_count() - 1, 0)
            if (needed_count := min_count - found_count - omitted_count) > 0:
                constraints.append(require_at_least(symbols, needed_count))
        self._base.derive_facts(constraints)
        for hazard, symbol, rooms in representatives:
            if -symbol in self._base.facts:
                self._absent[hazard] |= rooms
            for room in rooms_in(rooms) if symbol in self._base.facts else ():
                self._base.add_clause([get_symbol(hazard, room)])
        self._read_facts()

    def _read_facts(self) -> None:
        facts = self._base.facts
        for literal in islice(reversed(facts), len(facts) - self._read_count):
            bit_index, hazard = divmod(abs(literal), 2)
            (self._present if literal > 0 else self._absent)[hazard] |= 1 << bit_index
        self._read_count = len(facts)
        if any(self._present[hazard] & self._absent[hazard] for hazard in (PIT, WUMPUS)):
            raise Contradiction


def describe_entailment(knowledge: Knowledge, room: Room) -> str:
    """Return what `knowledge` entails about `room`, and why, as a sentence."""
    proofs, name = Prover().find_proofs(knowledge), format_room(room)
    conclusions = {
        "is safe": proofs.safe,
        "holds a pit": proofs.pits,
        "holds the wumpus": proofs.wumpus,
    }
    for conclusion, rooms in conclusions.items():
        if rooms & bit(room):
            premises = format_list(find_minimal_proof(knowledge, proofs, room))
            return f"{name} {conclusion}, since {premises}."
    return f"The percepts entail neither that {name} is safe nor that it is deadly."


def find_minimal_proof(knowledge: Knowledge, proofs: Proofs, room: Room) -> list[str]:
    """Return a minimal set of sentences that entail that `room` is safe or deadly, if any do.

    `proofs` is all that `knowledge` entails.
    """
    mask, pit, wumpus = bit(room), get_symbol(PIT, room), get_symbol(WUMPUS, room)
    is_visited = knowledge.visited_mask & mask
    if proofs.pits & mask:
        return _find_refutation(knowledge, [[-pit]], room)
    if proofs.wumpus & mask:
        if knowledge.history:
            return ["no other room fits my stench readings and the wumpus's possible moves"]
        return _find_refutation(knowledge, [[-wumpus]], room)
    if not proofs.safe & mask:
        return []
    if not knowledge.wumpus_alive:
        no_wumpus = [] if is_visited else ["the wumpus is dead"]
    elif knowledge.history:
        no_wumpus = ["my stench readings rule out that the wumpus is there now"]
    elif not is_visited:
        return _find_refutation(knowledge, [[pit, wumpus]], room)
    else:
        no_wumpus = []
    if is_visited:
        return [f"I have been in {format_room(room)}", *no_wumpus]
    return [*_find_refutation(knowledge, [[pit]], room), *no_wumpus]


def find_contradiction(knowledge: Knowledge) -> list[str]:
    """Return a minimal set of percepts and rules that cannot all be true, if there is one."""
    if not Prover().find_proofs(knowledge).contradiction:
        return []
    premises = _find_refutation(knowledge, [], knowledge.room)
    return premises or ["no path of the wumpus fits my stench readings"]


def _find_refutation(knowledge: Knowledge, negation: list[Clause], center: Room) -> list[str]:
    """Return the sentences that refute `negation`, searching outward from `center`."""
    rules, room_count = knowledge.rules, knowledge.bounds.area - 1
    quantifier = "are exactly" if rules.min_pits else "can be at most"
    pit_limit = Sentence(f"there {quantifier} {format_count(rules.pit_limit or 0, 'pit')}", [])
    axioms = [] if knowledge.history else [AT_MOST_ONE_WUMPUS, AT_LEAST_ONE_WUMPUS]
    axioms += [pit_limit] * (rules.pit_limit is not None) + list(encode_arrow(knowledge))

    def is_refutation(sentences: list[Sentence]) -> bool:
        clauses = negation + [clause for sentence in sentences for clause in sentence.clauses]
        symbols = {abs(literal) for clause in clauses for literal in clause}
        symbols -= {get_symbol(PIT, START), get_symbol(WUMPUS, START)}
        pits, wumpuses = ([s for s in symbols if s % 2 == hazard] for hazard in (PIT, WUMPUS))
        constraints = [AtMost(wumpuses, 1)] if AT_MOST_ONE_WUMPUS in sentences else []
        if AT_LEAST_ONE_WUMPUS in sentences and len(wumpuses) == room_count:
            clauses.append(wumpuses)
        if pit_limit in sentences:
            constraints.append(AtMost(pits, rules.pit_limit or 0))
            if (needed_count := rules.min_pits - (room_count - len(pits))) > 0:
                constraints.append(require_at_least(pits, needed_count))
        return not is_satisfiable(clauses, constraints)

    region = bit(center)
    while True:
        region = _dilate_rooms(region, knowledge.cave_mask)
        rooms = sorted(
            rooms_in(region & knowledge.visited_mask),
            key=lambda room: abs(room.x - center.x) + abs(room.y - center.y),
        )
        sentences = [s for room in rooms for s in encode_room(knowledge, room)] + axioms
        if is_refutation(sentences):
            return [sentence.text for sentence in _minimize_conflict([], sentences, is_refutation)]
        if not knowledge.visited_mask & ~region:
            return []


def _dilate_rooms(rooms: RoomMask, cave: RoomMask) -> RoomMask:
    for _ in range(rooms.bit_count().bit_length()):
        rooms |= get_neighbor_mask(rooms) & cave
    return rooms


def _minimize_conflict(
    required: list[Sentence],
    candidates: list[Sentence],
    is_refutation: Callable[[list[Sentence]], bool],
) -> list[Sentence]:
    """Return an irreducible subset of `candidates` that refutes with `required` (QuickXplain)."""
    if required and is_refutation(required):
        return []
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    second = _minimize_conflict(required + first, second, is_refutation)
    return _minimize_conflict(required + second, first, is_refutation) + second
