"""The findings of one `compare`, in no one format: its conclusion, tables and games to replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from math import ceil, floor, log10
from typing import NamedTuple

from ...simulation.tournaments import AgentSummary, CaveFiles, Difference, GameResult, Standings
from ...simulation.tournaments.standings import Estimate
from ...utils.text import format_count, format_list, format_percent
from ...worlds.wumpus import GameOutcome
from ...worlds.wumpus.difficulty import CaveDifficulty
from .command_lines import format_command_line, format_limit_flags, format_rule_flags
lazy from ...simulation.submissions.source_analysis import find_builtin_agent_imports
lazy from ...simulation.tournaments.aggregation import CalibrationBin
lazy from ...simulation.tournaments.sweeps import SweepResult

MAX_AGENTS_FOR_ALL_PAIRS = 8  # with more, only neighbors in rank are compared
MAX_LISTED_NAMES = 4
MAX_LISTED_CRASHES = 3  # causes, for each agent
# A difference below this fraction of its margin of error says nothing about the sample size needed.
MIN_INFORMATIVE_RATIO = 0.2
DIFFICULTY_DESCRIPTIONS = {
    CaveDifficulty.SAFE: "winnable safely",
    CaveDifficulty.ARROW: "winnable with the arrow",
    CaveDifficulty.GAMBLE: "winnable by a gamble",
    CaveDifficulty.UNWINNABLE: "unwinnable",
}

type SweepResults = Sequence[SweepResult]
type Row = Mapping[str, str | None]  # by heading; a column that is None in every row is left out

DIFFICULTY_HEADINGS = {
    CaveDifficulty.SAFE: "safely",
    CaveDifficulty.ARROW: "by the arrow",
    CaveDifficulty.GAMBLE: "by a gamble",
    CaveDifficulty.UNWINNABLE: "not at all",
}
JUDGE_DESCRIPTIONS = {"optimal": "the optimal values", "meu": "meu's estimates, which favor meu"}
MAX_SWEEP_AGENT_COUNT = 6


class Table(NamedTuple):
    title: str
    rows: Sequence[Row]
    note: str = ""

    @property
    def headings(self) -> list[str]:
        headings = self.rows[0] if self.rows else {}
        return [name for name in headings if any(row.get(name) is not None for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        headings = self.headings
        return [[row.get(name) or "" for name in headings] for row in self.rows]


class GameReference(NamedTuple):
    """A remark about a game, with the command that replays it."""

    text: str
    command: str = ""
    traceback: str = ""


@dataclass(frozen=True)
class Comparison:
    """Everything that the reports of one run show."""

    standings: Standings
    sweeps: SweepResults = ()

    @property
    def setting(self) -> str:
        """The caves and rules, in one line."""
        standings, caves = self.standings, self.standings.caves
        if standings.exact:
            return f"Every cave, exactly; rules: {caves.rules}"
        tries = f", {standings.tries} tries at each" if standings.tries > 1 else ""
        if isinstance(caves, CaveFiles):
            rules = caves.rules if len(caves.list_rules()) == 1 else "each cave's own"
            return f"{format_count(len(caves), 'cave file')}{tries}; rules: {rules}"
        count = format_count(len(caves), "cave")
        return f"{count} of seed {caves.seed}{tries}; rules: {caves.rules}"

    @cached_property
    def pairs(self) -> list[Difference]:
        """The differences to show, each with the better agent first."""
        names = [summary.name for summary in self.standings.ranking]
        is_small = len(names) <= MAX_AGENTS_FOR_ALL_PAIRS
        pairs = combinations(names, 2) if is_small else pairwise(names)
        return [self.standings.difference(a, b) for a, b in pairs]

    @cached_property
    def builtin_imports(self) -> dict[str, list[str]]:
        """By name, what each submission imports from the built-in agents."""
        submissions = {name: s.entrant.submission for name, s in self.standings.agents.items()}
        return {
            name: find_builtin_agent_imports(submission.sources) if submission else []
            for name, submission in submissions.items()
        }

    def list_tied_agents(self, name: str) -> list[str]:
        """Return the agents that scored the same as `name` in every cave, as a copy would."""
        standings = self.standings
        return [other for other in standings.agents if standings.is_always_tied(name, other)]

    def format_play_command(self, cave_index: int, *names: str, tries: int = 1) -> str:
        """Return the command that plays the agents `names` in the cave at `cave_index`.

        `tries` is the number of games in that cave. A Python object has no command.
        """
        instance = self.standings.caves[cave_index]
        entrants = [self.standings.agents[name].entrant for name in names]
        if not all(entrant.argument for entrant in entrants):
            return ""
        arguments = ["play", *([instance.path] if instance.path else [])]
        arguments += [token for entrant in entrants for token in ("--agent", entrant.argument)]
        arguments += ["--seed", str(instance.seed)]
        flags = format_rule_flags(instance.rules.agent_rules if instance.path else instance.rules)
        arguments += flags[2:] if flags[1] == "textbook" and not instance.path else flags
        arguments += ["--tries", str(tries)] if tries > 1 else []
        arguments += next((format_limit_flags(e.limits) for e in entrants if e.submission), [])
        return format_command_line(arguments)

    def format_replay_command(self, result: GameResult) -> str:
        """Return the command that plays the game of `result` again."""
        cave_index = result.seed - self.standings.caves.get_seed(0)
        return self.format_play_command(cave_index, result.agent, tries=result.attempt)

    def list_contrasts(self, max_pair_count: int) -> list[GameReference]:
        """Return the caves where agents differ most: four for the first pair, one for others."""
        standings = self.standings
        references: list[GameReference] = []
        for index, pair in enumerate([p for p in self.pairs if p.contrasts][:max_pair_count]):
            wins = [cave for cave in pair.contrasts if cave.a > cave.b]
            losses = [cave for cave in pair.contrasts if cave.a < cave.b]
            for cave_index, difficulty, a, b in wins[:1] if index else wins[:2] + losses[:2]:
                label = standings.caves.get_label(cave_index)
                scores = f"{pair.a} {a:,.10g}, {pair.b} {b:,.10g}"
                text = f"Cave {label}, {DIFFICULTY_DESCRIPTIONS[difficulty]}: {scores}"
                command = self.format_play_command(
                    cave_index, pair.a, pair.b, tries=standings.tries
                )
                references.append(GameReference(text, command))
        return references

    def list_problems(self) -> list[GameReference]:
        """Return the agents that were not run, their crashes, and imports of built-in agents."""
        references: list[GameReference] = []
        for name, summary in self.standings.agents.items():
            references += self._list_crashes(summary)
            if imports := self.builtin_imports[name]:
                text = f"{name} imports one of our agents: {format_list(imports)}"
                references.append(GameReference(text))
        return references

    def _list_crashes(self, summary: AgentSummary) -> list[GameReference]:
        crashes = sorted(summary.crashes[:MAX_LISTED_CRASHES], key=lambda crash: crash.is_forfeit)
        if summary.problem and not crashes:
            return [GameReference(f"{summary.name} was not run: {summary.problem}")]
        references: list[GameReference] = []
        for crash in crashes[:1] if summary.problem else crashes:
            result, games = crash.first_result, format_count(crash.game_count, "game")
            if crash.is_forfeit:
                references.append(GameReference(f"{summary.name} lost {games}: {crash.cause}"))
                continue
            text = f"{summary.name} crashed in {games}, first in cave {result.cave}:"
            if summary.problem:
                text = f"{summary.name} was not run, since it never made a move:"
            references.append(GameReference(text, self.format_replay_command(result), result.error))
        return references


def format_score(value: float, decimals: int = 1, sign: str = "") -> str:
    """Format a number of points. With `sign` "+", a positive number shows its sign.

    >>> format_score(-0.01), format_score(1234.56), format_score(3, sign="+")
    ('0.0', '1,234.6', '+3.0')
    """
    return f"{value:{sign}z,.{decimals}f}"


def format_conclusion(standings: Standings) -> str:
    """Return who is best and by how much, or that the games cannot tell."""
    if not standings.ranking:
        return "No agent could be run."
    best, *others = standings.ranking
    if not others:
        return f"{best.name} averages {_format_estimate(best.score, standings)}."
    leads = [standings.difference(best.name, other.name) for other in others]
    conclusion = _describe_leads(leads, standings)
    is_undecided = not standings.exact and any(not lead.score.sign for lead in leads)
    if is_undecided and best.regret:
        return f"{conclusion} {_describe_regret(standings)}"
    return conclusion


def _describe_leads(leads: list[Difference], standings: Standings) -> str:
    best = leads[0].a
    undecided = [lead for lead in leads if not lead.score.sign]
    if not undecided:
        subject = f"{best} is the best. It beats" if len(leads) > 1 else f"{best} beats"
        return f"{subject} {leads[0].b} by {_format_estimate(leads[0].score, standings)}."
    names = _format_names([lead.b for lead in undecided])
    rest = f" {best} beats the rest." if len(undecided) < len(leads) else ""
    caves = format_count(len(standings.caves), "cave")
    if standings.exact:
        return f"{best} ties exactly with {names}.{rest}"
    if not any(lead.contrasts for lead in undecided):
        return f"{caves} cannot tell {best} from {names}: they scored the same in each.{rest}"
    low, high = map(format_score, undecided[0].score.interval)
    rival = "" if len(undecided) == 1 else f" with {undecided[0].b}"
    interval = f"the difference{rival} may be anything from {low} to {high} points a game"
    advice = _suggest_sample_size(undecided[0].score, len(standings.caves))
    return f"{caves} cannot tell {best} from {names}: {interval}.{advice}{rest}"


def _describe_regret(standings: Standings) -> str:
    best, second, *_ = sorted(standings.ranking, key=lambda summary: summary.regret or ())
    lead = standings.difference(best.name, second.name).regret
    if not (lead and lead.sign):
        return f"Regret cannot tell {best.name} from {second.name} either."
    measure = "regret as meu judges it" if "meu" in standings.judges else "regret"
    amount = _format_estimate(lead, standings)
    return f"By {measure}, {best.name} is ahead of {second.name} by {amount}."


def _format_estimate(estimate: Estimate, standings: Standings) -> str:
    if standings.exact:
        return f"exactly {format_score(estimate.mean, 3)} points a game"
    mean, low, high = map(format_score, estimate)
    return f"{mean} points a game (95% interval {low} to {high})"


def _suggest_sample_size(difference: Estimate, cave_count: int) -> str:
    """Return how many caves detect a difference of the observed size with 80% power."""
    margin = difference.high - difference.mean
    if abs(difference.mean) <= MIN_INFORMATIVE_RATIO * margin:
        return ""
    required_count = 2 * cave_count * (margin / difference.mean) ** 2
    unit = 10 ** floor(log10(required_count))
    rounded_count = ceil(required_count / unit) * unit
    return f" A gap of the size seen takes about {rounded_count:,} caves to show."


def _format_names(names: list[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], f"{len(names) - MAX_LISTED_NAMES + 1} others"]
    return format_list(names, "or")


def build_score_table(standings: Standings) -> Table:
    """Return each agent's mean score in `standings`, with its confidence interval."""

    def build_row(summary: AgentSummary) -> Row:
        fraction, seconds = standings.get_optimum_fraction(summary.name), summary.play_seconds
        return {
            "agent": summary.name,
            "mean": _format_mean(summary.score, standings),
            "95% interval": _format_interval(summary.score, standings),
            "of optimum": None if fraction is None else f"{fraction:z.{1 + standings.exact}%}",
            "regret": _format_margin(summary.regret),
            "steps": None if summary.steps is None else format_score(summary.steps),
            "ms a game": None if seconds is None else format_score(1000 * seconds, 2),
        }

    rows = [build_row(summary) for summary in standings.ranking]
    rows += [{"agent": name, "mean": s.status} for name, s in standings.agents.items() if s.problem]
    notes: list[str] = []
    if standings.optimum is not None:
        notes.append(f"The optimum is {format_score(standings.optimum, 3)}.")
    fractions = [standings.get_optimum_fraction(name) or 0 for name in standings.agents]
    if not standings.exact and max(fractions) > 1:
        notes.append("Only the luck of these caves puts a mean above it.")
    if judges := [text for judge, text in JUDGE_DESCRIPTIONS.items() if judge in standings.judges]:
        notes.append(f"Regret is judged by {format_list(judges, 'or')}.")
    return Table("Scores", rows, " ".join(notes))


