"""The commands `advise`, `review` and `solve`."""

from pathlib import Path
from shlex import quote
from typing import Annotated, Any

from cyclopts import Parameter

from ...agents import Thought, built_in
from ...errors import ImpossibleEvidence, InputError, add_error_context
from ...utils.outputs import OutputKind, check_outputs, match_signature
from ...utils.text import format_count, format_list, format_percent, sanitize_text
from ...worlds.wumpus import Beliefs, Knowledge, Room
from ...worlds.wumpus.beliefs import BeliefTracker
from ...worlds.wumpus.knowledge import (
    apply_checked_step,
    apply_shot,
    build_knowledge,
    parse_heading,
    parse_observation,
    parse_step,
)
from .options import DEFAULT_RULE_FLAGS, RuleFlags
from .output import (
    DERIVATION_OUTPUTS,
    OUTPUT_GROUP,
    Force,
    Json,
    export_derivation,
    print_derivation,
    print_json,
    print_note,
    print_written,
    serialize_derivation,
    show_progress,
)
lazy from ...agents import solver
lazy from ...agents.entailment import describe_entailment, find_contradiction
lazy from ...agents.planning import PlanningAgent
lazy from ...decision import Decision
lazy from ...formats import write_network
lazy from ...simulation.game import Record
lazy from ...simulation.records import read_records
lazy from ...simulation.review import MARK_THRESHOLDS, Review, review_game
lazy from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
)
lazy from ...worlds.wumpus.configurations import compute_frontier_distribution
lazy from ...worlds.wumpus.derivations import explain_entailment, explain_pit, explain_wumpus
lazy from ...worlds.wumpus.networks import build_cave_network
lazy from ..formatting import create_console
lazy from ..reports.comparison import Row, Table, format_score
lazy from ..reports.comparison_text import print_table
lazy from ..reports.json_output import serialize_advice
lazy from ..terminal.transcript import iter_advice_lines

MAX_LISTED_PERCEPTS = 8
# `models` lists every configuration of a frontier of up to 12 rooms, else only the most probable.
MAX_ENUMERATED_FRONTIER = 12
MAX_LONG_FRONTIER_MODELS = 32
MAX_FULLY_LISTED_MOVES = 60
JUDGE_DESCRIPTIONS = {
    "optimal": "Judged by the optimal values.",
    "meu": "Judged by meu's estimates, since these rules have no known optimal values.",
}
CAVE_NETWORK = OutputKind(
    "network of a cave",
    (".toml", ".bif", ".xml", ".xmlbif", ".bifxml"),
    match_signature(r"pit_2_1.*pit_1_2"),
)

Tokens = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def advise(
    *,
    saw: Tokens = None,
    then: Tokens = None,
    at: str | None = None,
    facing: str = "east",
    shot: Tokens = None,
    has_gold: bool = False,
    agent: str = "meu",
    why: str | None = None,
    explain: Annotated[bool, Parameter(group=OUTPUT_GROUP)] = False,
    export: Annotated[Path | None, Parameter(group=OUTPUT_GROUP)] = None,
    export_network: Annotated[Path | None, Parameter(group=OUTPUT_GROUP)] = None,
    force: Force = False,
    json: Json = False,
    flags: RuleFlags = DEFAULT_RULE_FLAGS,
) -> None:
    """Beliefs and the best move, after visiting some rooms.

    Example: wumpuslab advise --saw 1,1=nothing --saw 1,2=breeze --saw 2,1=breeze --explain

    Example: wumpuslab advise --rules moving --saw 1,1=nothing --then forward=stench left=nothing

    Parameters
    ----------
    saw
        A room and its percepts: nothing, or any of breeze, stench and glitter. Repeat it.
    then
        A later action and the percepts after it, such as forward=stench. Repeat it, in order.
    at
        Where you stand, before any --then. The default is the last room listed.
    facing
        east, north, west or south.
    shot
        The arrow is spent: 1,2=north for a miss from there, or 1,2=north,scream for a hit.
    has_gold
        You have picked up the gold.
    agent
        Whose advice: meu, one-step, optimal, logic, logic-bold or certainty.
    why
        A room. Show what the percepts entail about it. --explain derives this room.
    explain
        Show the derivation: the frontier's configurations and weights, or logic's models.
    export
        Write the derivation as a .md, .tex or .html file.
    export_network
        Write the position's Bayesian network, for `query`.
    """
    outputs = [(export, DERIVATION_OUTPUTS), (export_network, CAVE_NETWORK)]
    check_outputs(outputs, [flags.rules], force)
    knowledge = _build_knowledge(flags, saw or [], at, facing, shot, has_gold)
    for text in then or ():
        with add_error_context(f"--then {text:.40}"):
            knowledge = apply_checked_step(knowledge, *parse_step(text))
    beliefs = _compute_beliefs(knowledge)
    room = None if why is None else _parse_room_flag(knowledge, why)
    adviser = built_in(agent)(knowledge.rules, 0)
    if not isinstance(adviser, PlanningAgent):
        raise InputError(f"{agent} has no advice to give; try meu or logic")
    thought = adviser.compute_thought(knowledge)
    proof = room and describe_entailment(knowledge, room)
    document = serialize_advice(beliefs, thought) | ({"why": proof} if proof else {})
    if export_network:
        document["evidence"] = _export_network(knowledge, export_network, is_quiet=json)
    derivation = _explain_advice(knowledge, beliefs, thought, room) if explain or export else None
    if derivation and export:
        export_derivation(derivation, export)
        print_written(export)
    if json:
        if derivation:
            document |= serialize_derivation(derivation)
            document |= _serialize_models(knowledge)
        print_json(document)
        return
    if derivation and explain:
        print_derivation(derivation)
        print()
    create_console().print(*iter_advice_lines(knowledge, beliefs, thought, proof), sep="\n")


