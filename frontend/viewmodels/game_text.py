"""The sentences about a game's step, and its quiz, which every view shares.

The quiz asks only for numbers that a student can calculate by hand. Whatever depends on search is
supplied: the utility of each outcome always, and its probability too where the frontier is too
long to enumerate, the size is hidden or the wumpus moves.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ...decision import Option
from ...utils.text import format_count, format_list, format_signed, sanitize_text
from ...worlds.wumpus import DEATHS, Action, Cave, GameOutcome, Room, Rules, rooms_in
from ...worlds.wumpus.grid import format_room
from ..formatting import format_amount, format_probability, get_value_label
from .game_state import GameSnapshot, Layer
from .live_game import HUMAN, Playback
lazy from ...worlds.wumpus.configurations import MostProbableCave

MAX_NAMED_PITS, MAX_LISTED_ROOMS = 4, 30
OUTCOME_NAMES = {
    GameOutcome.GOLD: "Home with the gold",
    GameOutcome.LEFT: "Left without the gold",
    GameOutcome.PIT: "Fell into a pit",
    GameOutcome.WUMPUS: "Eaten by the wumpus",
    GameOutcome.TIMEOUT: "Out of time",
    GameOutcome.CRASHED: "Crashed",
}
ACTION_NAMES: dict[Action | None, str] = {
    Action.FORWARD: "go forward",
    Action.LEFT: "turn left",
    Action.RIGHT: "turn right",
}
LAYER_NAMES = {
    Layer.PIT: "P(pit)",
    Layer.WUMPUS: "P(wumpus)",
    Layer.GOLD: "P(gold)",
    Layer.RISK: "P(death)",
}
HUMAN_PROMPT = (
    "Your move",
    "↑ goes forward, ← and → turn. G grabs, S shoots, C climbs. A gives advice.",
)

QUIZ_HEADLINE = "What next?"
MAX_ENUMERATED_ROOMS = 5  # 32 pit configurations
MAX_PROBABILITY_QUESTIONS, MAX_ENTAILMENT_QUESTIONS, MAX_OPTION_QUESTIONS = 3, 4, 4


class Caveat(NamedTuple):
    """A qualification of the numbers in the rooms, in two lengths."""

    brief: str
    full: str


def format_headline(snapshot: GameSnapshot) -> str:
    """Return the agent's choice, or how the game ended."""
    if snapshot.state.outcome:
        return OUTCOME_NAMES[snapshot.state.outcome]
    if snapshot.is_thinking:
        return "Thinking…"
    if snapshot.error:
        return "The agent fails here"
    action = snapshot.step.action
    choice = snapshot.thought.choice or ACTION_NAMES.get(action, action) or "no action"
    if snapshot.agent == HUMAN:
        return f"Advice: {choice}"
    return sanitize_text(choice[0].upper() + choice[1:])


def is_failure(snapshot: GameSnapshot) -> bool:
    """Return whether the game of `snapshot` ended in a crash, a death or a timeout."""
    return bool(snapshot.error) or snapshot.state.outcome in (*DEATHS, GameOutcome.TIMEOUT)


def format_reason(snapshot: GameSnapshot) -> str:
    """Return the reason for the choice, the last line of a traceback, or the final score."""
    if snapshot.error:
        return sanitize_text(snapshot.error.strip().rpartition("\n")[2])
    if snapshot.is_over:
        actions = format_count(snapshot.step_index, "action")
        return f"It scored {format_amount(snapshot.state.score)} in {actions}."
    return sanitize_text(snapshot.thought.reason)


def format_progress(playback: Playback, is_quiz: bool) -> tuple[str, str]:
    """Return "step N" of `playback`, and "of M" unless M is unknown or `is_quiz`."""
    is_known = not is_quiz and not any(game.is_running for game in playback.games)
    return f"step {playback.step_index:,}", f"of {playback.last_index:,}" if is_known else ""


def format_pose(snapshot: GameSnapshot) -> str:
    return f"in {snapshot.state.room} facing {snapshot.state.heading}"


def format_percepts(snapshot: GameSnapshot) -> str:
    return ", ".join(snapshot.step.percept.names) or "none"