def build_outcome_table(standings: Standings) -> Table:
    """Return how often each agent's games in `standings` ended in each outcome."""
    outcomes = [
        outcome
        for outcome in GameOutcome
        if outcome not in (GameOutcome.TIMEOUT, GameOutcome.CRASHED)
        or any(summary.outcomes[outcome] for summary in standings.ranking)
    ]
    rows: list[Row] = [
        {"agent": summary.name}
        | {str(key): format_percent(summary.outcomes[key], 1 + standings.exact) for key in outcomes}
        for summary in standings.ranking
    ]
    return Table("Outcomes", rows)


def build_difference_table(comparison: Comparison) -> Table:
    """Return the paired difference in mean score for each pair of `comparison`."""
    standings = comparison.standings
    rows: list[Row] = [
        {
            "pair": f"{pair.a} − {pair.b}",
            "mean": _format_mean(pair.score, standings, "+"),
            "95% interval": _format_interval(pair.score, standings),
            "by regret": _format_margin(pair.regret, "+"),
            "ahead": _format_leader(pair, standings),
        }
        for pair in comparison.pairs
    ]
    is_partial = len(comparison.pairs) < len(standings.differences)
    note = "These are neighbors in rank; --json has every pair." if is_partial else ""
    return Table("Differences in the same caves", rows, note)


