import re
from itertools import product

import pytest
from brute_force import CaveEnumeration, is_adjacent

from wumpuslab.agents.entailment import Prover, find_minimal_proof
from wumpuslab.worlds.wumpus import PRESETS, Room, Rules, Size, rooms_in

NOISE_FREE_RULES = [
    PRESETS["textbook"],
    PRESETS["two-pits"],
    Rules(Size(3, 4), 0.3, max_pits=1),
    Rules(Size(3, 3), pit_count=2),
    Rules(Size(3, 2), pit_count=3),
    Rules(Size(4, 2), pit_count=1),
]


@pytest.mark.parametrize("rules", NOISE_FREE_RULES, ids=str)
def test_proofs_are_what_holds_in_every_possible_cave(rules, play_game):
    for seed in range(6 if rules.size.area > 9 else 25):
        enumeration = CaveEnumeration(rules, rules.size)
        for step in play_game("logic-bold", rules, seed).steps:
            enumeration.absorb_step(step)
            pit, wumpus, _ = enumeration.compute_grids()
            wumpus = {room: p * step.state.wumpus_alive for room, p in wumpus.items()}
            proofs = step.thought.proofs
            assert set(rooms_in(proofs.safe)) == {r for r in pit if not pit[r] and not wumpus[r]}
            assert set(rooms_in(proofs.pits)) == {r for r in pit if pit[r] > 1 - 1e-12}
            assert set(rooms_in(proofs.wumpus)) == {r for r in pit if wumpus[r] > 1 - 1e-12}


def is_true(sentence, pits, wumpus):
    """Evaluate one English sentence of a proof, in a cave with one living wumpus."""
    if limit := re.search(r"(at most|exactly) (\d+)", sentence):
        return len(pits) == int(limit[2]) or (limit[1] == "at most" and len(pits) < int(limit[2]))
    if not (match := re.search(r"\d,\d", sentence)):
        return True
    room = Room.parse(match[0])
    if "been in" in sentence:
        return room not in pits and room != wumpus
    if "breeze" in sentence:
        return any(is_adjacent(room, pit) for pit in pits) == ("there is a" in sentence)
    return (room == wumpus or is_adjacent(room, wumpus)) == ("there is a" in sentence)


@pytest.mark.parametrize("limit", ["max_pits", "pit_count"])
def test_proof_is_sufficient_and_minimal(limit, play_game, iter_knowledge):
    rules, proof_count = Rules(Size(3, 3), **{limit: 2}), 0
    rooms = rules.size.list_rooms()[1:]
    layouts = [
        {room for room, has_pit in zip(rooms, row, strict=True) if has_pit}
        for row in product((0, 1), repeat=8)
    ]
    caves = list(product(layouts, rooms))

    def is_entailed_safe(sentences, room):
        unsafe_caves = (cave for cave in caves if room in cave[0] or room == cave[1])
        return not any(all(is_true(s, *cave) for s in sentences) for cave in unsafe_caves)

    for seed in range(40):
        *_, (step, knowledge) = iter_knowledge(play_game("logic", rules, seed))
        safe = step.thought.proofs.safe & ~knowledge.visited_mask if knowledge.has_arrow else 0
        for room in rooms_in(safe):
            proof = find_minimal_proof(knowledge, Prover().find_proofs(knowledge), room)
            proof_count += 1
            assert is_entailed_safe(proof, room)
            for premise in (sentence for sentence in proof if "wumpus" not in sentence):
                assert not is_entailed_safe([s for s in proof if s != premise], room)
    assert proof_count > 5