def format_next_action(snapshot: GameSnapshot) -> str:
    """Return the action of `snapshot`, labeled as the agent's own, forced or a human's."""
    step = snapshot.step
    if step.action is None or snapshot.error:
        return ""
    if not step.forced:
        return f"next: {step.action}" if snapshot.thought.choice else ""
    return f"{'played' if snapshot.agent == HUMAN else 'forced'}: {step.action}"


def format_filter_phases(snapshot: GameSnapshot) -> tuple[str, str]:
    """Return the labels of the filter's predict and update phases at this step."""
    evidence = "stench" if snapshot.step.percept.stench else "no stench"
    return "predict", "update" if snapshot.is_prediction else f"update: {evidence}"


def list_output_lines(snapshot: GameSnapshot) -> list[str]:
    """Return what a user's agent printed at this step, and then its traceback."""
    text = "\n".join(filter(None, [snapshot.step.printed.rstrip(), snapshot.error.rstrip()]))
    return [sanitize_text(line.expandtabs(4)) for line in text.splitlines()]


def get_caveat(snapshot: GameSnapshot) -> Caveat | None:
    """Return what a reader of the rooms' numbers must know, if anything."""
    thought = snapshot.thought
    if thought.beliefs and not thought.beliefs.exact:
        return Caveat("≈ approximate", "≈ P(pit) is approximate here")
    if thought.beliefs and thought.beliefs.particle_count and thought.beliefs.wumpus_alive:
        particles = format_count(thought.beliefs.particle_count, "particle")
        return Caveat(particles, f"P(wumpus) from {particles}")
    if thought.certainties and not thought.beliefs:
        return Caveat("certainty factors", "certainty factors, not probabilities")
    if thought.proofs and thought.proofs.contradiction:
        return Caveat("contradiction", "the percepts contradict each other")
    return None


def format_rooms(rooms: Iterable[Room]) -> str:
    """Return at most `MAX_LISTED_ROOMS` of `rooms`, separated by spaces."""
    return " ".join(map(format_room, islice(rooms, MAX_LISTED_ROOMS))) or "none"


def group_frontier_by_status(snapshot: GameSnapshot) -> dict[str, list[Room]]:
    """Return the frontier's rooms, grouped by what the knowledge base entails."""
    proofs, frontier = snapshot.thought.proofs, snapshot.frontier_mask
    if proofs is None:
        return {}
    masks = {
        "Entailed safe": frontier & proofs.safe,
        "Entailed deadly": frontier & proofs.deadly,
        "Unknown": frontier & ~proofs.safe & ~proofs.deadly,
    }
    return {title: list(rooms_in(mask)) for title, mask in masks.items()}


def describe_cave(cave: Cave | MostProbableCave, wumpus_room: Room) -> dict[str, str]:
    """Return a phrase for the gold and the pits of `cave`, and for its wumpus in `wumpus_room`."""
    pits = format_count(len(cave.pits), "pit")
    if 0 < len(cave.pits) <= MAX_NAMED_PITS:
        rooms = format_list(map(format_room, sorted(cave.pits)))
        pits = f"{'a pit' if len(cave.pits) == 1 else 'pits'} in {rooms}"
    return {
        "gold": f"the gold in {format_room(cave.gold)}",
        "wumpus": f"the wumpus in {format_room(wumpus_room)}",
        "pit": pits,
    }


def describe_hypothesis(snapshot: GameSnapshot, hypothesis: MostProbableCave) -> str:
    """Return the posterior probability of `hypothesis`, and its size if the agent cannot see it."""
    size = "" if snapshot.knowledge.rules.size else f"{hypothesis.size} cave, "
    probability = format_signed(hypothesis.probability, ".3g")
    return f"{size}P = {probability if hypothesis.probability else 'under 1e-300'}; others may tie"


class Question(NamedTuple):
    prompt: str
    givens: str = ""  # values that the answer needs, and that cannot be calculated by hand


class Quiz(NamedTuple):
    premises: str  # the rules
    belief_questions: list[Question]
    decision_questions: list[Question]


def build_quiz(snapshot: GameSnapshot) -> Quiz:
    """Return the quiz for `snapshot`, in an order that does not reveal the answers."""
    is_enumerable = _is_enumerable(snapshot)
    return Quiz(
        _describe_rules(snapshot.rules),
        _list_belief_questions(snapshot, is_enumerable),
        _list_decision_questions(snapshot, is_enumerable),
    )