def _build_knowledge(
    flags: RuleFlags,
    saw: list[str],
    at: str | None,
    facing: str,
    shot: list[str] | None,
    has_gold: bool,
) -> Knowledge:
    if not saw:
        raise InputError("--saw is required; start with the first room, such as --saw 1,1=nothing")
    observations = []
    for text in saw:
        with add_error_context(f"--saw {text:.40}"):
            observations.append(parse_observation(text))
    with add_error_context("--at"):
        room = None if at is None else Room.parse(at)
    with add_error_context("--facing"):
        heading = parse_heading(facing)
    knowledge = build_knowledge(flags.resolve_rules(), observations, room, heading)
    if shot is not None:
        with add_error_context("--shot"):
            knowledge = apply_shot(knowledge, " ".join(shot))
    if has_gold and not knowledge.gold:
        raise InputError("--has-gold: say where you found it, such as --saw 2,3=glitter")
    return knowledge._replace(has_gold=has_gold)


def _compute_beliefs(knowledge: Knowledge) -> Beliefs:
    if not knowledge.gold and knowledge.visited == knowledge.rooms:
        raise InputError("the percepts contradict the rules: no room is left for the gold")
    try:
        return BeliefTracker().beliefs(knowledge)
    except ImpossibleEvidence as error:
        if knowledge.history and not knowledge.wumpus_candidates:
            causes = "no path of the wumpus explains the stenches"
        else:
            sentences = find_contradiction(knowledge) or [error]
            causes = format_list(sentences, max_count=MAX_LISTED_PERCEPTS)
        raise InputError(f"the percepts contradict each other: {causes}") from None


def _parse_room_flag(knowledge: Knowledge, text: str) -> Room:
    with add_error_context("--why"):
        room = Room.parse(text)
        if not knowledge.bounds.contains_room(room):
            raise InputError(f"{room} is outside the {knowledge.bounds} cave")
    return room


def _export_network(knowledge: Knowledge, path: Path, is_quiet: bool) -> dict[str, str]:
    network, evidence = build_cave_network(knowledge)
    assignments = ",".join(f"{name}={state}" for name, state in evidence.items())
    network.description = f"The cave under the rules {knowledge.rules}."
    write_network(network, path)
    if not is_quiet:
        print_note(f"Wrote {path}. These beliefs are its posteriors:")
        print_note(f"  wumpuslab query {quote(str(path))} --given {assignments}")
    return evidence


def _explain_advice(
    knowledge: Knowledge, beliefs: Beliefs, thought: Thought, room: Room | None = None
) -> Derivation:
    """Return the derivation behind an agent's advice.

    Parameters
    ----------
    knowledge, beliefs
        The position and its exact posterior.
    thought
        The agent's thought there. One with proofs is explained by logic, any other by probability.
    room
        The room to derive. By default, for each hazard the frontier room where it is likeliest,
        and for logic the room that the agent heads for.
    """
    frontier = list(knowledge.frontier) or [knowledge.room]
    if thought.proofs:
        destinations = [target for target in thought.route[-1:] if target in frontier]
        parts = [explain_entailment(knowledge, room or (destinations or frontier)[0])]
    else:
        # A certain pit needs no sum, so an uncertain one is the better example.
        pit_room = room or max(frontier, key=lambda other: beliefs.pit[other] % 1)
        wumpus_room = room or max(frontier, key=lambda other: beliefs.wumpus[other])
        parts = [
            explain_pit(knowledge, pit_room, include_frontier=room is None),
            explain_wumpus(knowledge, wumpus_room),
        ]
    if len(parts) == 1:
        return parts[0]
    steps = [
        DerivationStep(f"{part.title}: {step.title.lower()}", step.blocks)
        for part in parts
        for step in part.steps
    ]
    if thought.decision and thought.decision.risk_tolerance is None:
        steps.append(DerivationStep("Expected utilities", _explain_options(thought.decision)))
    return Derivation(f"Beliefs and decision under the rules {knowledge.rules}", steps)


