"""Per-move regret: the expected points that each action gave up against the best one.

The judge is the reference agent whose action values are used, and `par` is its expected score.
`luck` is the residual: score = par − regret + luck. Against optimal action values it has mean 0, so
mean regret estimates an agent's shortfall without the variance of where the gold lay.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import fsum
from typing import Literal, NamedTuple

from ..utils.progress import ProgressCallback
from ..worlds.wumpus import Action, GameOutcome, Knowledge, Rules
from .game import Record
lazy from ..agents.action_values import compute_action_values
lazy from ..agents.meu import MeuAgent
lazy from ..agents.solver import OptimalAgent, compute_optimum, has_optimum

Judge = Literal["optimal", "meu"]  # the agent whose action values are used

MARK_THRESHOLDS = {"blunder": 0.1, "mistake": 0.025, "inaccuracy": 0.005}  # of the gold's reward
MIN_MARKED_LOSS = 3  # points
ROUNDING_TOLERANCE = 1e-6


class MoveReview(NamedTuple):
    """The evaluation of one action."""

    played: Action | None
    best: Action  # the action played, if none was better
    value: float  # the points still to come, with best play from here
    loss: float  # the expected points that the action gave up
    mark: str  # a key of MARK_THRESHOLDS, or ""


class Review(NamedTuple):
    """The evaluation of one game."""

    judge: Judge
    moves: list[MoveReview]
    par: float  # the optimum, or else meu's expected utility after the first percept
    regret: float  # the sum of the losses
    luck: float


def review_game(
    record: Record, progress: ProgressCallback | None = None, allow_solving: bool = True
) -> Review:
    """Return the regret of each action in a game, by optimal values where they exist.

    Parameters
    ----------
    record
        The game, finished or not.
    progress
        Called during solving, or else after each action.
    allow_solving
        False to use `meu`'s values under any rules.
    """
    optimum = compute_optimum(record.rules.agent_rules, progress) if allow_solving else None
    judge = "meu" if optimum is None else "optimal"
    moves: list[MoveReview] = []
    for move in _review_moves(record, judge):
        moves.append(move)
        if progress and judge == "meu":
            progress(len(moves), len(record.steps))
    if not moves:
        return Review(judge, moves, optimum or 0.0, 0.0, 0.0)
    par, regret = moves[0].value if optimum is None else optimum, fsum(m.loss for m in moves)
    score = record.score
    if not record.outcome:  # count what the unfinished game can still expect
        score = record.steps[-1].state.score + moves[-1].value - moves[-1].loss
    return Review(judge, moves, par, regret, score - par + regret)


def compute_regret(record: Record) -> float:
    """Return the total regret of the game in `record`."""
    moves = _review_moves(record, select_judge(record.rules.agent_rules))
    return round(fsum(move.loss for move in moves), 6)


def select_judge(rules: Rules) -> Judge:
    """Return the agent whose action values review games under `rules`."""
    return "optimal" if has_optimum(rules) else "meu"


def _review_moves(record: Record, judge: Judge) -> Iterator[MoveReview]:
    knowledge, last_action = Knowledge.at_start(record.rules.agent_rules), None
    is_cut_off = record.outcome in (GameOutcome.TIMEOUT, GameOutcome.CRASHED)
    for step_count, step in enumerate(record.steps, 1):
        knowledge, last_action = knowledge.after(last_action, step.percept), step.action
        values = _get_action_values(knowledge, judge, step.action)
        best = max(values, key=values.__getitem__)
        if is_cut_off and step_count == len(record.steps):  # all that was to come is lost
            value = record.score - step.state.score
        else:
            value = values[step.action] if step.action else values[best] - 1
        if (loss := values[best] - value) < ROUNDING_TOLERANCE:
            yield MoveReview(step.action, step.action or best, values[best], 0.0, "")
        else:
            mark = _classify_loss(loss, record.rules)
            yield MoveReview(step.action, best, values[best], loss, mark)


def _classify_loss(loss: float, rules: Rules) -> str:
    for mark, fraction in MARK_THRESHOLDS.items():
        if loss >= max(fraction * rules.gold_reward, MIN_MARKED_LOSS):
            return mark
    return ""


@lru_cache(maxsize=2**15)
def _get_action_values(
    knowledge: Knowledge, judge: Judge, played: Action | None
) -> dict[Action, float]:
    agent = (OptimalAgent if judge == "optimal" else MeuAgent)(knowledge.rules)
    return compute_action_values(agent, knowledge, played)
