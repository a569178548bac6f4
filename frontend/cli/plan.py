"""`wumpuslab plan`: solve an MDP or a POMDP."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ...errors import InputError, add_error_context
from ...utils.outputs import GIF, check_outputs
from .model_options import Explain, ModelView, Seed
from .output import (
    EXPORT_OUTPUTS,
    OUTPUT_GROUP,
    Force,
    Json,
    ThemeFlag,
    export_derivation,
    is_derivation_path,
    print_derivation,
    print_json,
    print_written,
    serialize_derivation,
    show_progress,
)
lazy from ...decision.mdp import MDP, MdpSolution
lazy from ...decision.mdp_solvers import (
    DEFAULT_TOLERANCE,
    evaluate_policy,
    find_policy_changes,
    solve_mdp,
)
lazy from ...decision.pomdp_solver import DEFAULT_GAP, DEFAULT_TIME_LIMIT_SECONDS, solve_pomdp
lazy from ...formats.schemas import parse_number
lazy from ...worlds.processes import ProcessFile, read_process
lazy from ..reports import plan_report
lazy from ..reports.json_output import serialize_decision
lazy from ..reports.plain_text import print_lines
lazy from .views import export_plan, show_plan

MAX_WALK_STEP_COUNT = 100_000
MAX_EXPLAINED_ITERATION_COUNT = 100
DEFAULT_EXPLAINED_ITERATION_COUNT = 2


def plan(
    model: Annotated[
        str, Parameter(help="A .toml, .pomdp or .mdp file, or grid-4x3, machine or tiger.")
    ],
    /,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    step_reward: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    slip: float | None = None,
    method: Literal[
        "auto", "value-iteration", "policy-iteration", "modified-policy-iteration"
    ] = "auto",
    tolerance: Annotated[float | None, Parameter(alias="--gap")] = None,
    time_limit: float | None = None,
    policy: tuple[str, ...] = (),
    state: tuple[str, ...] = (),
    explain: Explain = False,
    iterations: int | None = None,
    vary: str | None = None,
    walk: int = 0,
    seed: Seed = 0,
    view: ModelView = "none",
    theme: ThemeFlag = "dark",
    export: Annotated[Path | None, Parameter(group=OUTPUT_GROUP)] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """The optimal policy of a Markov decision process, fully or partially observable.

    Example: wumpuslab plan grid-4x3 --discount 0.9 --explain --state 3,3

    Parameters
    ----------
    discount
        From 0 to 1, in place of the file's.
    horizon
        Stop after this many steps.
    step_reward
        The reward of a move in a grid.
    slip
        The probability that a move in a grid goes sideways.
    method
        The algorithm for an MDP.
    tolerance
        The largest error of an MDP's values (1e-8), or the gap between a POMDP's bounds (0.001).
    time_limit
        Seconds after which a POMDP's bounds are given as they stand (10).
    policy
        Evaluate this policy: STATE=ACTION, repeated. An ACTION alone is for every other state.
    state
        Give this state's Q-values, and explain only the states named.
    iterations
        Explain this many Bellman updates (2). It implies --explain.
    vary
        Find where the policy changes with discount, step-reward, slip or rewards.STATE.ACTION.
        Add =LOW:HIGH for the range.
    walk
        Simulate this many steps of the policy.
    export
        Write a picture (.png, .svg, .gif, .html) or the derivation (.md, .tex; .html if --explain).
    """
    if not 0 <= walk <= MAX_WALK_STEP_COUNT:
        raise InputError(f"--walk must be from 0 to {MAX_WALK_STEP_COUNT:,}, not {walk}")
    explain = explain or iterations is not None
    iterations = DEFAULT_EXPLAINED_ITERATION_COUNT if iterations is None else iterations
    if not 0 <= iterations <= MAX_EXPLAINED_ITERATION_COUNT:
        raise InputError(f"--iterations must be from 0 to {MAX_EXPLAINED_ITERATION_COUNT}")
    if policy and (vary or method != "auto"):
        flag = "--vary" if vary else "--method"
        raise InputError(f"--policy evaluates a fixed policy, so it cannot go with {flag}")
    process = read_process(model)
    check_outputs([(export, (GIF, *EXPORT_OUTPUTS))], [process.path], force)
    needs_derivation = explain or is_derivation_path(export, explain)
    process = process.override_settings(
        discount=discount, horizon=horizon, step_reward=step_reward, slip=slip
    )
    states = [process.mdp.find_state(name) for name in state]
    if isinstance(process.model, MDP):
        _reject_flags("a POMDP", time_limit=time_limit is not None)
        with show_progress("Planning") as progress:
            tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
            solution = (
                evaluate_policy(process.model, _parse_policy(policy), tolerance)
                if policy
                else solve_mdp(process.model, method, tolerance, progress)
            )
        result, lines = _report_mdp(process, solution, states, vary, json)
        uses_policies = method == "policy-iteration"
        derivation = (
            plan_report.explain_mdp_solution(solution, states, iterations, uses_policies)
            if needs_derivation
            else None
        )
    else:
        _reject_flags("an MDP", method=method != "auto", policy=policy, state=state, vary=vary)
        gap = DEFAULT_GAP if tolerance is None else tolerance
        with show_progress("Planning") as progress:
            seconds = DEFAULT_TIME_LIMIT_SECONDS if time_limit is None else time_limit
            solution = solve_pomdp(process.model, gap, seconds, progress)
        result = serialize_decision(solution.decide(process.mdp.start))
        result |= plan_report.serialize_pomdp_solution(solution)
        lines = [*plan_report.describe_pomdp_solution(solution, gap)]
        derivation = plan_report.explain_pomdp_solution(solution) if needs_derivation else None
    if walk:
        result["walk"] = plan_report.list_walk_steps(solution, walk, seed)
        lines += plan_report.describe_walk(result["walk"])
    if export:
        if derivation and is_derivation_path(export, explain):
            export_derivation(derivation, export)
        else:
            export_plan(export, solution, process.grid, theme, seed, next(iter(states), None))
        print_written(export)
    if json:
        print_json(result | serialize_derivation(derivation))
    elif view != "none":
        show_plan(solution, process.grid, view, theme, seed, next(iter(states), None))
    else:
        if derivation and explain:
            print_derivation(derivation)
            print()
        print_lines(lines)


def _report_mdp(
    process: ProcessFile, solution: MdpSolution, states: list[int], vary: str | None, is_json: bool
) -> tuple[dict[str, Any], list[str]]:
    """Return the JSON object and the lines of text, with Q-values in `states` and thresholds."""
    result = plan_report.serialize_mdp_solution(solution) if is_json else {}
    lines = [*plan_report.describe_mdp_solution(solution, process.grid)]
    for state in states:
        decision = serialize_decision(solution.decide(state))
        result.setdefault("decisions", {})[solution.mdp.states[state]] = decision
        lines += plan_report.describe_q_values(solution, state)
    if vary:
        with add_error_context("--vary"), show_progress("Varying") as progress:
            name, _, bounds = vary.partition("=")
            parameter = process.select_parameter(name.strip())
            if bounds:
                low, _, high = bounds.partition(":")
                if not (low and high and parse_number(low) < parse_number(high)):
                    raise InputError(f"the range {bounds!r:.40} must be LOW:HIGH, with LOW < HIGH")
                parameter = parameter._replace(low=parse_number(low), high=parse_number(high))
            changes = find_policy_changes(parameter, progress)
        result["changes"] = [change._asdict() for change in changes]
        lines += plan_report.describe_policy_changes(parameter, changes)
    return result, lines


def _parse_policy(assignments: tuple[str, ...]) -> dict[str, str]:
    policy: dict[str, str] = {}
    for assignment in assignments:
        state, _, action = (part.strip() for part in assignment.rpartition("="))
        if policy.setdefault(state or "*", action) != action:
            raise InputError(f"--policy gives two actions for {state or 'every other state'}")
    return policy


def _reject_flags(model_kind: str, **flags: object) -> None:
    for name, is_given in flags.items():
        if is_given:
            raise InputError(f"--{name.replace('_', '-')} applies only to {model_kind}")