def _explain_options(decision: Decision) -> list[Block]:
    blocks: list[Block] = [
        Formula("EU(a) = Σ_s P(s | a) × U(s)"),
        Paragraph("A utility is the agent's estimate of the points to come, the walk included."),
    ]
    for option, value in zip(decision.options, decision.values, strict=True):
        terms = [(outcome.probability, outcome.utility) for outcome in option.outcomes]
        labels = "; ".join(outcome.label for outcome in option.outcomes)
        blocks += [Calculation(f"EU({option.label})", terms, value), Paragraph(f"({labels})")]
    return blocks


def _serialize_models(knowledge: Knowledge) -> dict[str, Any]:
    """Return the JSON keys that list the frontier's pit configurations given `knowledge`."""
    is_short = len(knowledge.frontier) <= MAX_ENUMERATED_FRONTIER
    max_count = 2**MAX_ENUMERATED_FRONTIER if is_short else MAX_LONG_FRONTIER_MODELS
    distribution = compute_frontier_distribution(knowledge, max_count)
    models = [
        {"pits": [str(pit) for pit in sorted(pits)], "probability": probability}
        for pits, probability in distribution
    ]
    omitted = 0.0 if is_short else max(0.0, 1 - sum(p for _, p in distribution))
    return {"models": models, "omitted_probability": omitted}


def review(
    record: Annotated[Path, Parameter(help="A file from `play --record`.")],
    *,
    all: Annotated[bool, Parameter(help="In a long game, list the best moves too.")] = False,
    json: Json = False,
) -> None:
    """Say what each move cost against the best one, and how much of the score was luck.

    Example: wumpuslab review game.json
    """
    games = read_records(record)
    with add_error_context(record), show_progress("Reviewing") as report_progress:
        reviews = [(game, review_game(game, report_progress)) for game in games]
    if json:
        first, *rivals = (_serialize_review(game, result) for game, result in reviews)
        print_json(first | ({"rivals": rivals} if rivals else {}))
        return
    for index, (game, result) in enumerate(reviews):
        heading = f"{game.agent}; rules: {game.rules}. {JUDGE_DESCRIPTIONS[result.judge]}"
        print("\n" * bool(index) + sanitize_text(heading))
        print_table(
            _build_move_table(game, result, all or len(game.steps) <= MAX_FULLY_LISTED_MOVES)
        )
        print_table(_build_score_table(game, result))


def _build_move_table(game: Record, result: Review, include_best_moves: bool) -> Table:
    rows: list[Row] = [
        {
            "step": str(index),
            "room": f"{step.state.room} {step.state.heading!s:<5}",
            "percept": ", ".join(step.percept.names),
            "played": move.played or "nothing",
            "best": move.best if move.loss else "",
            "to come": format_score(move.value),
            "lost": format_score(move.loss) if move.loss else "",
            "mark": move.mark,
        }
        for index, (step, move) in enumerate(zip(game.steps, result.moves, strict=True))
        if include_best_moves or move.loss
    ]
    omitted_count = len(result.moves) - len(rows)
    note = f"{format_count(omitted_count, 'other move')} lost nothing." if omitted_count else ""
    return Table("Moves", rows, note)


def _build_score_table(game: Record, result: Review) -> Table:
    marks = [move.mark for move in result.moves]
    mark_counts = [f"{mark} × {marks.count(mark)}" for mark in MARK_THRESHOLDS if mark in marks]
    total_label = f"the score ({game.outcome})" if game.outcome else "to expect; it is unfinished"
    parts = {
        "what best play expects": format_score(result.par),
        "skill: lost by its moves": format_score(-result.regret, sign="+"),
        "luck: what the cave held": format_score(result.luck, sign="+"),
        total_label: format_score(result.par - result.regret + result.luck),
    }
    rows: list[Row] = [{"part": part, "points": value} for part, value in parts.items()]
    note = f"Marked: {format_list(mark_counts)}." if mark_counts else ""
    return Table("Skill and luck", rows, note)


def _serialize_review(game: Record, result: Review) -> dict[str, Any]:
    moves = [
        {"step": index, "action": move.played, "best": move.best, "loss": move.loss}
        | {"value": move.value, "mark": move.mark}
        for index, move in enumerate(result.moves)
    ]
    return {
        "agent": game.agent,
        "score": game.score,
        "outcome": game.outcome,
        "judge": result.judge,
        "par": result.par,
        "regret": result.regret,
        "skill": 0 - result.regret,
        "luck": result.luck,
        "moves": moves,
    }


def solve(*, flags: RuleFlags = DEFAULT_RULE_FLAGS, json: Json = False) -> None:
    """The best expected score that any agent can reach, for up to 16 rooms, or 9 with noise.

    Example: wumpuslab solve --rules two-pits
    """
    rules = flags.resolve_rules()
    with show_progress("Solving") as report_progress:
        solution = solver.solve(rules, report_progress)
    if json:
        values = {name: getattr(solution, name) for name in ("value", "gold_rate", "death_rate")}
        print_json(values | {"rules": rules.to_dict()})
        return
    gold, death = format_percent(solution.gold_rate, 3), format_percent(solution.death_rate, 3)
    print(f"The best expected score under {rules} is {solution.value:.6f}.")
    print(f"That play brings the gold home in {gold} of caves, and dies in {death}.")