def build_difficulty_table(standings: Standings) -> Table:
    """Return each agent's mean score in `standings` by the difficulty of the cave."""
    headings = {
        key: f"{DIFFICULTY_HEADINGS[key]} ({format_percent(count / len(standings.caves))})"
        for key, count in standings.difficulty_counts.items()
    }
    rows: list[Row] = [
        {"agent": summary.name}
        | {headings[key]: format_score(mean) for key, mean in summary.mean_by_difficulty.items()}
        for summary in standings.ranking
    ]
    return Table("Mean score, by how a cave can be won", rows if headings else [])


def build_attribution_table(comparison: Comparison) -> Table:
    """Return each pair's difference in `comparison`, split by the difficulty of the cave."""
    rows: list[Row] = [
        {"pair": f"{pair.a} − {pair.b}"}
        | {DIFFICULTY_HEADINGS[k]: format_score(v, sign="+") for k, v in pair.by_difficulty.items()}
        | {"in all": format_score(pair.score.mean, sign="+")}
        for pair in comparison.pairs
        if pair.contrasts
    ]
    return Table("Where each difference comes from", rows)


def select_sweep_agents(standings: Standings) -> list[str]:
    """Return the agents that a sweep shows: all as they were named, or else the best."""
    if len(standings.ranking) <= MAX_SWEEP_AGENT_COUNT:
        return [name for name, summary in standings.agents.items() if not summary.problem]
    return [summary.name for summary in standings.ranking[:MAX_SWEEP_AGENT_COUNT]]


