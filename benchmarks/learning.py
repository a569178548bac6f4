"""Structure learning beside pyAgrum's greedy search, and EM, on cases of the standard networks.

Both sides search under BIC on one thread. Times are CPU seconds: of the search, and with the CSV.

Usage: python benchmarks/learning.py BNLEARN_DIRECTORY [NETWORK ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pyagrum

from wumpuslab.formats import read_network
from wumpuslab.formats.case_files import read_cases
from wumpuslab.inference.evidence import CaseMatrix
from wumpuslab.inference.learning import learn_tables
from wumpuslab.inference.structure_learning import learn_structure, score_graph

CASE_COUNT = 100_000
NETWORK_NAMES = ("alarm", "hailfinder", "andes", "insurance", "child")


def measure_call(function, *arguments):
    start = process_time()
    return function(*arguments), process_time() - start


def draw_cases(network):
    batches = list(network.iter_sample_batches(CASE_COUNT, seed=1))
    columns = [np.concatenate([batch[name] for batch in batches]) for name in network.variables]
    return CaseMatrix(list(network.variables.values()), np.array(columns).T, np.ones(CASE_COUNT))


def compare_structure(network, path):
    rows = (",".join(f"s{state}" for state in row) for row in draw_cases(network).states.tolist())
    path.write_text("\n".join([",".join(network.variables), *rows, ""]))
    case_file, read_seconds = measure_call(read_cases, path)
    structure, seconds = measure_call(learn_structure, case_file.cases)
    learner, peer_read_seconds = measure_call(pyagrum.BNLearner, str(path))
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior()
    dag, peer_seconds = measure_call(learner.learnDAG)
    peer_graph = {
        learner.nameFromId(node): list(map(learner.nameFromId, dag.parents(node)))
        for node in dag.nodes()
    }
    peer_score, true_score = (
        score_graph(case_file.cases, g) for g in (peer_graph, network.parents)
    )
    total_ratio = (peer_seconds + peer_read_seconds) / (seconds + read_seconds)
    print(
        f"{path.stem}: {seconds:.2f} s, {peer_seconds / seconds:.1f}x pyAgrum; with the CSV "
        f"{seconds + read_seconds:.2f} s, {total_ratio:.1f}x; BIC {structure.score:,.0f}, "
        f"pyAgrum's {peer_score:,.0f}, the true graph's {true_score:,.0f}",
        flush=True,
    )


def measure_em(network, blank_fraction):
    cases = draw_cases(network)
    cases.states[np.random.default_rng(0).random(cases.states.shape) < blank_fraction] = -1
    result, seconds = measure_call(learn_tables, network, cases)
    print(f"CPTs, {blank_fraction:.0%} blank: {seconds:.2f} s, {result.iteration_count} iterations")


def main():
    directory = Path(sys.argv[1])
    with TemporaryDirectory() as temporary_directory:
        for name in sys.argv[2:] or NETWORK_NAMES:
            network = read_network(directory / f"{name}.bif.gz")
            compare_structure(network, Path(temporary_directory, f"{name}.csv"))
    for blank_fraction in (0, 0.1) if len(sys.argv) == 2 else ():
        measure_em(read_network(directory / "alarm.bif.gz"), blank_fraction)


if __name__ == "__main__":
    main()
