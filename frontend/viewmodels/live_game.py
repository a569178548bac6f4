"""Watched games: their configuration, a thread for each, and the playback position that they share.

An agent plays ahead of the view on its own thread, so that no view ever blocks on it.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from secrets import randbelow
from threading import Condition, Thread
from typing import NamedTuple

from ...agents import Thought, is_built_in
from ...errors import InputError
from ...simulation.entrants import Entrant, make_names_unique, resolve_entrant
from ...simulation.game import Game, Record, Step, make_persistent_factory
from ...simulation.submissions.protocol import Limits
from ...worlds.wumpus import (
    Action,
    Cave,
    Rules,
    State,
    apply_action,
    fit_rules_to_cave,
    generate_cave,
    sample_sensor_errors,
)
from .game_state import GameHistory, summarize_review
from .key_bindings import MAX_TICK_SECONDS, change_speed
lazy from ...agents.utility import UtilityAgent

HUMAN, ADVICE_AGENT = "human", "meu"
MAX_AGENT_COUNT, MAX_TRY_COUNT = 4, 1000
SEED_RANGE = 100_000  # a generated seed is short enough to copy from a projector
PREFETCH_STEP_COUNT = 200  # a game's thread sleeps once it is this far ahead of the view
SHUTDOWN_TIMEOUT_SECONDS = 0.3

PREDICTION_FRACTION = 0.45  # of a step's time on screen, spent in its predict phase
MAX_PREDICTION_SPEED = 4  # above this many steps a second, playback skips the predict phase


class Player(NamedTuple):
    """An agent or a human, with the number of tries that it gets in the cave."""

    name: str
    entrant: Entrant  # for a human, the agent that gives advice
    is_human: bool = False
    tries: int = 1

    @contextmanager
    def open_game(self, start: Record) -> Generator[Game]:
        """Yield a live game in which the actions of `start` have been replayed."""
        with self.entrant.open_factory() as factory:
            if self.tries > 1:
                factory = make_persistent_factory(factory)
            arguments = start.rules, start.cave, factory, start.agent, start.seed
            for _ in range(self.tries - 1):
                Game(*arguments, record_thoughts=False).finish()
            game = Game(*arguments)
            _replay_actions(game, start)
            yield game


@dataclass(frozen=True)
class GameConfig:
    """Everything needed to start, or restart, the games of several agents in one cave."""

    title: str
    rules: Rules
    cave: Cave
    seed: int
    agents: tuple[str, ...]  # as written on the command line
    limits: Limits = field(default_factory=Limits)
    tries: int = 1

    def create_players(self) -> list[Player]:
        """Resolve `agents`, or raise `InputError` if they cannot play side by side."""
        if len(self.agents) > MAX_AGENT_COUNT:
            raise InputError(f"{len(self.agents)} agents, but {MAX_AGENT_COUNT} fit side by side")
        if not 1 <= self.tries <= MAX_TRY_COUNT:
            raise InputError(f"tries must be from 1 to {MAX_TRY_COUNT}, not {self.tries}")
        human_indices = [i for i, name in enumerate(self.agents) if name.casefold() == HUMAN]
        if len(human_indices) > 1:
            raise InputError("only one of the agents can be human")
        names = [name for name in self.agents if name.casefold() != HUMAN]
        entrants = make_names_unique([resolve_entrant(name, self.limits) for name in names])
        players = [Player(entrant.name, entrant, tries=self.tries) for entrant in entrants]
        for index in human_indices:
            players.insert(index, Player(HUMAN, resolve_entrant(ADVICE_AGENT), is_human=True))
        return players

    def create_initial_record(self, player: Player) -> Record:
        """Return the game of `player` before its first action."""
        cave = sample_sensor_errors(self.cave, self.rules, self.seed)
        rules = fit_rules_to_cave(self.rules, cave)
        return Record(rules, cave, player.name, self.seed, (), State())

    def generate_random_config(self, rules: Rules | None = None) -> GameConfig:
        """Return the same agents in a new random cave, under `rules` or the current ones."""
        rules, seed = rules or self.rules, generate_seed()
        cave = generate_cave(rules, seed)
        return replace(self, title=format_seed_title(seed), rules=rules, cave=cave, seed=seed)

    @staticmethod
    def from_records(records: Sequence[Record], title: str) -> GameConfig:
        """Return the configuration of `records`, with `meu` in place of any user's agent.

        A record only names its agent, so code that it names is never executed.
        """
        names = (record.agent.partition(" (")[0] for record in records)
        agents = (name if name == HUMAN or is_built_in(name) else ADVICE_AGENT for name in names)
        return GameConfig(title, records[0].rules, records[0].cave, records[0].seed, tuple(agents))


def generate_seed() -> int:
    return randbelow(SEED_RANGE)


def format_seed_title(seed: int) -> str:
    return f"seed {seed}"


def _replay_actions(game: Game, record: Record) -> None:
    for action in record.actions:
        if not game.is_over:
            game.play_step(action)
    if game.state != record.end:
        cause = game.error.strip().rpartition("\n")[2] or "it reached a different state"
        raise InputError(f"{record.agent} could not replay the same actions: {cause}")


def finish_game(
    start: Record,
    player: Player,
    moves: Iterable[Action] = (),
    progress: Callable[[int], None] = lambda step_count: None,
) -> Record:
    """Play a game to its end with no view.

    Parameters
    ----------
    start
        The steps already taken.
    player
        Takes the remaining steps.
    moves
        The actions of a human player, whose game stops when they are exhausted.
    progress
        Called with the step count after each step.
    """
    if start.outcome:
        return start
    with player.open_game(start) as game:
        human_actions = iter(moves)
        while not game.is_over:
            action = next(human_actions, None) if player.is_human else None
            if player.is_human and action is None:
                break
            game.play_step(action)
            progress(len(game.steps))
        record = game.to_record()
    return replace(record, steps=start.steps + record.steps[len(start.steps) :])


class BackgroundGame(GameHistory):
    """A game that `player` continues from `start` on a daemon thread, so that no view blocks.

    With no `player` it is a recording, and has no thread.
    """

    def __init__(self, start: Record, player: Player | None = None) -> None:
        super().__init__(start)
        self.player = player
        self.is_human = bool(player and player.is_human)
        self.original: BackgroundGame | None = None  # the game that a "what if" branched from
        self.failure: Exception | None = None  # the controller raises it on the main thread
        self._action_queue: list[Action] = []
        self._prefetch_limit: float = PREFETCH_STEP_COUNT
        self._is_closed = False
        self._condition = Condition()
        self._play_thread: Thread | None = None
        self._review_thread: Thread | None = None
        if player and not start.outcome:
            self.pending_step_index = self.last_index
            self._play_thread = Thread(target=self._play_game, args=(start, player), daemon=True)
            self._play_thread.start()

    @property
    def is_running(self) -> bool:
        """Whether more steps can still be appended."""
        return bool(self._play_thread) and not (self.is_over or self._is_closed)

    @property
    def is_busy(self) -> bool:
        """Whether one of its threads has work to do."""
        if self.is_over:
            return bool(self._review_thread and self._review_thread.is_alive())
        return self.is_running and (self.pending_step_index is not None or self._can_step())

    def run_review(self) -> None:
        """Set `review_summary`, on the calling thread."""
        self.review_summary = summarize_review(self.build_record())

    def start_review(self) -> None:
        """Once the game is over, set `review_summary` on a background thread."""
        if self.is_over and not self._review_thread:
            self._review_thread = Thread(target=self._try_review, daemon=True)
            self._review_thread.start()

    def prefetch_steps(self, step_index: float) -> None:
        """Let the agent play until `PREFETCH_STEP_COUNT` steps after `step_index`."""
        with self._condition:
            self._prefetch_limit = step_index + PREFETCH_STEP_COUNT
            self._condition.notify()

    def queue_action(self, action: Action) -> None:
        """Submit a human player's `action`."""
        with self._condition:
            self._action_queue.append(action)
            self._condition.notify()

    def create_branch(self, step_index: int, action: Action, player: Player) -> BackgroundGame:
        """Return the game in which `action` is forced at `step_index` and `player` continues."""
        prefix, step = self.build_record(step_index), self.steps[step_index]
        steps = (*prefix.steps, step._replace(action=action, forced=True))
        end = apply_action(self.rules, self.cave, step.state, action)
        branch = BackgroundGame(replace(prefix, steps=steps, end=end), player)
        branch.original = self.original or self
        branch.captions = {i: text for i, text in self.captions.items() if i <= step_index}
        return branch

    def close(self) -> None:
        """Stop this game's thread, and that of the game that it branched from."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        if self.original:
            self.original.close()

    def join_thread(self) -> None:
        """After `close`, wait briefly for the thread to terminate a user's agent process."""
        if self._play_thread:
            self._play_thread.join(SHUTDOWN_TIMEOUT_SECONDS)

    def _can_step(self) -> bool:
        return bool(self._action_queue) if self.is_human else self.last_index < self._prefetch_limit

    def _try_review(self) -> None:
        try:
            self.run_review()
        except Exception as error:
            self.failure = error

    def _play_game(self, start: Record, player: Player) -> None:
        try:
            with player.open_game(start) as game:
                if not game.steps and isinstance(game.agent, UtilityAgent):
                    self._preview_beliefs(game.agent)
                while not (game.is_over or self._is_closed):
                    self._play_step(game)
        except Exception as error:
            self.failure, self.pending_step_index, self._is_closed = error, None, True

    def _preview_beliefs(self, agent: UtilityAgent) -> None:
        """Show the first beliefs while the agent decides, which takes seconds with empty caches."""
        step = self.steps[0]
        beliefs = agent.compute_beliefs(agent.knowledge.after(None, step.percept))
        self.steps[0] = step._replace(thought=Thought(beliefs))

    def _play_step(self, game: Game) -> None:
        self.set_proposal(game.propose_step())
        with self._condition:
            self._condition.wait_for(lambda: self._is_closed or self._can_step())
        if not self._is_closed:
            step = game.play_step(self._action_queue[0] if self.is_human else None)
            self.error = game.error
            self.append_step(step, game.state)
            del self._action_queue[:1]


