"""Expected utility, influence diagrams, the value of information, MDPs and POMDPs.

In reading order, with the names of the algorithms in Russell and Norvig:

- `options`: the principle of maximum expected utility (MEU);
- `diagram`: decision networks; `policy`: their solution, by the variable elimination in
  `valuation`. `limited_memory` and `cluster_tree` extend it;
- `decision_tree`, `explanation`: the rollback of a solution, and its derivation;
- `sensitivity`: the value of perfect information (VPI), and sensitivity analysis;
- `mdp`; `mdp_solvers`: VALUE-ITERATION and POLICY-ITERATION;
- `pomdp`; `pomdp_solver`: a point-based form of POMDP-VALUE-ITERATION.

Nothing here knows of caves or flights. `decide` ranks options without importing NumPy.
"""

from .options import (
    Decision,
    Option,
    Outcome,
    compute_certainty_equivalent,
    compute_expected_utility,
    decide,
)
lazy from .diagram import Diagram
lazy from .explanation import explain_solution
lazy from .mdp import MDP, MdpSolution
lazy from .mdp_solvers import evaluate_policy, solve_mdp
lazy from .policy import Solution, compute_outcome_distribution, solve
lazy from .pomdp import POMDP, PomdpSolution
lazy from .pomdp_solver import solve_pomdp
lazy from .sensitivity import (
    EntryIndex,
    Information,
    SensitivityParameter,
    TornadoBar,
    compute_option_curves,
    compute_tornado,
    dial,
    flips,
    information_values,
    make_parameter,
    select_sensitive_entries,
    select_sensitive_parameters,
)

__all__ = [
    "MDP",
    "POMDP",
    "Decision",
    "Diagram",
    "EntryIndex",
    "Information",
    "MdpSolution",
    "Option",
    "Outcome",
    "PomdpSolution",
    "SensitivityParameter",
    "Solution",
    "TornadoBar",
    "compute_certainty_equivalent",
    "compute_expected_utility",
    "compute_option_curves",
    "compute_outcome_distribution",
    "compute_tornado",
    "decide",
    "dial",
    "evaluate_policy",
    "explain_solution",
    "flips",
    "information_values",
    "make_parameter",
    "select_sensitive_entries",
    "select_sensitive_parameters",
    "solve",
    "solve_mdp",
    "solve_pomdp",
]
