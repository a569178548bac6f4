"""What `plan` prints: values and policies, Bellman updates as sums, thresholds and walks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...decision.mdp import MDP, NO_ACTION, Floats, Indices, MdpSolution, name_policy
from ...decision.mdp_solvers import MdpParameter, PolicyChange, iterate_policies, iterate_values
from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
    Table,
    format_cell,
)
from ...utils.text import format_columns, format_count, format_list, format_signed
lazy from ...decision.pomdp import PomdpSolution
lazy from ...worlds.gridworld import GridWorld

ARROWS = "↑→↓←"  # in the order of `gridworld.MOVES`
MAX_PRINTED_STATE_COUNT = 60
MAX_PRINTED_GRID_WIDTH = 12
MAX_EXPLAINED_STATE_COUNT = 12
MAX_BELIEF_STATE_COUNT = 4
MAX_TERM_COUNT = 40


def describe_mdp_solution(solution: MdpSolution, grid: GridWorld | None) -> Iterator[str]:
    """Yield lines with the values and the policy of `solution`, drawn on `grid` if it fits."""
    mdp, values, policy = solution.mdp, solution.value_array, solution.policy_array
    horizon = f", horizon {mdp.horizon:,}" if mdp.horizon else ""
    yield f"{mdp.name}: {format_count(len(values), 'state')}, discount {mdp.discount:.15g}{horizon}"
    accuracy = f"error at most {solution.error_bound:.1e}" if solution.error_bound else "exact"
    iterations = format_count(solution.iteration_count, "iteration")
    yield f"{solution.method.replace('-', ' ').capitalize()}: {iterations}, {accuracy}."
    yield ""
    if (
        grid
        and grid.is_wall.shape[1] <= MAX_PRINTED_GRID_WIDTH
        and len(grid.is_wall) <= MAX_PRINTED_STATE_COUNT
    ):
        yield from format_columns(_tabulate_grid(grid, values, policy))
    else:
        names = [*mdp.actions, "(terminal)"]
        rows = [
            (mdp.states[index], _format_value(values[index]), names[action])
            for index, action in enumerate(policy[:MAX_PRINTED_STATE_COUNT].tolist())
        ]
        yield from format_columns(
            [("state", "value", "first action" if horizon else "action"), *rows]
        )
        if len(values) > len(rows):
            yield f"  … and {len(values) - len(rows):,} more states, which --json gives"
    yield f"\nExpected utility from the start: {_format_value(values @ mdp.start)}"


def _tabulate_grid(grid: GridWorld, values: Floats, policy: Indices) -> Iterator[list[str]]:
    def format_grid_cell(state: int, terminal_reward: float) -> str:
        if state < 0:
            return "  ########"
        if policy[state] == NO_ACTION:
            return f"  exit {format_signed(terminal_reward, '+g')}"
        return f"{ARROWS[policy[state]]} {_format_value(values[state])}"

    for y, states in reversed([*enumerate(grid.state_grid.tolist())]):
        yield [str(y + 1), *map(format_grid_cell, states, grid.terminal_rewards[y], strict=True)]
    yield ["", *(f"  {x + 1}" for x in range(grid.is_wall.shape[1]))]


def _format_value(value: Any) -> str:
    return format_signed(float(value), ",.6f" if abs(value) < 1000 else ",.2f")


def describe_q_values(solution: MdpSolution, state: int) -> Iterator[str]:
    """Yield lines with the Q-value of each action in `state`."""
    decision = solution.decide(state)
    yield f"\nQ-values in {solution.mdp.states[state]}"
    pairs = zip(decision.options, decision.values, strict=True)
    yield from format_columns((option.label, _format_value(value)) for option, value in pairs)


def serialize_mdp_solution(solution: MdpSolution) -> dict[str, Any]:
    """Return the JSON object of `solution`."""
    mdp = solution.mdp
    result: dict[str, Any] = {
        "values": solution.values,
        "policy": solution.policy,
        "value": float(solution.value_array @ mdp.start),
        "discount": mdp.discount,
        "horizon": mdp.horizon,
        "method": solution.method,
        "iterations": solution.iteration_count,
        "error_bound": solution.error_bound,
    }
    if mdp.horizon:
        result["policies"] = [name_policy(mdp, policy) for policy in solution.stage_policies]
    return result


def explain_mdp_solution(
    solution: MdpSolution, states: Sequence[int], iteration_count: int, uses_policies: bool
) -> Derivation:
    """Return the first iterations from the start, and the Bellman equations at the solution.

    Parameters
    ----------
    solution
        The solved model.
    states
        The states to show. By default, the first few that are not terminal.
    iteration_count
        How many iterations to write out.
    uses_policies
        Whether they are those of policy iteration, and not of value iteration.
    """
    mdp = solution.mdp
    active_states = np.flatnonzero(~mdp.is_terminal)
    introduction: list[Block] = [
        Formula("Q(s, a) = Σ_s′ P(s′ | s, a) (R(s, a, s′) + γ V(s′))"),
        Formula(f"V(s) = max Q(s, a), with γ = {mdp.discount:g}"),
    ]
    if not states and len(states := active_states[:MAX_EXPLAINED_STATE_COUNT].tolist()) < len(
        active_states
    ):
        introduction.append(
            Paragraph(f"These are the first {len(states)} states; --state chooses others.")
        )
    if solution.method == "policy-evaluation":
        introduction[1] = Formula(f"V(s) = Q(s, π(s)), with γ = {mdp.discount:g}")
        values = solution.value_array if solution.next_values is None else solution.next_values
        equations = [_explain_q_values(mdp, s, values)[solution.policy_array[s]] for s in states]
        steps = [DerivationStep("The policy's equations", equations)]
    else:
        explain = (
            _explain_policy_iteration
            if uses_policies and not mdp.horizon
            else _explain_value_iteration
        )
        steps = [
            *islice(explain(mdp, states), min(iteration_count, mdp.horizon or iteration_count))
        ]
        if not mdp.horizon:
            blocks = _explain_update(mdp, states, solution.value_array, solution.policy_array, "V")
            steps.append(DerivationStep("At the solution, an update changes nothing", blocks))
    return Derivation(f"Bellman updates for {mdp.name}", [DerivationStep("", introduction), *steps])


def _explain_value_iteration(mdp: MDP, states: Sequence[int]) -> Iterator[DerivationStep]:
    values = mdp.terminal_values
    for number, iteration in enumerate(iterate_values(mdp), 1):
        blocks = _explain_update(mdp, states, values, iteration.policy, f"V{number}")
        source = f"V{number - 1}" if number > 1 else "V0, which is 0 until a terminal state"
        yield DerivationStep(f"Iteration {number}, from {source}", blocks)
        values = iteration.values


def _explain_policy_iteration(mdp: MDP, states: Sequence[int]) -> Iterator[DerivationStep]:
    for number, (values, policy, *_) in enumerate(iterate_policies(mdp), 1):
        rows = [(mdp.states[s], mdp.actions[int(policy[s])], float(values[s])) for s in states]
        blocks = [
            Table(("state", "action", "V"), rows, "Evaluation: the solution of V(s) = Q(s, π(s))"),
            Paragraph("Improvement: each state takes the action of greatest Q-value."),
            *(
                calculation
                for s in states
                for calculation in _explain_q_values(mdp, s, values).values()
            ),
        ]
        yield DerivationStep(f"Policy {number}", blocks)


def _explain_update(
    mdp: MDP, states: Sequence[int], values: Floats, policy: Indices, name: str
) -> list[Block]:
    blocks: list[Block] = []
    for state in states:
        state_name, action_name = mdp.states[state], mdp.actions[policy[state]]
        label = f"{name}({state_name}) = Q({state_name}, {action_name})"
        blocks += _explain_q_values(mdp, state, values).values()
        blocks.append(Calculation(label, [], mdp.decide(state, values).value))
    return blocks


def _explain_q_values(mdp: MDP, state: int, values: Floats) -> dict[int, Formula]:
    """Return the sum for each Q(`state`, a) under `values`, by action index."""
    decision = mdp.decide(state, values)
    discount = "" if mdp.discount == 1 else f"{mdp.discount:g} × "
    formulas: dict[int, Formula] = {}
    for option, q_value in zip(decision.options, decision.values, strict=True):
        action = mdp.actions.index(option.label)
        terms = [
            f"{format_cell(p)} × ({format_cell(reward)} {'−' if values[successor] < 0 else '+'} "
            f"{discount}{format_cell(abs(float(values[successor])))})"
            for successor, p, reward in mdp.list_outcomes(state, action)
        ]
        expression = " + ".join(terms[:MAX_TERM_COUNT]) + " + …" * (len(terms) > MAX_TERM_COUNT)
        label = f"Q({mdp.states[state]}, {option.label})"
        formulas[action] = Formula(f"{label} = {expression} = {format_cell(q_value)}")
    return dict(sorted(formulas.items()))


def describe_policy_changes(
    parameter: MdpParameter, changes: Iterable[PolicyChange]
) -> Iterator[str]:
    """Yield lines with each of `changes` in the policy as `parameter` rises."""
    low, high, value = map(format_signed, (parameter.low, parameter.high, parameter.value))
    rows = [
        (
            f"at {format_signed(change.at, '.5g')}",
            format_list(
                (f"{state}: {old} → {new}" for state, (old, new) in change.actions.items()),
                max_count=4,
            ),
        )
        for change in changes
    ]
    verb = "changes" if rows else "does not change"
    yield f"\nAs {parameter.name} rises from {low} to {high} (it is {value} now), the policy {verb}"
    yield from format_columns(rows)


def describe_pomdp_solution(solution: PomdpSolution, gap: float) -> Iterator[str]:
    """Yield lines with the bounds of `solution`, whose target was `gap`, and the first decision."""
    pomdp, mdp = solution.pomdp, solution.pomdp.mdp
    sizes = [
        format_count(len(mdp.states), "state"),
        format_count(len(pomdp.observations), "observation"),
    ]
    yield f"{mdp.name}: {', '.join(sizes)}, discount {mdp.discount:.15g}"
    vector_count = format_count(len(solution.alpha_vectors), "alpha vector")
    yield f"Point-based value iteration: {vector_count}."
    bounds = _format_value(solution.lower_bound), _format_value(solution.upper_bound)
    yield f"\nThe optimal value at the initial belief is from {bounds[0]} to {bounds[1]}."
    if solution.upper_bound - solution.lower_bound > gap:
        yield f"Their gap was still above {gap:g} at the time limit; see --time-limit."
    decision = solution.decide(mdp.start)
    pairs = zip(decision.options, decision.values, strict=True)
    yield ""
    yield from format_columns(
        [("action", "expected utility"), *((o.label, _format_value(v)) for o, v in pairs)]
    )
    yield f"\nChoice: {decision.choice.label}"


def serialize_pomdp_solution(solution: PomdpSolution) -> dict[str, Any]:
    """Return the JSON object of `solution`."""
    mdp = solution.pomdp.mdp
    pairs = zip(solution.alpha_actions.tolist(), solution.alpha_vectors.tolist(), strict=True)
    return {
        "lower_bound": solution.lower_bound,
        "upper_bound": solution.upper_bound,
        "discount": mdp.discount,
        "seconds": solution.seconds,
        "states": list(mdp.states),
        "alpha_vectors": [{"action": mdp.actions[a], "values": vector} for a, vector in pairs],
    }


def explain_pomdp_solution(solution: PomdpSolution) -> Derivation:
    """Return the Bellman update of `solution` at the initial belief."""
    pomdp, mdp = solution.pomdp, solution.pomdp.mdp
    introduction = [
        Formula("Q(b, a) = R(b, a) + Σ_o P(o | b, a) γ V(b′)"),
        Paragraph(
            f"The belief b is {_format_belief(mdp, mdp.start)}. Filtering gives b′, "
            f"V(b′) is the greatest α · b′ among the alpha vectors, and γ = {mdp.discount:g}."
        ),
    ]
    steps, decision = [DerivationStep("", introduction)], solution.decide(mdp.start)
    for option, q_value in zip(decision.options, decision.values, strict=True):
        action, rows = mdp.actions.index(option.label), list[tuple[str, float, str, float]]()
        for observation, probability, _ in option.outcomes:
            belief = pomdp.update_belief(mdp.start, action, pomdp.observations.index(observation))
            rows.append(
                (
                    observation,
                    probability,
                    _format_belief(mdp, belief),
                    solution.compute_value(belief),
                )
            )
        terms = [
            (float(pomdp.reward_vectors[action] @ mdp.start),),
            *((p, mdp.discount, v) for _, p, _, v in rows),
        ]
        blocks = [
            Table(("o", "P(o | b, a)", "b′", "V(b′)"), rows),
            Calculation(f"Q(b, {option.label})", terms, q_value),
        ]
        steps.append(DerivationStep(option.label, blocks))
    return Derivation(f"The first decision in {mdp.name}", steps)


def _format_belief(mdp: MDP, belief: Floats) -> str:
    """Return the most probable states of `belief`, in the model's order."""
    states = sorted(np.argsort(-belief, kind="stable")[:MAX_BELIEF_STATE_COUNT].tolist())
    parts = [f"{mdp.states[state]} {belief[state]:.3g}" for state in states if belief[state] > 0]
    return ", ".join(parts) + (", …" if np.count_nonzero(belief) > len(parts) else "")