def start_live_games(config: GameConfig) -> list[BackgroundGame]:
    """Start one game for each agent of `config`."""
    players = config.create_players()
    return [BackgroundGame(config.create_initial_record(player), player) for player in players]


class Playback:
    """One step index over several `games`, advancing by `speed` steps a second while playing.

    A game that has ended stays at its last step. Under a moving wumpus a step has two phases,
    as a filter has: `is_predicting` is true in the first.
    """

    def __init__(self, games: Sequence[BackgroundGame], speed: float) -> None:
        self.games = list(games)
        self.speed = speed
        self.is_playing = self.is_predicting = False
        self.stop_at_disagreement = self.has_paused_at_disagreement = False
        self.pause_steps: set[int] = set()  # a scenario's captions pause playback here
        self._target_index: float = 0  # can be beyond the steps computed so far
        self._step_fraction = 0.0  # of the current step's time that has elapsed
        self._agreed_step_count = self._max_viewed_index = 0

    @property
    def last_index(self) -> int:
        """The last step that every game can show."""
        running = [game.last_index for game in self.games if game.is_running]
        return min(running) if running else max(game.last_index for game in self.games)

    @property
    def step_index(self) -> int:
        return int(min(self._target_index, self.last_index))

    @property
    def is_finished(self) -> bool:
        is_running = any(game.is_running for game in self.games)
        return self.step_index == self.last_index and not is_running

    @property
    def is_waiting_for_human(self) -> bool:
        humans = (game for game in self.games if game.is_human and game.is_running)
        return any(game.last_index <= self.step_index for game in humans)

    @property
    def disagreement(self) -> int | None:
        """The first step at which the agents' actions or goals differ, if it is known."""
        step_count = min(game.last_index for game in self.games) if len(self.games) > 1 else 0
        while self._agreed_step_count < step_count:
            steps = [game.steps[self._agreed_step_count] for game in self.games]
            routes = (step.thought.route for step in steps if step.thought)
            goals = {route[-1] for route in routes if route}
            if len({step.action for step in steps}) > 1 or len(goals) > 1:
                return self._agreed_step_count
            self._agreed_step_count += 1
        return None

    def get_last_visible_index(self, game: BackgroundGame) -> int:
        """Return the last step of `game` that its timeline may show, hiding prefetched steps."""
        viewed = max(self._max_viewed_index, self.step_index)
        return min(viewed, game.last_index) if game.player else game.last_index

    def is_over_at(self, step_index: int) -> bool:
        return all(game.is_over and game.last_index <= step_index for game in self.games)

    def has_prediction_at(self, step_index: int) -> bool:
        """Return whether any game has a predict phase at `step_index`."""
        return any(
            game.build_snapshot(step_index).has_prediction
            for game in self.games
            if game.rules.wumpus_move_probability and step_index <= game.last_index
        )

    def replace_game(self, index: int, game: BackgroundGame, step_index: int) -> None:
        """Replace the game at `index` with `game`, and go to `step_index`."""
        self.games[index] = game
        self.set_position(step_index)
        self._agreed_step_count, self._max_viewed_index = 0, step_index
        self.has_paused_at_disagreement = False

    def set_position(self, step_index: float) -> None:
        """Go to the update phase of `step_index`, without pausing."""
        if step_index < self._agreed_step_count:
            self.has_paused_at_disagreement = False
        self._max_viewed_index = max(self._max_viewed_index, self.step_index)
        self._target_index, self.is_predicting = max(step_index, 0), False
        for game in self.games:
            game.prefetch_steps(self._target_index)

    def seek_step(self, step_index: float) -> None:
        """Pause at the update phase of `step_index`."""
        self.is_playing = False
        self.set_position(step_index)

    def seek_end(self) -> None:
        self.seek_step(inf)

    def pause_playback(self) -> None:
        self.seek_step(self.step_index)

    def move_position(self, direction: int) -> None:
        """Pause at the next phase (`direction` +1) or the previous one (−1)."""
        index = self.step_index
        if direction > 0 and self.is_predicting:
            self.seek_step(index)
        elif direction > 0:
            self.seek_step(min(index + 1, self.last_index + (not self.is_waiting_for_human)))
            self.is_predicting = self.step_index > index and self.has_prediction_at(index + 1)
        elif not self.is_predicting and self.has_prediction_at(index):
            self.seek_step(index)
            self.is_predicting = True
        else:
            self.seek_step(index - 1)

    def toggle_playing(self) -> None:
        """Pause in the current phase, or play; a finished game restarts."""
        self.is_playing, self._step_fraction = not self.is_playing, 0.5
        was_predicting = self.is_predicting and not self.is_playing
        self.set_position(0 if self.is_playing and self.is_finished else self.step_index)
        self.is_predicting = was_predicting
        if self.step_index == self.disagreement:
            self.has_paused_at_disagreement = True

    def change_speed(self, direction: int) -> None:
        self.speed = change_speed(self.speed, direction)

    def advance_time(self, seconds: float) -> None:
        """Advance by `seconds`, pausing at a caption, the first disagreement or the end."""
        if not self.is_playing:
            return
        if any(game.pending_step_index == self.step_index for game in self.games):
            self._step_fraction = 0  # a step's time starts once its thought has arrived
            return
        self._step_fraction += min(seconds, MAX_TICK_SECONDS) * self.speed
        self._pause_at_disagreement()
        while self.is_playing and self._step_fraction >= 1 and self.step_index < self.last_index:
            self._step_fraction -= 1
            self.set_position(self.step_index + 1)
            self.is_playing = self.step_index not in self.pause_steps
            self._pause_at_disagreement()
        self._step_fraction = min(self._step_fraction, 1)
        self.is_playing = self.is_playing and not self.is_finished
        self.is_predicting = (
            self.is_playing
            and self.speed <= MAX_PREDICTION_SPEED
            and self._step_fraction < PREDICTION_FRACTION
            and self.has_prediction_at(self.step_index)
        )

    def _pause_at_disagreement(self) -> None:
        is_armed = self.stop_at_disagreement and not self.has_paused_at_disagreement
        if is_armed and self.step_index == self.disagreement:
            self.is_playing, self.has_paused_at_disagreement = False, True


