"""The `--json` documents of decisions, diagrams, trips, games, advice and comparisons."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ...decision.options import Decision
lazy from ...agents import Thought
lazy from ...decision.policy import Rule, Solution, compute_outcome_distribution
lazy from ...decision.sensitivity import Information, OptionCurves, TornadoBar
lazy from ...simulation.game import Record, Step
lazy from ...simulation.tournaments import AgentSummary, Difference
lazy from ...simulation.tournaments.standings import Estimate
lazy from ...worlds.flight.advice import Advice, Departure, InformationPlan
lazy from ...worlds.flight.durations import LearnedDuration
lazy from ...worlds.flight.times import format_time
lazy from ...worlds.flight.trip_diagram import Leg
lazy from ...worlds.wumpus import Beliefs, Cave, Size, format_cave, get_wumpus_room, rooms_in
lazy from ..viewmodels.model_text import describe_advice
lazy from .comparison import Comparison, format_conclusion

type JsonObject = dict[str, Any]


def serialize_decision(decision: Decision) -> JsonObject:
    """Return every option with its outcomes, best first, and the choice."""
    options = [
        {
            "label": option.label,
            "expected_utility": value,
            "outcomes": [outcome._asdict() for outcome in option.outcomes],
        }
        for option, value in zip(decision.options, decision.values, strict=True)
    ]
    return {"options": options, "choice": decision.choice.label}


def serialize_policy(solution: Solution) -> JsonObject:
    """Return the value of `solution`, and the rules of each decision."""
    document: JsonObject = {
        "expected_utility": solution.value,
        "decision": solution.first_decision,
        "policy": {name: [*map(_serialize_rule, solution.rules(name))] for name in solution.policy},
    }
    if solution.risk_tolerance is not None:
        document["risk_tolerance"] = solution.risk_tolerance
        document["certainty_equivalent"] = solution.value
        document["mean_utility"] = solution.risk_neutral_value
    if solution.diagram.has_limited_memory:
        document["memory"] = "limited"
    return document


def _serialize_rule(rule: Rule) -> JsonObject:
    labels = (option.label for option in rule.decision.options)
    return {
        "given": rule.given,
        "probability": rule.probability,
        "choice": rule.decision.choice.label,
        "expected_utility": rule.decision.value,
        "options": dict(zip(labels, rule.decision.values, strict=True)),
    }


def serialize_solution(solution: Solution) -> JsonObject:
    """Return the policy, the next decision's options and the distribution of the utility."""
    outcomes = [outcome._asdict() for outcome in compute_outcome_distribution(solution)]
    return (
        serialize_policy(solution) | serialize_decision(solution.decision) | {"outcomes": outcomes}
    )


def serialize_information(
    information: Sequence[Information], prices: Mapping[str, float]
) -> list[JsonObject]:
    """Return each VPI, and whether it exceeds the variable's entry in `prices`."""
    documents = [item._asdict() for item in information]
    for document, item in zip(documents, information, strict=True):
        if (price := prices.get(item.variable)) is not None:
            document |= {"price": price, "worth_it": item.exceeds_price(price)}
    return documents


def serialize_sensitivity(bars: Sequence[TornadoBar]) -> list[JsonObject]:
    """Return the bars of a tornado diagram."""
    return [
        {
            "name": parameter.name,
            "value": parameter.value,
            "range": parameter.plausible_range,
            "expected_utility": [low, high],
            "flips": [flip._asdict() for flip in flips],
            **({"choices": choices} if choices else {}),
        }
        for parameter, low, high, flips, choices in bars
    ]


def serialize_curves(curves: Sequence[OptionCurves]) -> list[JsonObject]:
    """Return each option's value against each varied parameter."""
    return [
        {
            "name": parameter.name,
            "given": case,
            "at": points,
            "options": values,
            "crossings": crossings,
        }
        for parameter, case, points, values, crossings in curves
    ]


