"""Time every feature through every interface, and print the table of docs/performance.md.

Each cell is a whole process: its elapsed time, and the peak memory of it and its children.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, mkdtemp
from time import perf_counter
from typing import NamedTuple

import psutil
from workloads import (
    fix_network_size,
    format_observations,
    make_directory,
    write_beliefs,
    write_cases,
    write_cave,
    write_diagram,
    write_drives,
    write_game_record,
    write_grid,
    write_noisy_or,
    write_random_network,
    write_rubric,
    write_rule_base,
    write_scenarios,
    write_series,
    write_submissions,
)

TIMEOUT_SECONDS, POLL_SECONDS = 40, 0.02
COLUMNS = {
    "small": "small",
    "cold": "with empty caches",
    "unwritable": "with no cache to write",
    "large": "large",
    "huge": "ten times that",
}
VIEW = """
import sys
from wumpuslab.frontend.viewmodels.game_controller import create_replay_controller
from wumpuslab.simulation.records import read_records
controller = create_replay_controller(read_records(sys.argv[1]), "benchmark")
{view}
for frame in range(20):
    controller.playback.seek_step(controller.playback.last_index * frame // 20)
    draw()
controller.close()
"""
WINDOW = """from wumpuslab.frontend.window.game_scene import InteractiveGameScene
from wumpuslab.frontend.window.app import Window
draw = Window(InteractiveGameScene(controller), (1280, 720)).draw"""
TERMINAL = """from wumpuslab.frontend.terminal.game_screen import GameScreen
screen = GameScreen(controller)
draw = lambda: screen.render_lines(80, 24)"""
QUERIES = """
import sys
from wumpuslab.formats import read_network
network = read_network(sys.argv[1])
for number in range(int(sys.argv[2])):
    network.marginals(given={f"v{n}": "abc"[number // 3**n % 3] for n in range(5)})
"""
GAMES = """
import sys
from wumpuslab.agents import built_in
from wumpuslab.simulation.game import Game
from wumpuslab.worlds.wumpus import TEXTBOOK, generate_cave
for seed in range(int(sys.argv[1])):
    Game(TEXTBOOK, generate_cave(TEXTBOOK, seed), built_in("meu")).finish()
"""
GYM = """
import sys, gymnasium
env = gymnasium.make("wumpuslab.frontend.gym:WumpusWorld-v0")
env.reset(seed=0)
for step in range(int(sys.argv[1])):
    if any(env.step(step * step // 7 % 6)[2:4]):
        env.reset()
"""


MODEL_VIEW = """
import sys
from wumpuslab.frontend.cli import main, views
from wumpuslab.frontend.window.app import Window
def draw_frames(view, draw):
    for key in ["down", "right"] * 10:
        view.handle_key(key)
        view.advance_time(0)
        draw()
views.has_terminal = lambda: True
views.show_scene = lambda scene: draw_frames(scene, Window(scene, (1280, 720)).draw)
views.run_terminal = lambda screen: draw_frames(screen, lambda: screen.render_lines(80, 24))
main.main()
"""
NOTEBOOK = "from wumpuslab import watch; watch('dilemma', 'logic', 'meu')._repr_html_()"
COMPARE = """
import sys
from wumpuslab import compare_agents
compare_agents(["meu", "logic"], game_count=int(sys.argv[1]))
"""


class Job(NamedTuple):
    """One row of the table. `make_arguments(count)` writes its inputs, and returns Python's."""

    name: str
    make_arguments: Callable[[int], list[str]]
    unit: str = ""  # what `counts` count
    counts: tuple[int, ...] = (0,)  # a small one, and optionally a large one


def make_command(line, *writers, program=("-m", "wumpuslab")):
    """Each of `writers` makes an input of the job's size, and its result fills a {} in `line`."""
    return lambda count: [*program, *line.format(*(write(count) for write in writers)).split()]


def make_program(source, *writers):
    return make_command(" ".join(["{}"] * len(writers)), *writers, program=("-c", source))


def make_view(line, *writers):
    return make_command(line, *writers, program=("-c", MODEL_VIEW))


def make_job(line, writer=None, unit="", *counts):
    """Return the job of the command `line`, named by that line without its input."""
    name = f"`{' '.join(token for token in line.split() if token != '{}')}`"
    return Job(name, make_command(line, *filter(None, [writer])), unit, counts or (0,))


# fmt: off
JOBS = [
    make_job("--help"),
    make_job("play dilemma --json"),
    make_job("play {} --view none", write_cave, "rooms", 16, 400),
    make_job("play {} --agent logic --view none", write_cave, "rooms", 16, 400),
    make_job("play --rules noisy --seed 1 --view none"),
    make_job("play --rules moving --seed 1 --view none"),
    make_job("play --rules moving --seed 1 --agent particles --view none"),
    make_job("play dead-wumpus"),
    Job("`advise`", make_command("advise {}", format_observations), "rooms seen", (4, 50)),
    make_job("advise {} --explain", format_observations, "rooms seen", 4, 50),
    make_job("advise {} --export-network x.bif", format_observations, "rooms seen", 4, 50),
    make_job("replay {} --json", write_game_record, "rooms", 16, 400),
    make_job("replay {} --export x.png", write_game_record, "rooms", 16, 400),
    make_job("replay {} --export x.svg", write_game_record, "rooms", 16, 400),
    make_job("replay {} --export x.html", write_game_record, "rooms", 16, 400),
    make_job("replay {} --export x.gif", write_game_record, "rooms", 16, 400),
    make_job("review {}", write_game_record, "rooms", 25, 400),
    make_job("compare meu logic --games {}", str, "caves", 20, 10_000),
    make_job("compare meu --rules uci --games {}", str, "caves", 20, 10_000),
    make_job("compare meu --rules moving --games {}", str, "caves", 5, 200),
    make_job("compare logic --size 3x3 --regret --games {}", str, "caves", 20, 1000),
    make_job("compare logic --sweep size=3:5 --games {}", str, "caves", 20, 10_000),
    make_job("compare logic one-step --size 3x3 --report report.html --games {}", str,
             "caves", 20, 10_000),
    make_job("compare {} --games 100", write_submissions, "students", 1, 10),
    make_job("compare {} --size 3x3 --games 100 --gradebook grades.csv", write_submissions,
             "students", 1, 10),
    make_job("compare meu --exact --size 3x2"),
    make_job("solve"),
    Job("`caves`", make_command("caves --count {} --out {}", str, make_directory),
        "files", (10, 2000)),
    Job("`starter`", make_command("starter {}/mine.py", make_directory)),
    make_job("test {}", write_scenarios, "files", 3, 100),
    Job("`test --feedback`", make_command(
        "test {} --agent {} --feedback {}", write_rubric, write_submissions, make_directory
    ), "students", (1, 10)),
    make_job("query {} --given v7=a", write_random_network, "variables", 8, 1000),
    make_job("query {} --do v2=a --likelihood v7=3,2,1", write_random_network,
             "variables", 8, 1000),
    make_job("query {} --given effect=yes", write_noisy_or, "noisy-OR parents", 3, 100),
    make_job("query {} --most-probable 3", write_random_network, "variables", 8, 1000),
    make_job("query burglary burglary --given john=yes --method enumeration --explain"),
    make_job("query {} v0 --given v7=a --style aima --export x.tex", write_random_network,
             "variables", 8, 100),
    *(make_job(f"query {{}} v0 --given v7=a --method {method}", write_random_network,
               "variables", 8, 100) for method in ("rejection", "likelihood-weighting", "gibbs")),
    make_job("query sprinkler rain --given wet=yes --convergence x.png"),
    make_job("query {} --export x.png", write_random_network, "variables", 8, 100),
    Job("`query --rows`", make_command(
        "query {} v0 --rows {} --out answers.csv", fix_network_size(20), write_cases
    ), "rows", (10, 10_000)),
    make_job("inspect {} --independent v0 v7", write_random_network, "variables", 8, 1000),
    make_job("inspect {} --export x.xml", write_random_network, "variables", 8, 1000),
    Job("`sample`", make_command("sample {} --count {} --out cases.csv", fix_network_size(20), str),
        "cases", (10, 100_000)),
    Job("`learn`", make_command("learn {} {} --out x.toml", fix_network_size(20), write_cases),
        "cases", (10, 10_000)),
    make_job("learn --structure {}", write_cases, "cases", 10, 10_000),
    make_job("filter umbrella --rows {}", write_series, "steps", 5, 100_000),
    make_job("filter umbrella --particles 1000 --rows {}", write_series, "steps", 5, 1000),
    make_job("filter umbrella --explain --export x.png --rows {}", write_series, "steps", 5, 1000),
    make_job("dutch-book {}", write_beliefs, "beliefs", 3, 20),
    make_job("deduce {}", write_rule_base, "rules", 3, 200),
    make_job("decide {}", write_diagram, "variables", 3, 30),
    make_job("decide {} --explain", write_diagram, "variables", 3, 30),
    make_job("decide {} --information", write_diagram, "variables", 3, 30),
    make_job("decide {} --sensitivity", write_diagram, "variables", 3, 10),
    make_job("decide treatment --vary disease=yes --export x.png"),
    make_job("flight"),
    make_job("flight --confidence 99%"),
    make_job("flight --explain"),
    make_job("flight --sensitivity"),
    make_job("flight --export x.png"),
    make_job("flight --drives {}", write_drives, "trips", 20, 2000),
    make_job("plan {}", write_grid, "cells", 16, 100_000),
    make_job("plan grid-4x3 --explain"),
    make_job("plan grid-4x3 --vary step-reward"),
    make_job("plan grid-4x3 --export x.gif"),
    make_job("plan tiger"),
    Job("Python, watched games", make_program(GAMES, str), "games", (1, 1000)),
    Job("Python, `compare_agents`", make_program(COMPARE, str), "caves", (20, 10_000)),
    Job("Python, `marginals`", make_program(QUERIES, fix_network_size(100), str),
        "queries", (1, 1000)),
    Job("notebook, `watch`", make_program(NOTEBOOK)),
    *(Job(f"{view}, 20 frames of a game", make_program(VIEW.format(view=source), write_game_record),
          "rooms", (16, 400)) for view, source in (("window", WINDOW), ("terminal", TERMINAL))),
    *(Job(f"{view}, 20 frames of `{command}`", make_view(f"{command} {{}} --view {view}", writer),
          unit, counts)
      for view in ("window", "terminal")
      for command, writer, unit, counts in (("query", write_random_network, "variables", (8, 100)),
                                            ("plan", write_grid, "cells", (16, 10_000)))),
    Job("pytest plugin", make_command("{} -q", write_scenarios, program=("-m", "pytest")),
        "files", (3, 100)),
    Job("Gymnasium", make_program(GYM, str), "steps", (100, 100_000)),
]
# fmt: on


def measure_process(arguments, cache_directory):
    """Run Python with `arguments`, and return its cell of the table."""
    variables = {
        "WUMPUSLAB_CACHE": str(cache_directory),
        "SDL_VIDEODRIVER": "dummy",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    shutil.rmtree(Path(cache_directory, "unfinished"), ignore_errors=True)  # or a run would resume
    with TemporaryFile() as errors:
        start_time, peak_bytes = perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *arguments],
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                if perf_counter() - start_time > TIMEOUT_SECONDS:
                    for item in processes:
                        item.kill()
                    return f"over {TIMEOUT_SECONDS} s"
                peak_bytes = max(peak_bytes, sum(item.memory_info().rss for item in processes))
                process.wait(POLL_SECONDS)
        seconds = perf_counter() - start_time
        if process.returncode:
            errors.seek(0)
            print(errors.read().decode(), file=sys.stderr)
            return f"FAILED with status {process.returncode}"
    return f"{seconds:.{2 if seconds < 1 else 1}f} s, {peak_bytes / 2**20:.0f} MB"


def measure_cell(job, column):
    """Return the cell of `job` in `column`, a key of `COLUMNS`. It is empty without that size."""
    small_count, *large_counts = job.counts
    if column in ("cold", "unwritable"):
        cache_directory = mkdtemp(dir=Path.cwd()) if column == "cold" else Path(os.devnull, "cache")
        return measure_process(job.make_arguments(small_count), cache_directory)
    if column != "small" and not large_counts:
        return ""
    warm_count = small_count if column == "small" else large_counts[0]
    count, cache_directory = warm_count * (10 if column == "huge" else 1), Path("cache").resolve()
    measure_process(job.make_arguments(warm_count), cache_directory)  # fills the caches
    return measure_process(job.make_arguments(count), cache_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose name holds one of these")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--list", action="store_true", help="print the rows' names, and exit")
    options = parser.parse_args()
    jobs = [job for job in JOBS if any(word in job.name for word in options.words or [""])]
    if options.list:
        print(*(job.name for job in jobs), sep="\n")
        return 0
    print("| job |", " | ".join(COLUMNS[column] for column in options.columns), "|")
    print("|---|" + "--:|" * len(options.columns))
    has_failed = False
    for job in jobs:
        counts = f", {' / '.join(f'{count:,}' for count in job.counts)} {job.unit}" * bool(job.unit)
        cells = [measure_cell(job, column) for column in options.columns]
        print("|", " | ".join([job.name + counts, *cells]), "|", flush=True)
        has_failed |= any(cell.startswith("FAILED") for cell in cells)
    return int(has_failed)


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        sys.exit(main())