type Curve = tuple[tuple[int, float], ...]  # (step index, points)


class ScoreCurves(NamedTuple):
    score: Curve
    expected: Curve  # the final score, as the agent expected it at each step


def compute_expected_score(step: Step) -> float | None:
    """Return the final score that the agent expects at `step`, if it has a `Decision`."""
    if step.state.outcome:
        return step.state.score
    decision = step.thought.decision if step.thought else None
    return step.state.score + decision.value if decision else None


def sample_score_curves(game: BackgroundGame, last_index: int, max_points: int) -> ScoreCurves:
    """Return the curves of `game` up to `last_index`, with about `max_points` points in all."""
    stride = 1 + game.last_index // max_points
    indices = sorted({*range(0, last_index, stride), max(last_index - 1, 0), last_index})
    steps = [(index, game.steps[index]) for index in indices]
    scores = tuple((index, step.state.score) for index, step in steps)
    if not any(step.thought and step.thought.decision for _, step in steps):
        return ScoreCurves(scores, ())
    expected = ((index, compute_expected_score(step)) for index, step in steps)
    return ScoreCurves(scores, tuple((i, value) for i, value in expected if value is not None))


def compute_score_range(gold_reward: float, charts: Iterable[ScoreCurves]) -> tuple[float, float]:
    """Return a range that covers `charts`, 0 and `gold_reward`, so that it seldom changes."""
    values = [points for curves in charts for curve in curves for _, points in curve]
    return min([*values, 0]), max(*values, gold_reward, 1)