def serialize_flight_advice(advice: Advice) -> JsonObject:
    """Return the advised departure, with every other, the window, the timeline and the news."""
    departures, best, (first, last) = advice.departures, advice.best, advice.window
    document = serialize_policy(advice.solution) | _serialize_departure(best)
    if advice.trip.confidence:
        document["confidence"] = advice.trip.confidence
        document["policy"]["leave"][0] |= {"choice": best.label, "expected_utility": best.value}
    return document | {
        "choice": best.label,
        "advice": describe_advice(advice),
        "feasible": advice.feasible,
        "window": [first.label, last.label],
        "timeline": [
            {
                "event": event,
                "usual": format_time(usual),
                "bad": format_time(bad),
                "deadline": None if deadline is None else format_time(deadline),
            }
            for event, usual, bad, deadline in advice.timeline
        ],
        "listed": [_serialize_departure(departures[o.label]) for o in advice.listed.options],
        "information": [_serialize_information_plan(plan) for plan in advice.plans],
        "learned": {kind: _serialize_leg(leg) for kind, leg in advice.trip.legs.items() if leg.log},
        "options": [
            option | _serialize_departure(departures[option["label"]])
            for option in serialize_decision(advice.decision)["options"]
        ],
    }


def _serialize_departure(departure: Departure) -> JsonObject:
    return {
        "label": departure.label,
        "expected_utility": departure.value,
        "p_catch": departure.p_catch,
        "expected_wait": departure.wait,
    }


def _serialize_information_plan(plan: InformationPlan) -> JsonObject:
    return {
        "variable": plan.source,
        "time": None if plan.time is None else format_time(plan.time),
        "value": plan.value,
        "plan": [rule._asdict() for rule in plan.rules],
    }


def _serialize_leg(leg: Leg) -> JsonObject:
    assert leg.log and isinstance(leg.duration, LearnedDuration)
    return {
        "trips": leg.duration.trip_count,
        **{cause: len(lines) for cause, lines in leg.log.excluded_lines.items()},
        "by_hour": leg.duration.by_hour,
        "columns": {role: name for role, name in leg.log.columns._asdict().items() if name},
        "unit": ", ".join(leg.log.units) or "minutes",
        "rows": leg.log.row_count,
        "where": leg.log.conditions,
    }


def print_games(records: Sequence[Record]) -> None:
    """Print one game as an object, or several `records` as a list under `games`.

    The output is streamed step by step, because a large cave's grids add up.
    """
    is_list = len(records) > 1
    sys.stdout.write('{"games": [' if is_list else "")
    for index, record in enumerate(records):
        sys.stdout.write(", " if index else "")
        _print_game(record)
    print("]}" if is_list else "")


def _print_game(record: Record) -> None:
    cave = record.cave
    header = {"agent": record.agent, "score": record.score, "outcome": record.outcome}
    header |= {"seed": record.seed, "rules": record.rules.to_dict(), "cave": format_cave(cave)}
    header |= {"error": record.error} if record.error else {}
    sys.stdout.write(json.dumps(header)[:-1] + ', "steps": [')
    previous: Beliefs | None = None
    belief_text = ""
    for index, step in enumerate(record.steps):
        beliefs = step.thought.beliefs if step.thought else None
        if beliefs != previous:
            previous = beliefs
            belief_text = ", " + json.dumps(beliefs.to_json())[1:-1] if beliefs else ""
        step_text = json.dumps(_serialize_step(step, cave))
        sys.stdout.write(f"{', ' if index else ''}{step_text[:-1]}{belief_text}}}")
    sys.stdout.write("]}")


def _serialize_step(step: Step, cave: Cave) -> JsonObject:
    state = step.state
    values: JsonObject = {"percept": step.percept.names, "action": step.action}
    values |= {"room": str(state.room), "facing": str(state.heading), "score": state.score}
    wumpus_room = cave.motion and str(get_wumpus_room(cave, state))
    optional = {"forced": step.forced, "printed": step.printed, "wumpus_room": wumpus_room}
    values |= {key: value for key, value in optional.items() if value}
    return values | (_serialize_thought(step.thought, cave.size) if step.thought else {})


def _serialize_choice(thought: Thought) -> JsonObject:
    return {"choice": thought.choice, "reason": thought.reason, "route": [*map(str, thought.route)]}


