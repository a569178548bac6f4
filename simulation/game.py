"""The agent-environment loop: percept, action, transition. Every interface plays through it."""

from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from ..agents import Agent, AgentFactory, Thought
from ..worlds.wumpus import (
    Action,
    Cave,
    GameOutcome,
    Percept,
    Rules,
    State,
    apply_action,
    derive_seed,
    fit_rules_to_cave,
    get_percept,
    sample_sensor_errors,
)
from ..worlds.wumpus.environment import apply_crash

INITIAL_STATE = State()
# With a moving wumpus, recorded beliefs take 24 bytes for each room and step. Above this product of
# room count and step count, thoughts are recorded without `beliefs`. No 32x32 game reaches it.
MAX_RECORDED_ROOM_STEPS = 21_000_000


class AgentCrash(Exception):
    """A user's agent failed to act. The message is its traceback, or else the cause."""


class Step(NamedTuple):
    """One turn, with the state in which the action was chosen."""

    state: State
    percept: Percept
    action: Action | None  # None if the agent crashed, or gave a course's simulator no action
    thought: Thought | None = None
    forced: bool = False  # a script or a person chose the action
    printed: str = ""


@dataclass(frozen=True, repr=False)
class Record:
    """A game, finished or not. Jupyter displays it as a replay."""

    rules: Rules
    cave: Cave
    agent: str
    seed: int
    steps: tuple[Step, ...]
    end: State  # the state after the last step
    error: str = ""  # why the agent crashed

    @property
    def score(self) -> float:
        """The points so far."""
        return self.end.score

    @property
    def outcome(self) -> GameOutcome | None:
        """How the game ended, or None if it is unfinished."""
        return self.end.outcome

    @property
    def actions(self) -> list[Action | None]:
        """The action of each step."""
        return [step.action for step in self.steps]

    def __repr__(self) -> str:
        result = f"{self.outcome or 'unfinished'}, score {self.score:g}, {len(self.steps)} steps"
        return f"<Record of {self.agent}: {result}>"

    def _repr_html_(self) -> str:
        # Jupyter calls this method on the record, whose layer cannot import the frontend's.
        return import_module("..frontend.notebook", __package__).render_record_html(self)


class Game:
    """One agent in one cave.

    Parameters
    ----------
    rules, cave
        The rules, which take the cave's size, and the hidden layout.
    make_agent
        Called with the rules that an agent is told, and a seed. If the agent has a `printed`
        attribute, that text is kept with each step.
    name
        The agent's name in the record.
    seed
        Determines the agent's seed, and any sensor errors or wumpus's path that `cave` lacks.
    record_thoughts
        Whether to call the agent's `thought` at each step.
    """

    def __init__(
        self,
        rules: Rules,
        cave: Cave,
        make_agent: AgentFactory,
        name: str = "agent",
        seed: int = 0,
        record_thoughts: bool = True,
    ) -> None:
        self.rules = fit_rules_to_cave(rules, cave)
        self.cave = sample_sensor_errors(cave, rules, seed)
        self.agent = make_agent(self.rules.agent_rules, derive_seed("agent", seed))
        self.name, self.seed, self.record_thoughts = name, seed, record_thoughts
        self.state = INITIAL_STATE
        self.steps: list[Step] = []
        self.error = ""
        self._proposal: Step | None = None

    @property
    def is_over(self) -> bool:
        """Whether the game has an outcome."""
        return self.state.outcome is not None

    def propose_step(self) -> Step:
        """Return the current percept with the agent's action and thought, without taking it."""
        if self._proposal is None:
            agent, state = self.agent, self.state
            percept = get_percept(self.cave, state)
            action = thought = None
            try:
                action = agent.act(percept)
                if self.record_thoughts:
                    thought = self._limit_thought(agent.thought())
            except AgentCrash as error:
                self.error = str(error) or "the agent crashed"
            fields = state, percept, action, thought, False, getattr(agent, "printed", "")
            self._proposal = tuple.__new__(Step, fields)  # twice as fast as `Step(*fields)`
        return self._proposal

    def _limit_thought(self, thought: Thought | None) -> Thought | None:
        max_step_count = MAX_RECORDED_ROOM_STEPS // self.cave.size.area
        if not (thought and self.cave.motion and self.state.steps >= max_step_count):
            return thought
        note = f"(Beliefs are kept for only the first {max_step_count:,} steps in this cave.)"
        return thought._replace(beliefs=None, reason=f"{thought.reason} {note}".lstrip())

    def play_step(self, forced: Action | None = None) -> Step:
        """Take the agent's action, or `forced` instead, and return the step."""
        step = self.propose_step()
        self._proposal = None
        if forced is not None and not self.error:
            if forced != step.action:
                self._notify_overruled(forced)
            step = step._replace(action=forced, forced=True)
        if self.error:
            step = step._replace(action=None)
            state = self.state = apply_crash(self.rules, self.state)
        else:
            state = self.state = apply_action(self.rules, self.cave, self.state, step.action)
        self.steps.append(step)
        if state.outcome:
            self.agent.game_over(state.score)
        return step

    def _notify_overruled(self, action: Action) -> None:
        try:
            self.agent.overruled(action)
        except AgentCrash as error:
            self.error = str(error) or "the agent crashed"

    def finish(self) -> Record:
        """Play to the end, and return the record."""
        while self.state.outcome is None:
            self.play_step()
        return self.to_record()

    def to_record(self) -> Record:
        """Return the game so far."""
        steps = tuple(self.steps)
        return Record(self.rules, self.cave, self.name, self.seed, steps, self.state, self.error)


def make_persistent_factory(make_agent: AgentFactory) -> AgentFactory:
    """Wrap `make_agent` for repeated tries at one cave, as WSU's simulator plays them.

    A WSU agent is reused, so it keeps its memory. Any other agent is built afresh.
    """
    agent: Agent | None = None

    def get_agent(rules: Rules, seed: int) -> Agent:
        nonlocal agent
        start_next_try = getattr(agent, "start_next_try", None)
        if agent is None or not (start_next_try and start_next_try()):
            agent = make_agent(rules, seed)
        return agent

    return get_agent
