"""Reports on learned CPTs and learned graphs, as text, JSON and a derivation."""

from collections.abc import Iterator
from itertools import islice
from math import log
from typing import Any

from ...formats.case_files import CaseFile
from ...formats.model import iter_parent_states
from ...inference.evidence import CaseMatrix
from ...inference.learning import LearningResult
from ...utils.text import format_columns, format_count, format_decimal, format_list, format_signed
lazy from ...inference.structure_learning import LearnedStructure
lazy from ...utils.derivation import (
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
    Table,
)

MAX_CPT_ROW_COUNT = 16  # shown of one CPT; --json and --out have them all
MAX_EXPLAINED_MOVE_COUNT = 200
SCORE_LABELS = {"bic": "BIC", "bdeu": "BDeu"}


def serialize_parameters(result: LearningResult, case_file: CaseFile) -> dict[str, Any]:
    """Return the JSON document of the CPTs in `result`, learned from `case_file`."""
    case_count, incomplete_count = _count_cases(case_file.cases)
    return {
        "cases": case_count,
        "incomplete": incomplete_count,
        "tables": {name: list(_iter_cpt_rows(result, name)) for name in result.network.variables},
        "columns": case_file.columns,
        "count_column": case_file.count_column,
        "iterations": result.iteration_count,
        "converged": result.has_converged,
    }


def format_summary(result: LearningResult, cases: CaseMatrix) -> Iterator[str]:
    """Yield the number of cases, and how EM ended."""
    case_count, incomplete_count = _count_cases(cases)
    noun = "case" if case_count == 1 else "cases"
    yield f"Learned from {case_count:,} {noun}, {incomplete_count:,} of them with blanks."
    if result.iteration_count:
        outcome = "converged in" if result.has_converged else "had not converged after"
        starts = f", from the best of {result.restart_count + 1} starts" * bool(
            result.restart_count
        )
        iterations = format_count(result.iteration_count, "iteration")
        yield f"Expectation maximization {outcome} {iterations}{starts}."


def format_cpts(result: LearningResult) -> Iterator[str]:
    """Yield each learned CPT, with the number of cases behind each row."""
    for name, variable in result.network.variables.items():
        parents = result.network.parents[name]
        row_count = result.counts[name].size // len(variable)
        title = f"P({name} | {', '.join(parents)})" if parents else f"P({name})"
        if row_count > MAX_CPT_ROW_COUNT:
            title += f", {MAX_CPT_ROW_COUNT} of its {row_count:,} rows"
        rows = [
            [
                *row["given"].values(),
                *map(format_decimal, row["probabilities"].values()),
                f"{row['cases']:,.0f}",
            ]
            for row in islice(_iter_cpt_rows(result, name), MAX_CPT_ROW_COUNT)
        ]
        yield f"\n{title}"
        yield from format_columns([[*parents, *variable.states, "cases"], *rows])


def serialize_structure(structure: LearnedStructure, score_name: str) -> dict[str, Any]:
    """Return the JSON keys that `learn --structure` adds."""
    return {
        "parents": structure.parents,
        "score": structure.score,
        "score_name": score_name,
        "reversible_arcs": structure.reversible_arcs,
    }


def format_structure(structure: LearnedStructure, score_name: str) -> Iterator[str]:
    """Yield the graph of `structure`, its score by `score_name`, and its reversible arcs."""
    arc_count, score = sum(map(len, structure.parents.values())), structure.score
    yield (
        f"\n{format_count(arc_count, 'arc')}, with a {SCORE_LABELS[score_name]} score of "
        f"{format_signed(score, ',.2f')}:"
    )
    rows = [[name, ", ".join(parents)] for name, parents in structure.parents.items()]
    yield from format_columns([["variable", "parents"], *rows])
    if arcs := [f"{parent} → {child}" for parent, child in structure.reversible_arcs]:
        yield (
            f"\nThe cases cannot orient {format_count(len(arcs), 'arc')}. Each is reversed in some "
            "Markov-equivalent graph:"
        )
        yield from (f"  {arc}" for arc in arcs)
    elif arc_count:
        yield "\nEvery Markov-equivalent graph gives each arc the same direction."


def explain_structure(
    structure: LearnedStructure, cases: CaseMatrix, method: str, score_name: str
) -> Derivation:
    """Return the score's definition, and each move of the search with its gain.

    Parameters
    ----------
    structure, cases
        The learned graph, and the data that it was learned from.
    method, score_name
        The values of `--method` and `--score`.
    """
    label, case_count = SCORE_LABELS[score_name], float(cases.counts[cases.is_complete].sum())
    if score_name == "bic":
        definition = [
            Formula("BIC(G) = log P(cases | G, maximum-likelihood CPTs) − k × (log N) / 2"),
            Paragraph(
                f"k is the number of independent parameters, and N is {case_count:,g}, so each "
                f"parameter costs {max(log(case_count), 0) / 2:.6g}. Logarithms are natural."
            ),
        ]
    else:
        definition = [
            Formula("BDeu(G) = log P(cases | G)"),
            Paragraph("The CPTs are integrated out under a uniform Dirichlet prior."),
        ]
    rows: list[list[str | float]] = [["start", "", "", structure.start_score]]
    score = structure.start_score
    for move in structure.moves[:MAX_EXPLAINED_MOVE_COUNT]:
        score += move.gain
        rows.append([move.operation, f"{move.parent} → {move.child}", round(move.gain, 6), score])
    if method == "chow-liu":
        rule = "Chow-Liu joins the variables by the spanning tree of greatest mutual information."
    else:
        rule = (
            "Each move is the best addition, removal or reversal of an arc that is not tabu, even "
            "if it loses score. The search then restarts with arcs reversed. These are the "
            "moves that led to the best graph."
        )
    hidden_count = len(structure.moves) - MAX_EXPLAINED_MOVE_COUNT
    caption = f"{hidden_count:,} later moves are not shown" if hidden_count > 0 else ""
    total_gain = sum(move.gain for move in structure.moves)
    total = Calculation(label, [[structure.start_score], [total_gain]], structure.score)
    moves = Table(["move", "arc", "gain", label], rows, caption)
    return Derivation(
        f"The structure of {format_list(structure.variables, max_count=5)}",
        [
            DerivationStep("The score", definition),
            DerivationStep("The search", [Paragraph(rule), moves, total]),
        ],
    )


def _count_cases(cases: CaseMatrix) -> tuple[float, float]:
    """Return the total count of the cases, and of the incomplete ones, as integers if possible."""
    total, incomplete = float(cases.counts.sum()), float(cases.counts[~cases.is_complete].sum())
    if total.is_integer() and incomplete.is_integer():
        return int(total), int(incomplete)
    return round(total, 9), round(incomplete, 9)


def _iter_cpt_rows(result: LearningResult, name: str) -> Iterator[dict[str, Any]]:
    cpt = result.network.tables[name]
    *parents, child = cpt.variables
    rows, counts = cpt.array.reshape(-1, len(child)), result.counts[name].sum(axis=-1).ravel()
    for states, row, count in zip(iter_parent_states(parents), rows, counts.tolist(), strict=True):
        yield {
            "given": dict(zip(cpt.names, states, strict=False)),
            "probabilities": dict(zip(child.states, row.tolist(), strict=True)),
            "cases": count,
        }