def build_sweep_table(sweep: SweepResult, names: list[str]) -> Table:
    """Return the mean score of the agents `names` at each value of `sweep`."""

    def build_row(value: object, standings: Standings) -> Row:
        row = _start_sweep_row(sweep, value)
        # The trailing space keeps an agent's name from colliding with another heading.
        row |= {f"{name} ": _format_mean(standings.agents[name].score, standings) for name in names}
        if len(names) == 2:
            pair = standings.difference(*names)
            row[f"{pair.a} − {pair.b}"] = _format_mean(pair.score, standings, "+")
            row["95% interval"] = _format_interval(pair.score, standings)
            row["ahead"] = _format_leader(pair, standings)
        return row

    return Table(f"Sweep of {sweep.name}", [build_row(*point) for point in sweep.points if names])


def build_lead_table(sweep: SweepResult, names: list[str]) -> Table:
    """Build the differences of a sweep with more than two agents, which need their own table."""
    if len(names) <= 2:
        return Table("", [])
    first, *rivals = names

    def format_lead(rival: str, standings: Standings) -> str | None:
        lead = standings.difference(first, rival).score
        return _format_mean(lead, standings, "+") if standings.exact else _format_margin(lead, "+")

    rows = [
        _start_sweep_row(sweep, value) | {f"{name} ": format_lead(name, point) for name in rivals}
        for value, point in sweep.points
    ]
    return Table(f"How far {first} is ahead of each", rows)


def build_calibration_table(calibrations: Mapping[str, Sequence[CalibrationBin]]) -> Table:
    """Return the forecast P(pit) beside its frequency, for each agent's `calibrations`."""
    rows: list[Row] = [
        {
            "agent": "" if index else name,
            "forecast": format_percent(mean_forecast, 1),
            "held a pit": format_percent(pit_frequency, 1),
            "forecasts": f"{forecast_count:,}",
        }
        for name, bins in calibrations.items()
        for index, (forecast_count, mean_forecast, pit_frequency) in enumerate(bins)
    ]
    note = (
        "Each time an agent reached a new room in the first caves, every frontier room's P(pit) was"
        " checked against the cave. Calibrated probabilities lie on the diagonal, up to sampling"
        " error; a larger dot stands for more forecasts."
    )
    return Table("Calibration", rows, note)


def _start_sweep_row(sweep: SweepResult, value: object) -> dict[str, str | None]:
    return {sweep.name.replace("-", " "): "none" if value is None else str(value)}


def _format_leader(pair: Difference, standings: Standings) -> str:
    if sign := pair.score.sign:
        return pair.a if sign > 0 else pair.b
    if pair.regret and (sign := pair.regret.sign):
        return f"{pair.a if sign > 0 else pair.b}, by regret"
    if standings.is_always_tied(pair.a, pair.b):
        return "tied in every cave"
    return "neither" if standings.exact else "cannot tell"


def _format_mean(estimate: Estimate, standings: Standings, sign: str = "") -> str:
    if not estimate.is_defined:
        return "not run"
    return format_score(estimate.mean, 3 if standings.exact else 1, sign)


def _format_interval(estimate: Estimate, standings: Standings) -> str | None:
    if standings.exact or not estimate.is_defined:
        return None
    return f"{format_score(estimate.low)} to {format_score(estimate.high)}"


def _format_margin(estimate: Estimate | None, sign: str = "") -> str | None:
    if estimate is None or not estimate.is_defined:
        return None
    return f"{format_score(estimate.mean, 1, sign)} ± {format_score(estimate.high - estimate.mean)}"