def list_quiz_lines(quiz: Quiz) -> list[str]:
    """Return each question of `quiz` as one line of text."""
    questions = quiz.belief_questions + quiz.decision_questions
    return [f"{prompt}, given {givens}" if givens else prompt for prompt, givens in questions]


def _is_enumerable(snapshot: GameSnapshot) -> bool:
    """Return whether the agent's beliefs are an exact posterior with few enough terms."""
    knowledge, beliefs = snapshot.knowledge, snapshot.thought.beliefs
    rules = knowledge.rules
    if not (beliefs and beliefs.exact and rules.size) or rules.wumpus_move_probability:
        return False
    undecided = snapshot.frontier_mask & ~(0 if rules.sensor_error else knowledge.pit_free_mask)
    return undecided.bit_count() <= MAX_ENUMERATED_ROOMS


def _list_belief_questions(snapshot: GameSnapshot, is_enumerable: bool) -> list[Question]:
    knowledge, frontier = snapshot.knowledge, snapshot.frontier_mask
    if snapshot.get_status(snapshot.state.room):
        rooms = islice(rooms_in(frontier), MAX_ENTAILMENT_QUESTIONS)
        if snapshot.rules.wumpus_move_probability:  # that depends on percepts no longer on the map
            return [Question(f"Is no pit in {format_room(room)} entailed?") for room in rooms]
        return [Question(f"Is {format_room(room)} entailed safe?") for room in rooms]
    if not is_enumerable:
        return []
    # Rooms whose answer is not 0 come first.
    rooms = [*rooms_in(frontier & ~knowledge.pit_free_mask)] or [*rooms_in(frontier)]
    pairs = [(Layer.PIT, room) for room in rooms]
    if knowledge.stench_mask and knowledge.wumpus_alive:
        candidates = rooms_in(frontier & knowledge.wumpus_candidates)
        pairs[MAX_PROBABILITY_QUESTIONS - 1 :] = [(Layer.WUMPUS, room) for room in candidates]
    return [
        Question(f"P({layer} in {format_room(room)})")
        for layer, room in pairs[:MAX_PROBABILITY_QUESTIONS]
        if snapshot.list_layers(layer)
    ]


def _list_decision_questions(snapshot: GameSnapshot, is_enumerable: bool) -> list[Question]:
    decision = snapshot.thought.decision
    if decision is None:
        is_logical = snapshot.get_status(snapshot.state.room)
        return [Question("Can it go on with no risk?" if is_logical else "Guess its next action")]
    symbol, tolerance = "EU", ""
    if decision.risk_tolerance is not None:
        symbol = "CE"
        tolerance = f"a risk tolerance of {format_amount(decision.risk_tolerance)}"
    questions: list[Question] = []
    certain_values: list[str] = []
    for option in sorted(decision.options[:MAX_OPTION_QUESTIONS], key=lambda option: option.label):
        name = f"{symbol}({sanitize_text(option.label)})"
        if len(option.outcomes) == 1:
            certain_values.append(f"{name} = {format_amount(option.outcomes[0].utility)}")
        else:
            questions.append(Question(name, _describe_outcomes(option, is_enumerable)))
    givens = ", ".join(filter(None, [*certain_values, tolerance]))
    return [*questions, Question(f"The greatest {get_value_label(decision)}", givens)]


def _describe_outcomes(option: Option, is_enumerable: bool) -> str:
    terms = (
        f"U({sanitize_text(label)}) = {format_amount(utility)}"
        + ("" if is_enumerable else f" with P = {format_probability(probability)}")
        for label, probability, utility in option.outcomes
    )
    return ", ".join(terms)


def _describe_rules(rules: Rules) -> str:
    if rules.pit_count is not None:
        pits = f"The cave has exactly {format_count(rules.pit_count, 'pit')}"
    else:
        pits = f"A room has a pit with probability {rules.pit_probability:g}"
        if rules.max_pits is not None:
            pits += f", with at most {format_count(rules.max_pits, 'pit')}"
    sentences = [pits, "The wumpus and the gold each start in any room but [1,1], equally likely"]
    if rules.sensor_error:
        sentences.append(f"A reading is wrong with probability {rules.sensor_error:g}")
    if rules.wumpus_move_probability:
        sentences.append(f"The wumpus moves with probability {rules.wumpus_move_probability:g}")
    return ". ".join(sentences) + "."
