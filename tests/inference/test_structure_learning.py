"""Scores and searches, against textbook formulas and the enumeration of all small graphs."""

from collections import Counter, defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product
from math import lgamma, log, prod

import numpy as np
import pytest
from pytest import approx

from wumpuslab.inference import Variable
from wumpuslab.inference.evidence import CaseMatrix
from wumpuslab.inference.structure_learning import (
    FamilyScorer,
    find_reversible_arcs,
    learn_structure,
    score_graph,
)

NAMES = "abcd"


@cache
def list_all_graphs():
    graphs = []
    for directions in product((0, 1, -1), repeat=6):
        pairs = zip(combinations(NAMES, 2), directions, strict=True)
        arcs = [pair[::direction] for pair, direction in pairs if direction]
        graph = {name: [parent for parent, child in arcs if child == name] for name in NAMES}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            continue
        graphs.append(graph)
    return graphs


def list_arcs(graph):
    return [(parent, child) for child, parents in graph.items() for parent in parents]


def draw_cases(seed, has_counts=False, case_count=700):
    rng, sizes, columns = np.random.default_rng(seed), [2, 3, 2, 3], []
    for size in sizes:
        signal = sum(column for column in columns if rng.random() < 0.6)
        columns.append(
            np.where(rng.random(case_count) < 0.6, signal, rng.integers(6, size=case_count)) % size
        )
    counts = rng.integers(1, 9, case_count) / 2 if has_counts else np.ones(case_count)
    variables = [Variable(name, "xyz"[:size]) for name, size in zip(NAMES, sizes, strict=True)]
    return CaseMatrix(variables, np.array(columns).T, counts)


def compute_reference_score(cases, child, parents, score):
    rows = defaultdict(Counter)
    for states, count in zip(cases.states.tolist(), cases.counts, strict=True):
        rows[tuple(states[parent] for parent in parents)][states[child]] += count
    size, row_count = len(cases.variables[child]), prod(len(cases.variables[p]) for p in parents)
    if score == "bic":
        fit = sum(n * log(n / row.total()) for row in rows.values() for n in row.values())
        return fit - log(cases.counts.sum()) / 2 * row_count * (size - 1)
    alpha = 5 / row_count
    return sum(
        lgamma(alpha)
        - lgamma(alpha + row.total())
        + sum(lgamma(alpha / size + n) - lgamma(alpha / size) for n in row.values())
        for row in rows.values()
    )


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_neighbor_scores_match_formulas(score, has_counts):
    cases = draw_cases(0, has_counts)
    for child, parents in (0, set()), (1, {3}), (2, {0, 1}):
        families = [parents if other == child else parents ^ {other} for other in range(4)]
        expected = [compute_reference_score(cases, child, family, score) for family in families]
        assert FamilyScorer(cases, score, 5).score_neighbors(child, parents) == approx(
            expected, abs=1e-7
        )


def compute_best_score(cases, score, is_allowed):
    scorer = FamilyScorer(cases, score, 1)
    return max(
        sum(
            scorer.score_neighbors(i, list(map(NAMES.index, graph[n])))[i]
            for i, n in enumerate(NAMES)
        )
        for graph in list_all_graphs()
        if is_allowed(graph)
    )


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_tabu_search_usually_finds_global_optimum(score):
    optimum_counts = Counter()
    for seed in range(10):
        cases = draw_cases(seed)
        climbed, result = (learn_structure(cases, score=score, tabu_length=n) for n in (0, 20))
        best_score = compute_best_score(cases, score, lambda graph: True)
        assert climbed.score - 1e-6 <= result.score <= best_score + 1e-6
        assert result.score == approx(score_graph(cases, result.parents, score))
        assert result.score == approx(result.start_score + sum(move.gain for move in result.moves))
        optimum_counts["tabu"] += result.score == approx(best_score)
        optimum_counts["hill climbing"] += climbed.score == approx(best_score)
    assert optimum_counts["tabu"] >= max(8, optimum_counts["hill climbing"])


@pytest.mark.parametrize("seed", range(12))
def test_chow_liu_finds_best_tree_under_constraints(seed):
    rng, cases = np.random.default_rng(seed), draw_cases(seed)
    arcs = [tuple(rng.permutation(list(NAMES))[:2].tolist()) for _ in range(3)]
    required = arcs[: seed % 2]
    forbidden = [arc for arc in arcs[1:] if arc not in required]

    def is_allowed(graph):
        graph_arcs = set(list_arcs(graph))
        is_tree = len(graph_arcs) == 3 and max(map(len, graph.values())) == 1
        return is_tree and graph_arcs >= set(required) and graph_arcs.isdisjoint(forbidden)

    result = learn_structure(cases, "chow-liu", required=required, forbidden=forbidden)
    assert is_allowed(result.parents)
    expected = compute_best_score(cases, "log-likelihood", is_allowed)
    assert score_graph(cases, result.parents, "log-likelihood") == approx(expected)


def test_reversible_arcs_match_equivalence_classes():
    classes = defaultdict(list)
    for graph in list_all_graphs():
        skeleton = frozenset(map(frozenset, list_arcs(graph)))
        colliders = frozenset(
            (frozenset(pair), child)
            for child, parents in graph.items()
            for pair in combinations(parents, 2)
            if frozenset(pair) not in skeleton
        )
        classes[skeleton, colliders].append(graph)
    assert len(classes) == 185
    for graphs in classes.values():
        all_arcs = {arc for graph in graphs for arc in list_arcs(graph)}
        for graph in graphs:
            assert find_reversible_arcs(graph) == [
                a for a in list_arcs(graph) if a[::-1] in all_arcs
            ]