def _serialize_thought(thought: Thought, size: Size) -> JsonObject:
    values = serialize_decision(thought.decision) if thought.decision else {}
    values |= {key: value for key, value in _serialize_choice(thought).items() if value}
    if proofs := thought.proofs:
        values["proved"] = {
            name: [str(room) for room in rooms_in(rooms) if size.contains_room(room)]
            for name, rooms in (("safe", proofs.safe), ("deadly", proofs.deadly))
        }
    if thought.certainties:
        values["certainties"] = {
            name: {str(room): factor for room, factor in factors.items()}
            for name, factors in thought.certainties._asdict().items()
        }
    return values


def serialize_advice(beliefs: Beliefs, thought: Thought) -> JsonObject:
    """Return the exact `beliefs` of a position, with the options and choice of `thought`."""
    options = serialize_decision(thought.decision) if thought.decision else {"options": []}
    return beliefs.to_json() | options | _serialize_choice(thought)


def serialize_comparison(comparison: Comparison) -> JsonObject:
    """Return the standings of `comparison`, with its paired differences and any sweeps."""
    standings = comparison.standings
    document: JsonObject = {
        "rules": standings.caves.rules.to_dict(),
        "exact": standings.exact,
        "caves": None if standings.exact else len(standings.caves),
        "kinds": standings.difficulty_counts,
        "optimum": standings.optimum,
        "regret_judged_by": sorted(standings.judges),
        "agents": {
            name: _serialize_summary(summary, comparison)
            for name, summary in standings.agents.items()
        },
        "differences": [_serialize_difference(pair, comparison) for pair in standings.differences],
        "verdict": format_conclusion(standings),
    }
    if comparison.sweeps:
        document["sweeps"] = [
            {
                "rule": sweep.name,
                "points": [
                    {"value": value} | serialize_comparison(Comparison(point))
                    for value, point in sweep.points
                ],
            }
            for sweep in comparison.sweeps
        ]
    return document


def _serialize_summary(summary: AgentSummary, comparison: Comparison) -> JsonObject:
    crashes = [
        {
            "games": crash.game_count,
            "cave": crash.first_result.cave,
            "cause": crash.cause,
            "traceback": crash.first_result.error,
            "command": comparison.format_replay_command(crash.first_result),
        }
        for crash in summary.crashes
    ]
    return _serialize_estimate(summary.score) | {
        "gold_rate": summary.gold_rate,
        "death_rate": summary.death_rate,
        "crash_rate": summary.crash_rate,
        "games": summary.games or None,
        "outcomes": summary.outcomes,
        "steps": summary.steps,
        "thinking_seconds": summary.play_seconds,
        "share_of_optimum": comparison.standings.get_optimum_fraction(summary.name),
        "regret": summary.regret and _serialize_estimate(summary.regret),
        "by_kind": summary.mean_by_difficulty,
        "crashes": crashes,
        "imports_our_agents": comparison.builtin_imports[summary.name],
        "same_scores_as": comparison.list_tied_agents(summary.name),
        "status": summary.status,
        "problem": summary.problem or None,
        "student_id": summary.entrant.student_id or None,
    }


def _serialize_difference(pair: Difference, comparison: Comparison) -> JsonObject:
    caves, tries = comparison.standings.caves, comparison.standings.tries
    contrasts = [
        {
            "cave": caves.get_label(cave_index),
            "kind": difficulty,
            "a": a,
            "b": b,
            "command": comparison.format_play_command(cave_index, pair.a, pair.b, tries=tries),
        }
        for cave_index, difficulty, a, b in pair.contrasts
    ]
    return {
        "a": pair.a,
        "b": pair.b,
        **_serialize_estimate(pair.score),
        "by_regret": pair.regret and _serialize_estimate(pair.regret),
        "by_kind": pair.by_difficulty,
        "widest": contrasts,
    }


def _serialize_estimate(estimate: Estimate) -> JsonObject:
    if not estimate.is_defined:
        return {"mean": None, "interval": None}
    return {"mean": estimate.mean, "interval": estimate.interval}