def list_walk_steps(
    solution: MdpSolution | PomdpSolution, step_count: int, seed: int
) -> list[dict[str, Any]]:
    """Return up to `step_count` steps of the policy of `solution` under `seed`, as JSON objects."""
    if isinstance(solution, MdpSolution):
        states, actions = solution.mdp.states, solution.mdp.actions
        return [
            {
                "state": states[state],
                "action": actions[action],
                "next_state": states[successor],
                "reward": reward,
            }
            for state, action, successor, reward in islice(solution.simulate_walk(seed), step_count)
        ]
    mdp = solution.pomdp.mdp
    return [
        {
            "state": mdp.states[step.state],
            "belief": _format_belief(mdp, step.belief),
            "action": mdp.actions[step.action],
            "expected_utility": step.decision.value,
            "observation": solution.pomdp.observations[step.observation],
            "reward": step.reward,
        }
        for step in islice(solution.simulate_walk(seed), step_count)
    ]


def describe_walk(steps: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the `steps` of `list_walk_steps` as a table."""
    headers = [["step", *(key.replace("_", " ") for key in step)] for step in steps[:1]]
    rows = [
        [str(number), *(v if isinstance(v, str) else format_signed(v) for v in step.values())]
        for number, step in enumerate(steps, 1)
    ]
    yield ""
    yield from format_columns([*headers, *rows])
