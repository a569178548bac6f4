"""The working behind a room's beliefs, as derivations that any output format can render.

`explain_pit` is inference by enumeration over the frontier. `explain_wumpus` is Bayes' rule, or
for a moving wumpus one step of the forward algorithm. `explain_entailment` is model checking over
the same configurations, without their weights.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from math import fsum

from ...errors import ImpossibleEvidence
from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Gallery,
    Grid,
    GridCell,
    Paragraph,
    Table,
    format_cell,
)
from ...utils.text import format_count, format_list, format_percent
from .beliefs import BeliefTracker
from .configurations import (
    ConfigurationTable,
    assume_true_percepts,
    enumerate_configurations,
    list_models,
    list_pit_regions,
)
from .environment import list_hazard_neighbors
from .grid import (
    START,
    START_MASK,
    Room,
    RoomMask,
    RoomSet,
    Size,
    bit,
    format_room,
    get_cave_mask,
    get_neighbor_mask,
    rooms_in,
)
from .knowledge import Knowledge, get_action_constraint, get_stench_sources
from .networks import list_stench_causes
from .probability_grid import ProbabilityGrid
from .trackers import get_belief_box, get_likelihood, get_pit_free_mask

MAX_LISTED_ROOMS = 12  # in one sentence
MAX_EXPANDED_FACTORS = 6  # a longer product is shown as its value
MAX_PICTURE_SIDE = 7
MAX_WHOLE_CAVE_SIDE = 5  # a picture of a larger cave shows only the rooms that matter
MAX_WUMPUS_PICTURES = 6
MAX_LISTED_SIZES = 6
MAX_LISTED_READINGS = 6  # whose sentences a knowledge base spells out
MAX_ABSOLUTE_READINGS = 12  # with more, likelihoods are shown relative to the largest
COUNTER_MODEL_SEARCH_COUNT = 256


def explain_pit(knowledge: Knowledge, room: Room, include_frontier: bool = False) -> Derivation:
    """Return the derivation of P(pit in `room` | `knowledge`).

    With `include_frontier`, a short frontier's other rooms get their sums too.
    """
    title = f"P(pit in {format_room(room)})"
    is_decided = bit(room) & get_pit_free_mask(knowledge)
    if is_decided or not get_belief_box(knowledge).contains_room(room):
        blocks = [Paragraph(_describe_pit_free(knowledge, room)), Calculation(title, [], 0)]
        return Derivation(title, [DerivationStep("Evidence", blocks)])
    steps: list[DerivationStep] = []
    last_steps: list[DerivationStep] = []
    regions = list_pit_regions(knowledge, room)
    region, given = regions[0][0], ""
    if knowledge.rules.size is None:
        tables = {size: enumerate_configurations(knowledge, room, 0, size) for size, _ in regions}
        rows = [(size, weight, tables[size].probability) for size, weight in regions]
        region = next((size for size, _, probability in rows if probability), region)
        introduction = (
            "The size is hidden, so the sum is over the pit region: the rectangle in which pits "
            "can lie. Regions that give the same configurations share the likeliest one's row."
        )
        result = BeliefTracker().beliefs(knowledge).pit[room]
        mixture, total = _explain_mixture(title, "pit region", introduction, rows, result, region)
        steps, last_steps = [mixture], [total]
        given = f" | {region}"
    table = enumerate_configurations(knowledge, room, region=region)
    others = table.rooms if include_frontier and table.is_complete else ()
    steps += [
        DerivationStep("Evidence", _describe_pit_evidence(knowledge, room, table)),
        DerivationStep("Weigh each configuration", _weigh_configurations(knowledge, room, table)),
        DerivationStep("Sum and normalize", _sum_configurations(room, others, table, given)),
    ]
    return Derivation(title, steps + last_steps)


def _describe_pit_free(knowledge: Knowledge, room: Room) -> str:
    name = format_room(room)
    if room == START or room in knowledge.visited:
        return f"The agent has been in {name} and is alive, so it has no pit."
    if calm := get_neighbor_mask(bit(room)) & knowledge.visited_mask & ~knowledge.breeze_mask:
        return f"A pit in {name} would cause a breeze in {_format_rooms(calm)}, and there is none."
    return f"{name} is outside the cave."


def _describe_pit_evidence(
    knowledge: Knowledge, room: Room, table: ConfigurationTable
) -> list[Block]:
    rules, readings = knowledge.rules, RoomSet.from_rooms(table.readings)
    sentences = [_describe_readings("breeze", readings, knowledge.breeze_mask)]
    if rules.pit_count is not None:
        sentences.append(f"There are exactly {format_count(rules.pit_count, 'pit')}.")
    else:
        limit = "" if rules.max_pits is None else f", with at most {rules.max_pits} in all"
        sentences.append(f"A room has a pit with probability {rules.pit_probability:g}{limit}.")
    if rules.sensor_error and readings:
        sentences.append(f"A reading is wrong with probability {rules.sensor_error:g}.")
    rooms = format_list(map(format_room, table.rooms), max_count=MAX_LISTED_ROOMS)
    if not readings:
        sentences.append(f"No breeze reading depends on {format_room(room)}.")
    elif table.is_whole_frontier:
        sentences.append(f"A configuration says which of {rooms} have a pit.")
    else:
        sentences.append(
            f"These readings connect {rooms}, and a configuration says which of them have a pit. "
            "The rest of the frontier is summed out."
        )
    formula = "P(pit | e) = Σ_c P(pit | c) × w(c) / Σ_c w(c)"
    return [Paragraph(" ".join(filter(None, sentences))), Formula(formula)]


def _weigh_configurations(
    knowledge: Knowledge, room: Room, table: ConfigurationTable
) -> list[Block]:
    rules, configurations = knowledge.rules, table.configurations
    factor_names = ["P(c)"] * (rules.pit_count is None)
    factor_names += ["P(readings | c)"] * bool(rules.sensor_error and table.readings)
    factor_names += ["r(c)"] * (table.count_weight_kind != "none")
    blocks: list[Block] = []
    if not table.is_rescaled:
        blocks.append(Formula(f"w(c) = {' × '.join(factor_names)}"))
    if table.readings and not rules.sensor_error:
        blocks.append(Paragraph("A configuration that leaves a breeze unexplained has weight 0."))
    if table.count_weight_kind != "none" and not table.is_rescaled:
        blocks += _explain_count_weights(knowledge, table)
    captions = [
        f"w{index} = {format_cell(item.weight)}\n{format_percent(item.probability, 1)}"
        for index, item in enumerate(configurations, 1)
    ]
    blocks.append(_draw_pit_gallery(knowledge, room, table, captions))
    for index, item in enumerate(configurations if not table.is_rescaled else (), 1):
        factors: list[float] = []
        if rules.pit_count is None:
            p_pit = rules.pit_probability
            priors = [p_pit if pit in item.pits else 1 - p_pit for pit in table.rooms]
            factors += priors if len(priors) <= MAX_EXPANDED_FACTORS else [item.prior]
        if rules.sensor_error and len(table.readings) > MAX_EXPANDED_FACTORS:
            factors.append(item.likelihood)
        elif rules.sensor_error:
            breezes = RoomSet(get_neighbor_mask(int(RoomSet.from_rooms(item.pits))))
            factors += [
                get_likelihood(reading in knowledge.breeze_rooms, reading in breezes, rules)
                for reading in table.readings
            ]
        factors += [item.count_weight] * (table.count_weight_kind != "none")
        blocks.append(Calculation(f"w{index}", [factors], item.weight))
    if not table.is_complete:
        omitted = format_cell(table.omitted_weight)
        blocks.append(Paragraph(f"The lighter configurations together weigh {omitted}."))
    return blocks


def _explain_count_weights(knowledge: Knowledge, table: ConfigurationTable) -> list[Block]:
    limit = knowledge.rules.pit_limit or 0
    others = f"the {format_count(table.other_room_count, 'other room')} that may have a pit"
    meanings = {
        "probability": f"the probability that {others} keep the total within {limit}",
        "layouts": f"the number of ways to put the remaining pits in {others}",
        "relative": f"the relative weight of {others}, given how many pits c leaves for them",
    }
    weights = {len(item.pits): item.count_weight for item in table.configurations}
    rows = [(count, limit - count, weights[count]) for count in sorted(weights)]
    header = "at most, elsewhere" if knowledge.rules.pit_count is None else "pits elsewhere"
    return [
        Paragraph(f"r(c) is {meanings[table.count_weight_kind]}."),
        Table(["pits in c", header, "r(c)"], rows),
    ]


def _sum_configurations(
    room: Room, other_rooms: Iterable[Room], table: ConfigurationTable, given: str
) -> list[Block]:
    weights = [item.weight for item in table.configurations]
    terms = weights + ([] if table.is_complete else [table.omitted_weight])
    total = table.total_weight
    blocks: list[Block] = [Calculation("total", [[term] for term in terms], total)]
    if not table.is_complete:
        blocks.insert(0, Paragraph("The last term of each sum is the lighter configurations'."))
    for pit in [*(other for other in other_rooms if other != room), room]:
        terms = [item.weight for item in table.configurations if pit in item.pits]
        probability = table.probability if pit == room else fsum(terms) / total
        if not table.is_complete:
            terms.append(max(table.room_weight - fsum(terms), 0.0))
        label = f"P(pit in {format_room(pit)}{given})"
        blocks.append(Calculation(label, [[term] for term in terms], probability, total))
    return blocks


def _explain_mixture(
    label: str,
    variable: str,
    introduction: str,
    rows: list[tuple[Size, float, float]],
    result: float,
    example: Size,
) -> tuple[DerivationStep, DerivationStep]:
    """Total probability over `rows` of (size, its probability, the conditional probability)."""
    listed: list[tuple[str, float, float]] = [
        (str(size), weight, value) for size, weight, value in rows
    ]
    if others := listed[MAX_LISTED_SIZES:]:
        total = fsum(weight for _, weight, _ in others)
        mean = fsum(weight * value for _, weight, value in others) / total
        listed[MAX_LISTED_SIZES:] = [(format_count(len(others), "other"), total, mean)]
    blocks = [
        Paragraph(introduction),
        Table([variable, f"P({variable} | e)", f"{label[:-1]} | {variable})"], listed),
        Paragraph(f"The steps below derive the last column for {example}."),
    ]
    calculation = Calculation(label, [row[1:] for row in listed], result)
    return (
        DerivationStep(f"Condition on the {variable}", blocks),
        DerivationStep(f"Sum out the {variable}", [calculation]),
    )


def explain_wumpus(knowledge: Knowledge, room: Room) -> Derivation:
    """Return the derivation of P(wumpus in `room` | `knowledge`), by exact inference."""
    title = label = f"P(wumpus in {format_room(room)})"
    tracker, size, steps = BeliefTracker(), get_belief_box(knowledge), list[DerivationStep]()
    beliefs, last_steps = tracker.beliefs(knowledge), list[DerivationStep]()
    if beliefs.sizes:
        rows = [
            (size, weight, tracker.compute_wumpus_given_size(knowledge, size)[room])
            for size, weight in sorted(beliefs.sizes.items(), key=lambda item: -item[1])
        ]
        size = next((size for size, _, probability in rows if probability), rows[0][0])
        introduction = "The size is hidden, so the sum is over the sizes that fit the percepts."
        result = beliefs.wumpus[room]
        mixture, total = _explain_mixture(title, "size", introduction, rows, result, size)
        steps, last_steps = [mixture], [total]
        label = f"{title[:-1]} | {size})"
    if len(knowledge.history) > 1:
        steps += _explain_filter_step(knowledge, room, size, label, tracker)
    else:
        posterior = tracker.compute_wumpus_given_size(knowledge, size)
        steps += _explain_static_wumpus(knowledge, room, posterior, label)
    return Derivation(title, steps + last_steps)


def _explain_static_wumpus(
    knowledge: Knowledge, room: Room, posterior: ProbabilityGrid, label: str
) -> list[DerivationStep]:
    size, error, visited = posterior.size, knowledge.rules.sensor_error, knowledge.visited_mask
    sentences = [
        f"At the start each of the {size.area - 1:,} rooms but [1,1] is equally likely.",
        _describe_readings("stench", visited, knowledge.stench_mask),
    ]
    if knowledge.survived_mask & ~START_MASK:
        rooms = _format_rooms(knowledge.survived_mask & ~START_MASK)
        sentences.append(f"The agent survived {rooms}.")
    sentences.append(_describe_shot(knowledge, knowledge.arrow_path, size))
    if error:
        sentences.append(f"A reading is wrong with probability {error:g}.")
    evidence: list[Block] = [
        Paragraph(" ".join(filter(None, sentences))),
        Formula("P(wumpus in r | e) = P(e | r) / Σ_s P(e | s)"),
    ]

    # Rooms that make equally many readings wrong have the same likelihood.
    groups = defaultdict[int, list[Room]](list)
    for candidate in rooms_in(posterior.possible):
        wrong_readings = get_stench_sources(candidate) & visited ^ knowledge.stench_mask
        groups[wrong_readings.bit_count()].append(candidate)
    reading_count, wrong_counts = visited.bit_count(), sorted(groups)
    best_count = wrong_counts[0]
    is_absolute = not error or reading_count <= MAX_ABSOLUTE_READINGS
    best_weight = error**best_count * (1 - error) ** (reading_count - best_count)
    total = (best_weight if is_absolute else 1) / posterior[groups[best_count][0]]
    weights = {count: posterior[groups[count][0]] * total for count in wrong_counts}

    blocks: list[Block] = []
    if error:
        odds = f"({error:g} / {1 - error:g})"
        blocks.append(
            Paragraph(
                f"A room's weight is the product of {error:g} for each reading that it makes wrong "
                f"and {1 - error:g} for each other one."
                if is_absolute
                else f"Relative to the best room, each further wrong reading is a factor {odds}."
            )
        )
        rows = [
            (count, weights[count], _format_rooms(RoomSet.from_rooms(groups[count])))
            for count in wrong_counts
        ]
        highlighted = [index for index, count in enumerate(wrong_counts) if room in groups[count]]
        blocks.append(Table(["wrong readings", "weight of each", "rooms"], rows, "", highlighted))
    else:
        rooms = _format_rooms(posterior.possible)
        blocks.append(Paragraph(f"The evidence leaves {rooms}. Each has weight 1."))
    ranked = [(candidate, weights[count]) for count in wrong_counts for candidate in groups[count]]
    captions = [
        (candidate, f"w = {format_cell(weight)}\n{format_percent(posterior[candidate], 1)}")
        for candidate, weight in ranked[:MAX_WUMPUS_PICTURES]
    ]
    blocks.append(_draw_wumpus_gallery(knowledge, room, size, captions, len(ranked)))
    terms = [(len(groups[count]), weights[count]) for count in wrong_counts]
    sums = [
        Calculation("total", terms, total),
        Calculation(label, [[posterior[room] * total]], posterior[room], total),
    ]
    return [
        DerivationStep("Evidence", evidence),
        DerivationStep("Weigh each room", blocks),
        DerivationStep("Sum and normalize", sums),
    ]


def _explain_filter_step(
    knowledge: Knowledge, room: Room, size: Size, label: str, tracker: BeliefTracker
) -> list[DerivationStep]:
    """The last step of the forward algorithm, in the three stages of `motion.py`."""
    rules, (here, stench, arrow_path, is_alive) = knowledge.rules, knowledge.history[-1]
    previous = tracker.compute_wumpus_given_size(
        knowledge._replace(history=knowledge.history[:-1]), size
    )
    wumpus_filter = tracker.update_filter(knowledge)
    conditioned, predicted, updated = (
        wumpus_filter.chain.condition_on_size(belief, size)
        for belief in (wumpus_filter.conditioned, wumpus_filter.predicted, wumpus_filter.belief)
    )
    name, agent_room = format_room(room), format_room(here)

    sentences = [f"The agent's action ended in {agent_room}."]
    sentences += ["It survived, so the wumpus was not there."] * is_alive
    sentences.append(_describe_shot(knowledge, arrow_path, size))
    sentences.append("b is the belief times 1 or 0 for this evidence, normalized.")
    is_consistent = bool(get_action_constraint(knowledge.history[-1]) & bit(room))
    kept = fsum(previous[source] for source in rooms_in(conditioned.possible))
    action_blocks = [
        _tabulate_grid(previous, room, "The belief after the previous step"),
        Paragraph(" ".join(filter(None, sentences))),
        Calculation(f"b{name}", [[previous[room], float(is_consistent)]], conditioned[room], kept),
    ]

    p_move = rules.wumpus_move_probability if is_alive else 0
    terms = [(1 - p_move, conditioned[room])]
    sources = (
        list_hazard_neighbors(room, size)
        if is_alive and conditioned.size.contains_room(room)
        else ()
    )
    for source in sources if room != START else ():
        terms.append((p_move / len(list_hazard_neighbors(source, size)), conditioned[source]))
    motion = "A dead wumpus stays where it is."
    if is_alive:
        motion = (
            f"It stays with probability {1 - p_move:g}, or moves to an adjacent room but [1,1], "
            "each equally likely. The terms are for "
            f"{format_list(map(format_room, (room, *sources)))}."
        )
    prediction_blocks = [
        Paragraph(motion),
        Formula("predicted[r] = Σ_s P(r | s) × b[s]"),
        Calculation(f"predicted{name}", terms, predicted[room]),
        _tabulate_grid(predicted, room, "The prediction"),
    ]

    allowed = get_cave_mask(size) & ~(bit(here) if is_alive else 0)
    near = get_stench_sources(here)
    classes = [
        (get_likelihood(stench, is_near, rules), RoomSet(allowed & (near if is_near else ~near)))
        for is_near in (True, False)
    ]
    evidence_terms = [
        (likelihood, fsum(predicted[member] for member in members))
        for likelihood, members in classes
    ]
    p_percept = fsum(likelihood * mass for likelihood, mass in evidence_terms)
    likelihood = next((likelihood for likelihood, members in classes if room in members), 0)
    update_blocks = [
        Paragraph(
            f"There is {'a' if stench else 'no'} stench in {agent_room}. Its likelihood is "
            f"{classes[0][0]:g} if the wumpus is adjacent and {classes[1][0]:g} if it is farther"
            + (". The agent is alive, so the wumpus is not in its room." if is_alive else ".")
        ),
        Formula("P(wumpus in r | e) = P(percept | r) × predicted[r] / P(percept)"),
        Calculation("P(percept)", evidence_terms, p_percept),
        Calculation(label, [[likelihood, predicted[room]]], updated[room], p_percept),
        _tabulate_grid(updated, room, "The belief now"),
    ]
    return [
        DerivationStep("Condition on the action", action_blocks),
        DerivationStep("Predict", prediction_blocks),
        DerivationStep("Update", update_blocks),
    ]


def explain_entailment(knowledge: Knowledge, room: Room) -> Derivation:
    """Return what the knowledge base of `knowledge` entails about `room`, by model checking."""
    title, name = f"Is {format_room(room)} provably safe?", format_room(room)
    knowledge = assume_true_percepts(knowledge, room)
    steps = [DerivationStep("Knowledge base", _list_sentences(knowledge, room))]
    candidates = RoomSet(knowledge.wumpus_candidates)
    try:
        table = list_models(knowledge, room)
    except ImpossibleEvidence:
        table = None
    if table is None or not candidates:
        conclusion = Paragraph(
            "No model satisfies these sentences, so a sensor has erred. An inconsistent knowledge "
            "base entails every sentence, and the agent trusts only the rooms that it has visited."
        )
        return Derivation(title, [*steps, DerivationStep("Conclusion", [conclusion])])

    blocks: list[Block] = []
    if table.rooms:
        rooms = format_list(map(format_room, table.rooms), max_count=MAX_LISTED_ROOMS)
        extent = "These are all of them." if table.is_complete else "These are some of them."
        captions = [f"model {index + 1}" for index in range(len(table.configurations))]
        blocks += [
            Paragraph(f"A model says which of {rooms} have a pit. {extent}"),
            _draw_pit_gallery(knowledge, room, table, captions),
        ]
    blocks += _conclude_pit(knowledge, room, table)
    steps.append(DerivationStep("Models of the pits", blocks))

    may_meet = knowledge.wumpus_alive and room in candidates
    blocks = [Paragraph("The wumpus is dead.")]
    if knowledge.wumpus_alive:
        shown = sorted(candidates, key=lambda candidate: candidate != room)
        captions = [(other, f"W{format_room(other)}") for other in shown[:MAX_WUMPUS_PICTURES]]
        blocks = [
            Paragraph(f"The wumpus is in {_format_rooms(candidates, 'or')}."),
            _draw_wumpus_gallery(knowledge, room, knowledge.bounds, captions, len(shown)),
            Formula(
                f"KB ⊨ W{name}"
                if candidates == {room}
                else f"KB {'⊭' if may_meet else '⊨'} ¬W{name}"
            ),
        ]
        if may_meet and len(candidates) > 1:
            blocks.append(Paragraph(f"The model with the wumpus in {name} is a counter-model."))
    steps.append(DerivationStep("Models of the wumpus", blocks))

    if table.probability == 1 or (may_meet and len(candidates) == 1):
        conclusion = f"{name} is provably deadly."
    elif table.probability or may_meet:
        conclusion = f"{name} is neither provably safe nor provably deadly."
    elif knowledge.is_wumpus_moving:
        conclusion = f"{name} is provably safe now, though the wumpus may move into it."
    else:
        conclusion = f"{name} is provably safe."
    return Derivation(title, [*steps, DerivationStep("Conclusion", [Paragraph(conclusion)])])


def _list_sentences(knowledge: Knowledge, room: Room) -> list[Block]:
    """The sentences about the visited rooms nearest to `room`, and the general ones."""
    rules, size = knowledge.rules, knowledge.bounds
    nearest = sorted(
        knowledge.visited, key=lambda other: abs(other.x - room.x) + abs(other.y - room.y)
    )

    def format_reading(
        symbol: str, cause: str, at: Room, rooms: RoomSet, causes: Iterable[Room]
    ) -> Formula:
        atom = symbol + format_room(at)
        disjunction = " ∨ ".join(cause + format_room(other) for other in sorted(causes))
        return Formula(f"({atom} ⇔ {disjunction}) ∧ {'' if at in rooms else '¬'}{atom}")

    blocks: list[Block] = [Paragraph("P is a pit, W the wumpus, B a breeze and S a stench.")]
    listed = sorted(nearest[:MAX_LISTED_READINGS])
    for visited in listed:
        causes = list_hazard_neighbors(visited, size)
        blocks.append(format_reading("B", "P", visited, knowledge.breeze_rooms, causes))
    for visited in [knowledge.room] if knowledge.history else listed:
        causes = list_stench_causes(visited, size)
        blocks.append(format_reading("S", "W", visited, knowledge.stench_rooms, causes))
    survived = {knowledge.room} if knowledge.history else knowledge.survived
    literals = [f"¬P{format_room(visited)}" for visited in listed]
    if knowledge.wumpus_alive or not knowledge.history:
        literals += [f"¬W{format_room(visited)}" for visited in listed if visited in survived]
    blocks.append(Formula(" ∧ ".join(literals)))
    sentences = ["There is exactly one wumpus."]
    if (limit := rules.pit_limit) is not None:
        bound = "at most" if rules.pit_count is None else "exactly"
        sentences.append(f"The number of pits is {bound} {limit}.")
    if knowledge.history:
        sentences.append("It is in or adjacent to a room where it could be a step ago.")
    else:
        sentences.append(_describe_shot(knowledge, knowledge.arrow_path, size))
    if omitted_count := len(nearest) - len(listed):
        sentences.append(f"Like sentences hold for {format_count(omitted_count, 'other room')}.")
    return [*blocks, Paragraph(" ".join(filter(None, sentences)))]


def _conclude_pit(knowledge: Knowledge, room: Room, table: ConfigurationTable) -> list[Block]:
    name = format_room(room)
    if not table.probability:
        is_decided = bit(room) & get_pit_free_mask(knowledge)
        reason = _describe_pit_free(knowledge, room) if is_decided else "No model has that pit."
        return [Formula(f"KB ⊨ ¬P{name}"), Paragraph(reason)]
    if table.probability == 1:
        return [Formula(f"KB ⊨ P{name}"), Paragraph("Every model has that pit.")]
    models = table.configurations
    if len({room in model.pits for model in models}) == 1:
        models = list_models(knowledge, room, COUNTER_MODEL_SEARCH_COUNT).configurations
    blocks: list[Block] = []
    for has_pit, sentence in ((True, f"¬P{name}"), (False, f"P{name}")):
        blocks.append(Formula(f"KB ⊭ {sentence}"))
        if model := next((model for model in models if (room in model.pits) == has_pit), None):
            pits = (
                f"pits in {_format_rooms(RoomSet.from_rooms(model.pits))}"
                if model.pits
                else "no pit"
            )
            pits = pits.replace("pits", "a pit") if len(model.pits) == 1 else pits
            blocks.append(Paragraph(f"The model with {pits} is a counter-model."))
    return blocks


def _format_rooms(rooms: RoomMask, conjunction: str = "and") -> str:
    return format_list(map(format_room, sorted(rooms_in(rooms))), conjunction, MAX_LISTED_ROOMS)


def _describe_readings(percept: str, rooms: RoomMask, positive: RoomMask) -> str:
    clauses = [
        f"{article} {percept} in {_format_rooms(mask, conjunction)}"
        for article, conjunction, mask in (
            ("a", "and", rooms & positive),
            ("no", "or", rooms & ~positive),
        )
        if mask
    ]
    return f"There is {', and '.join(clauses)}." if clauses else ""


def _describe_shot(knowledge: Knowledge, path: RoomMask | None, size: Size) -> str:
    if not (rooms := (path or 0) & get_cave_mask(size) & ~START_MASK):
        return ""
    if knowledge.wumpus_alive:
        return f"The arrow missed, so the wumpus was not in {_format_rooms(rooms, 'or')}."
    return f"The arrow hit, so the wumpus is in {_format_rooms(rooms, 'or')}."


def _choose_window(size: Size, room: Room, rooms: Collection[Room]) -> tuple[range, range]:
    """Return the columns, and the rows from the top, of a picture of `rooms` around `room`."""
    spans: list[range] = []
    for axis, side in enumerate(size):
        center = min(room[axis], side)
        coordinates = [center, *(min(other[axis], side) for other in rooms)]
        is_whole = max(size) <= MAX_WHOLE_CAVE_SIDE
        first, last = (1, side) if is_whole else (min(coordinates), max(coordinates))
        first = max(first, min(center - MAX_PICTURE_SIDE // 2, last - MAX_PICTURE_SIDE + 1))
        spans.append(range(first, min(last + 1, first + MAX_PICTURE_SIDE)))
    return spans[0], spans[1][::-1]


def _draw_cave(
    window: tuple[range, range], selected: Room, get_cell: Callable[[Room], GridCell], caption: str
) -> Grid:
    columns, rows = window

    def make_cell(room: Room) -> GridCell:
        cell = get_cell(room)
        return GridCell(cell.text, cell.style, room == selected)

    return Grid([[make_cell(Room(x, y)) for x in columns] for y in rows], caption)


def _draw_pit_gallery(
    knowledge: Knowledge, room: Room, table: ConfigurationTable, captions: Sequence[str]
) -> Gallery:
    window = _choose_window(get_belief_box(knowledge), room, [*table.rooms, *table.readings])

    def draw_configuration(pits: frozenset[Room], caption: str) -> Grid:
        def get_cell(other: Room) -> GridCell:
            if other in knowledge.visited:
                return GridCell("B" * (other in knowledge.breeze_rooms), "known")
            if other in pits:
                return GridCell("P", "marked")
            return GridCell("", "open" if other in table.rooms else "plain")

        return _draw_cave(window, room, get_cell, caption)

    pairs = zip(table.configurations, captions, strict=True)
    return Gallery([draw_configuration(item.pits, caption) for item, caption in pairs])


def _draw_wumpus_gallery(
    knowledge: Knowledge, room: Room, size: Size, captions: list[tuple[Room, str]], total_count: int
) -> Gallery:
    """One cave for each candidate, or if there are too many, one cave that marks them all."""
    stenches = knowledge.stench_rooms & (bit(knowledge.room) if knowledge.history else -1)
    is_summary = total_count > MAX_WUMPUS_PICTURES and not knowledge.rules.sensor_error
    window = _choose_window(size, room, [*stenches, *(candidate for candidate, _ in captions)])

    def draw_candidates(candidates: RoomSet, mark: str, caption: str) -> Grid:
        def get_cell(other: Room) -> GridCell:
            if other in candidates:
                return GridCell(mark, "marked")
            is_visited = other in knowledge.visited
            return GridCell("S" * (other in stenches), "known" if is_visited else "plain")

        return _draw_cave(window, room, get_cell, caption)

    if is_summary:
        candidates = RoomSet(knowledge.wumpus_candidates)
        return Gallery([draw_candidates(candidates, "?", format_count(total_count, "room"))])
    return Gallery([draw_candidates(RoomSet(bit(other)), "W", text) for other, text in captions])


def _tabulate_grid(grid: ProbabilityGrid, room: Room, caption: str) -> Table:
    columns, rows = _choose_window(grid.size, room, [START, Room(*grid.size)])
    cells = [[f"y={y}", *(round(grid[Room(x, y)], 6) for x in columns)] for y in rows]
    return Table(["", *(f"x={x}" for x in columns)], cells, caption)
