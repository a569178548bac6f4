"""The agents' scores, calibration and speed: `python benchmarks/agents.py [PART]… [--scale S]`

The parts are scores, references, calibration, decisions and speed. Each prints a Markdown table.
`speed --baseline COMMAND` also times another installation's `wumpuslab` on the same jobs, in turns.
The first round fills the caches.
"""

import argparse
import resource
import subprocess
import sys
from collections import Counter
from math import fsum
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import process_time

from wumpuslab import compare_agents
from wumpuslab.agents import BUILT_IN_AGENTS, built_in, solver
from wumpuslab.simulation.exact import evaluate_exactly
from wumpuslab.simulation.game import Game
from wumpuslab.worlds.wumpus import (
    PRESETS,
    Knowledge,
    Rules,
    Size,
    State,
    generate_cave,
    get_percept,
)

SEED = 7
HIGH_STAKES = {"gold_reward": 100_000, "death_cost": 100_000}
FIRST_PERCEPT_SAMPLE_COUNT = 200_000
# Exact values of strong reference policies
REFERENCE_SCORES = {
    PRESETS["textbook"]: 345.49,
    PRESETS["two-pits"]: 666.69,
    Rules(Size(5, 5), max_pits=2): 755.29,
    Rules(Size(3, 2), sensor_error=0.1): 333.85,
    Rules(Size(3, 3), sensor_error=0.1): 250.66,
    Rules(Size(4, 3), sensor_error=0.1): 195.79,
}
# Rules, and the number of games that measure the mean score; exact scores ignore it.
CALIBRATION_GAME_COUNTS = {
    PRESETS["textbook"]: 0,
    PRESETS["noisy"]: 100_000,
    PRESETS["uci"]: 100_000,
    PRESETS["moving"]: 15_000,
    Rules(Size(5, 5)): 40_000,
    Rules(Size(7, 7), max_pits=2): 20_000,
    Rules(Size(8, 8), 0.1): 15_000,
    Rules(Size(6, 6), 0, sensor_error=0.2): 30_000,
    Rules(Size(6, 6), max_pits=2, sensor_error=0.1): 30_000,
    Rules(Size(8, 8), 0.05, sensor_error=0.1): 30_000,
}


def format_sampled_score(name, rules, game_count):
    standings = compare_agents([name], rules=rules, game_count=max(round(game_count), 2), seed=SEED)
    score = standings.agents[name].score
    return f"{score.mean:.1f} ± {score.high - score.mean:.1f}"


def format_score(name, rules, game_count):
    if name == "random" or not solver.has_optimum(rules):
        return "" if name == "optimal" else format_sampled_score(name, rules, game_count)
    mean = evaluate_exactly(rules, built_in(name)).mean
    return f"{mean:.2f} ({mean / solver.solve(rules).value:.1%})"


def iter_score_rows(arguments):
    yield ["agent", *(f"`{preset}`" for preset in PRESETS)]
    for name in BUILT_IN_AGENTS:
        if name != "particles":
            scores = (format_score(name, r, 10_000 * arguments.scale) for r in PRESETS.values())
            yield [f"`{name}`", *scores]


def iter_reference_rows(arguments):
    yield ["rules", "reference", "`meu`", "ratio"]
    for rules, reference in REFERENCE_SCORES.items():
        mean = evaluate_exactly(rules, built_in("meu")).mean
        yield [str(rules), f"{reference:.2f}", f"{mean:.2f}", f"{mean / reference:.2%}"]


def iter_calibration_rows(arguments):
    yield ["rules", "forecast at the first move", "mean score"]
    for rules, game_count in CALIBRATION_GAME_COUNTS.items():
        start, agent = Knowledge.at_start(rules), built_in("meu")(rules, 0)
        caves = (generate_cave(rules, seed) for seed in range(FIRST_PERCEPT_SAMPLE_COUNT))
        counts = Counter(get_percept(cave, State()) for cave in caves)
        total = fsum(
            count * agent.compute_thought(start.after(None, percept)).decision.value
            for percept, count in counts.items()
        )
        score = format_score("meu", rules, game_count * arguments.scale).split(" (")[0]
        yield [str(rules), f"{total / counts.total():.1f}", score]


def iter_decision_milliseconds(rules, seed, record_thoughts):
    """A new factory for each game means that no plan is cached."""
    game = Game(rules, generate_cave(rules, seed), built_in("meu"), "meu", seed, record_thoughts)
    while not game.is_over:
        started = process_time()
        game.propose_step()
        if game.agent.state.action_index == 0:
            yield 1000 * (process_time() - started)
        game.play_step()


def iter_decision_rows(arguments):
    yield ["cave", "median, ms", "99th percentile, ms", "median when watched, ms"]
    cases = [(f"`{name}`", PRESETS[name], 100) for name in ("textbook", "noisy", "uci", "moving")]
    cases += [
        (f"{side}x{side}", Rules(Size(side, side), 0.03, **HIGH_STAKES), game_count)
        for side, game_count in ((8, 20), (16, 20), (32, 6), (64, 3))
    ]
    for label, rules, game_count in cases:
        seeds = range(max(round(game_count * arguments.scale), 2))
        watched, unwatched = (
            [ms for seed in seeds for ms in iter_decision_milliseconds(rules, seed, is_watched)]
            for is_watched in (True, False)
        )
        figures = median(unwatched), quantiles(unwatched, n=100)[98], median(watched)
        yield [label, *(f"{figure:.2f}" for figure in figures)]


def measure_cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def iter_speed_rows(arguments):
    programs = [[sys.executable, "-m", "wumpuslab"]]
    programs += [[arguments.baseline]] if arguments.baseline else []
    yield ["`compare … --jobs 1`", "CPU seconds", "baseline", "ratio"][: 2 * len(programs)]
    count = str(round(10_000 * arguments.scale))
    with TemporaryDirectory() as directory:
        uci = ["--rules", "uci"]
        generate = ["caves", "--count", count, *uci, "--format", "uci", "--out", directory]
        measure_cpu_seconds([*programs[0], *generate])
        jobs = {
            "`meu`, UCI cave files": ["meu", *uci, "--caves", directory],
            "`logic`, UCI cave files": ["logic", *uci, "--caves", directory],
            "`meu`, `textbook`": ["meu", "--games", count],
            "`meu`, `noisy`": ["meu", "--games", count, "--rules", "noisy"],
            "`meu --exact`, 5x5, two pits": ["meu", "--exact", "--size", "5x5", "--max-pits", "2"],
        }
        for label, job in jobs.items():
            if arguments.match not in label:
                continue
            options = ["compare", *job] + ([] if "--exact" in job else ["--jobs", "1"])
            rounds = [
                [measure_cpu_seconds([*program, *options]) for program in programs]
                for _ in range(arguments.rounds)
            ]
            seconds = list(map(min, zip(*rounds, strict=True)))
            ratios = [f"{baseline / seconds[0]:.1f}x" for baseline in seconds[1:]]
            yield [label, *(f"{value:.1f}" for value in seconds), *ratios]


PARTS = {
    "scores": iter_score_rows,
    "references": iter_reference_rows,
    "calibration": iter_calibration_rows,
    "decisions": iter_decision_rows,
    "speed": iter_speed_rows,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", choices=PARTS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each game count")
    parser.add_argument("--baseline", help="the path of another wumpuslab command")
    parser.add_argument("--rounds", type=int, default=3, help="`speed` takes the fastest of these")
    parser.add_argument("--match", default="", help="`speed` runs only the jobs with this text")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        rows = PARTS[name](arguments)
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|---" + "|--:" * (len(header) - 1) + "|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
