"""The action-value function Q(knowledge, action) of `meu` or `optimal`, for reviewing a game.

An agent compares only sensible goals. A review needs the value of every single action, since a
player may take any of them.
"""

from ..decision import Option, compute_expected_utility
from ..worlds.wumpus import START, Action, Knowledge, Percept, bit
from ..worlds.wumpus.environment import CLIMB, FORWARD, SHOOT
from ..worlds.wumpus.grid import get_next_room
from .estimator import OutcomeValues
from .meu import MeuAgent
from .planning import Goal, entering, make_shot_goal
lazy from . import moving


def compute_action_values(
    agent: MeuAgent, knowledge: Knowledge, played: Action | None = None
) -> dict[Action, float]:
    """Return the expected points to come after each action.

    Parameters
    ----------
    agent
        Plays on after the action.
    knowledge
        The evidence before it.
    played
        If `agent` would take this action too, no other is better, and only its value is returned.
    """
    own_action = agent.make_plan(knowledge).actions[0]
    actions = [own_action] if played == own_action else list(Action)
    if knowledge.is_wumpus_moving:
        values = _compute_moving_values(agent, knowledge, actions)
        return {action: min(value, values[own_action]) for action, value in values.items()}
    return {action: _compute_action_value(agent, knowledge, action) for action in actions}


def _compute_action_value(agent: MeuAgent, knowledge: Knowledge, action: Action) -> float:
    room, heading = knowledge.room, knowledge.heading
    _, beliefs, prospects, decision = agent.evaluate_options(knowledge)
    target = get_next_room(room, heading)
    is_new_room = knowledge.frontier_mask & bit(target) and beliefs.get_existence_probability(
        target
    )
    if action == CLIMB and room == START:
        return agent.rules.gold_reward * knowledge.has_gold - 1
    if action == FORWARD and is_new_room:
        goal = entering(knowledge, target, heading)
    elif action == SHOOT and knowledge.has_arrow and knowledge.wumpus_alive:
        goal = make_shot_goal(knowledge, room, heading)
    else:  # the action brings no evidence
        percept = Percept(bump=not knowledge.visited_mask & bit(target))
        return agent.compute_value(knowledge, knowledge.apply_action(action, percept)) - 1
    prospect = next((p for p in prospects if p.goal == goal), None)
    prospect = prospect or agent.build_prospect(
        goal, beliefs, _estimate_values(agent, knowledge, goal)
    )
    # A sampled estimate can overrate a move that the agent does not consider.
    return min(compute_expected_utility(Option(goal.label, prospect.outcomes)), decision.value)


def _estimate_values(agent: MeuAgent, knowledge: Knowledge, goal: Goal) -> OutcomeValues:
    if not knowledge.gold or (knowledge.has_gold and agent.searches_with_gold):
        beliefs = agent.evaluate_options(knowledge).beliefs
        return agent.get_estimator(knowledge).estimate_values(knowledge, beliefs, [goal])[0]
    # The gold has been seen, so only a walk remains.
    value = agent.compute_value(knowledge, knowledge)
    if goal.action == SHOOT:
        return OutcomeValues(value, value)
    visited = knowledge.visited_mask | bit(goal.target)
    arrived = knowledge._replace(room=goal.target, visited_mask=visited)
    return OutcomeValues(0.0, agent.compute_value(knowledge, arrived), value)


def _compute_moving_values(
    agent: MeuAgent, knowledge: Knowledge, actions: list[Action]
) -> dict[Action, float]:
    """Return the value of each of `actions` by its own rollouts, as each lets the wumpus move."""
    beliefs, estimator = agent.compute_beliefs(knowledge), agent.get_estimator(knowledge)
    room, heading = knowledge.room, knowledge.heading
    # Outside the start room, climbing only waits, as grabbing nothing does.
    effects = [Action.GRAB if a == CLIMB and room != START else a for a in actions]
    goals = [
        Goal(action, room, heading, effect, knowledge.visited_mask)
        for action, effect in zip(actions, effects, strict=True)
    ]
    prospects = moving.build_prospects(estimator, knowledge, beliefs, goals)
    values = {
        action: compute_expected_utility(Option(action, prospect.outcomes))
        for action, prospect in zip(actions, prospects, strict=True)
    }
    if room == knowledge.gold and not knowledge.has_gold and CLIMB in values:
        values[CLIMB] = min(values[CLIMB], values[Action.LEFT])  # it does not take the gold
    return values
