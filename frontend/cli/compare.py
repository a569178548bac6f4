"""`wumpuslab compare`"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Annotated

from cyclopts import Group, Parameter

from ...errors import InputError
from ...simulation.entrants import entrants
from ...simulation.tournaments import (
    CaveFiles,
    CaveSet,
    RandomCaves,
    Standings,
    Tournament,
    compare_exactly,
    read_caves,
    run_tournaments,
)
from ...simulation.tournaments.checkpoint import GAMES_FILE
from ...simulation.tournaments.tournament import FORFEIT_GAME_COUNT
from ...utils.files import write_text
from ...utils.outputs import OutputKind, check_outputs, match_signature
from ...utils.progress import ProgressCallback
from ...utils.text import format_count
from ...worlds.wumpus import Rules
from ..reports.command_lines import format_rule_flags
from ..reports.comparison import Comparison
from .options import (
    DEFAULT_AGENT_FLAGS,
    DEFAULT_RULE_FLAGS,
    AgentFlags,
    RuleFlags,
    apply_risk_tolerance,
)
from .output import OUTPUT_GROUP, Force, Json, print_json, print_note, show_progress
lazy from ...agents.solver import compute_optimum, has_optimum
lazy from ...simulation.tournaments.sweeps import SweepResult, parse_sweep
lazy from ..reports import gradebook
lazy from ..reports.comparison_html import render_report
lazy from ..reports.comparison_text import print_comparison
lazy from ..reports.json_output import serialize_comparison

DEFAULT_GAME_COUNT = 1000
MIN_GAMES_TO_SOLVE = 50_000  # beside this many games, solving the rules takes negligible time
FIRST_ESTIMATE_SECONDS = 3.0  # each later estimate of the remaining time waits four times as long
REPORT = OutputKind(
    "comparison report", (".html", ".htm"), match_signature(r"\A<!doctype.*: a comparison</title>")
)


@Parameter(name="*", group=OUTPUT_GROUP)
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    games_out: Annotated[
        Path | None, Parameter(help="A .jsonl or .csv file, a line a game. A rerun resumes it.")
    ] = None
    fresh: Annotated[bool, Parameter(help="Start again, replacing any saved games.")] = False
    report: Annotated[Path | None, Parameter(help="One .html page, with charts.")] = None
    gradebook: Annotated[
        Path | None, Parameter(help="A .csv file, a row an agent. Its other rows are kept.")
    ] = None
    force: Force = False


@Parameter(name="*", group=Group("Running", sort_key=7))
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    jobs: Annotated[int | None, Parameter(help="Cores to use; all of them unless given.")] = None
    cluster: Annotated[str | None, Parameter(help="A Dask scheduler's address.")] = None
    tries: Annotated[int, Parameter(help="Games in each cave; a WSU agent remembers them.")] = 1
    give_up_after: Annotated[
        int,
        Parameter(help="An agent that hangs in all of this many first caves forfeits; 0: never."),
    ] = FORFEIT_GAME_COUNT


DEFAULT_FILE_FLAGS = FileFlags()
DEFAULT_RUN_FLAGS = RunFlags()


def compare(
    *agents: Annotated[
        str, Parameter(help="Built-in names, files, or a directory or zip of submissions.")
    ],
    games: Annotated[
        int | None, Parameter(help="Random caves to play; 1,000 unless given.")
    ] = None,
    caves: Annotated[
        list[str] | None, Parameter(help="Cave files, or a directory.", consume_multiple=True)
    ] = None,
    exact: Annotated[bool, Parameter(help="The expected scores, over every cave.")] = False,
    seed: Annotated[int, Parameter(help="Which random caves.")] = 0,
    regret: Annotated[bool, Parameter(help="Review every game; it needs fewer of them.")] = False,
    sweep: Annotated[
        list[str] | None,
        Parameter(help="A rule or an agent's parameter, and its values: size=3:6, max_risk=0,0.2."),
    ] = None,
    risk_tolerance: Annotated[float | None, Parameter(help="For meu; the same as meu:R.")] = None,
    json: Json = False,
    files: FileFlags = DEFAULT_FILE_FLAGS,
    run: RunFlags = DEFAULT_RUN_FLAGS,
    agent_flags: AgentFlags = DEFAULT_AGENT_FLAGS,
    flags: RuleFlags = DEFAULT_RULE_FLAGS,
) -> None:
    """Play agents in the same caves, and say who is better, by how much, and why.

    Example: wumpuslab compare meu logic --rules two-pits

    Example: wumpuslab compare mine.py logic --sweep max_risk=0:0.5:0.1 --report report.html

    Example: wumpuslab compare submissions.zip --games 10000 --gradebook grades.csv
    """
    if (games is not None) + bool(caves) + exact > 1:
        raise InputError("choose one of --games, --caves and --exact")
    if exact and (regret or files.games_out or run.cluster or run.tries != 1):
        raise InputError("--exact plays no games: drop --regret, --games-out, --cluster, --tries")
    sweeps = [parse_sweep(text) for text in sweep or ()]
    arguments = apply_risk_tolerance(agents, risk_tolerance)
    entrant_list = entrants(arguments, agent_flags.limits, keep_unusable=bool(files.gradebook))
    cave_set = _build_cave_set(caves, games, seed, flags)
    base = Tournament(entrant_list, cave_set, run.tries, regret, run.give_up_after)
    _check_files(files, base)
    variants = [item.build_tournaments(base) for item in sweeps]
    tournaments = [base]
    for tournament in (tournament for group in variants for tournament in group):
        if tournament not in tournaments:
            tournaments.append(tournament)

    def publish_results(standings: list[Standings]) -> None:
        is_long_job = exact or files.report or files.gradebook
        if (is_long_job or base.game_count >= MIN_GAMES_TO_SOLVE) and not caves:
            standings[0] = replace(standings[0], optimum=_solve_rules(cave_set.rules))
        sweep_results: list[SweepResult] = []
        for item, group in zip(sweeps, variants, strict=True):
            points = [standings[tournaments.index(tournament)] for tournament in group]
            sweep_results.append(SweepResult(item.name, [*zip(item.values, points, strict=True)]))
        _publish_comparison(Comparison(standings[0], sweep_results), files, json)

    if regret or any(entrant.argument == "optimal" for entrant in entrant_list):
        for rules in dict.fromkeys(r for t in tournaments for r in t.caves.list_rules()):
            _solve_rules(rules)  # once, before any worker needs the values
    if exact:
        publish_results([_evaluate_tournament(tournament) for tournament in tournaments])
    else:
        _play_tournaments(tournaments, run, files, publish_results)


def _build_cave_set(
    paths: list[str] | None, game_count: int | None, seed: int, flags: RuleFlags
) -> CaveSet:
    if not paths:
        count = DEFAULT_GAME_COUNT if game_count is None else game_count
        return RandomCaves(flags.resolve_rules(), count, seed)
    with show_progress("Reading caves") as progress:
        caves = read_caves(paths, flags.resolve_rules, seed, progress)
    if size := flags.size and flags.resolve_rules().size:
        for _, _, cave, _, path in caves.instances:
            if cave.size != size:
                raise InputError(f"{path}: the cave is {cave.size}, but --size says {size}")
    if caves.dropped_pits:
        pits = format_count(caves.dropped_pits, "pit")
        print_note(f"Dropped {pits} outside their caves, as UCI does.")
    return caves


def _check_files(files: FileFlags, tournament: Tournament) -> None:
    if not (files.games_out or files.report or files.gradebook):
        return
    caves = tournament.caves
    cave_paths = [cave.path for cave in caves.instances] if isinstance(caves, CaveFiles) else []
    outputs = [
        (files.games_out, GAMES_FILE),
        (files.report, REPORT),
        (files.gradebook, gradebook.make_gradebook_kind()),
    ]
    inputs = [*gradebook.list_input_paths(tournament.entrants), *cave_paths]
    check_outputs(outputs, inputs, files.force)


def _solve_rules(rules: Rules) -> float | None:
    with show_progress(f"Solving {rules}") as progress:
        return compute_optimum(rules, progress)


def _evaluate_tournament(tournament: Tournament) -> Standings:
    rules = tournament.caves.rules
    with show_progress(f"Evaluating every cave of {rules}") as progress:
        return compare_exactly(tournament.entrants, rules, _add_time_estimates(progress))


def _add_time_estimates(progress: ProgressCallback) -> ProgressCallback:
    """Return a callback that also prints the remaining time, where no progress bar shows it."""
    start_time, next_seconds = monotonic(), FIRST_ESTIMATE_SECONDS

    def report_progress(done: float, total: float) -> None:
        nonlocal next_seconds
        if done and (elapsed_seconds := monotonic() - start_time) > next_seconds:
            next_seconds = 4 * elapsed_seconds
            remaining_seconds = elapsed_seconds * (total - done) / done
            print_note(f"{done / total:.0%} done; about {remaining_seconds:,.0f} s remain.")

    return progress if sys.stderr.isatty() else report_progress


def _play_tournaments(
    tournaments: list[Tournament],
    run: RunFlags,
    files: FileFlags,
    publish_results: Callable[[list[Standings]], None],
) -> None:
    path = files.games_out
    # Only --force lets a file of another kind get this far.
    is_fresh = files.fresh or bool(path and path.exists() and not GAMES_FILE.is_instance(path))
    label = f"Playing {format_count(sum(t.game_count for t in tournaments), 'game')}"
    with ExitStack() as stack:

        def finish_run(standings: list[Standings]) -> None:
            stack.close()
            if resumed_count := sum(item.resumed_count for item in standings):
                print_note(f"Resumed {format_count(resumed_count, 'game')} from an earlier run.")
            publish_results(standings)

        # A progress bar would hide a debugger's prompt.
        is_debugging = tournaments[0].is_in_process
        progress = None if is_debugging else stack.enter_context(show_progress(label))
        try:
            run_tournaments(
                tournaments, run.jobs, run.cluster, path, is_fresh, progress, on_finish=finish_run
            )
        except KeyboardInterrupt:
            stack.close()
            print_note("Stopped. The same command resumes the run.")
            raise


def _publish_comparison(comparison: Comparison, files: FileFlags, json: bool) -> None:
    """Print the results before writing any file, so that a failed write cannot lose them."""
    if json:
        print_json(serialize_comparison(comparison))
    else:
        print_comparison(comparison, _list_hints(comparison.standings, files))
    sys.stdout.flush()
    try:
        if files.gradebook:
            rows = gradebook.build_comparison_rows(comparison)
            kept_count = gradebook.write_gradebook(files.gradebook, rows)
            kept_rows = f", keeping {format_count(kept_count, 'other row')}" if kept_count else ""
            print_note(f"Wrote {files.gradebook}{kept_rows}")
        if files.report:
            with show_progress("Drawing the report") as progress:
                write_text(files.report, render_report(comparison, progress))
            print_note(f"Wrote {files.report}")
    except InputError as error:
        if comparison.standings.exact:
            raise
        advice = "the games are kept, so run the command again once it can be written"
        raise InputError(f"{error}; {advice}") from None


def _list_hints(standings: Standings, files: FileFlags) -> list[str]:
    hints: list[str] = []
    rules, is_random = standings.caves.rules, isinstance(standings.caves, RandomCaves)
    if is_random and standings.optimum is None and has_optimum(rules):
        flags = " ".join(format_rule_flags(rules))
        hints.append(f"For shares of the optimum, run this once: wumpuslab solve {flags}")
    submitted = [s.entrant for s in standings.agents.values() if not s.entrant.is_built_in]
    courses = {entrant.course for entrant in submitted if entrant.submission}
    if len(courses) == 1 and (course := courses.pop()) and not rules.course:
        hints.append(f"To play {course.upper()} agents by their course's rules: --rules {course}")
    if len(submitted) > 2 and not files.gradebook:
        hints.append("For a spreadsheet, add: --gradebook grades.csv")
    return hints
