"""Probabilistic and logical inference: factors, networks, elimination, sampling and learning.

In reading order, with the names of the algorithms in Russell and Norvig:

- `factor`, `network`: factors, CPTs and Bayesian networks; `evidence`, `propositions`: queries;
- `graph`: d-separation, Markov blankets and elimination orders;
- `elimination`: ENUMERATION-ASK and ELIMINATION-ASK, step by step; `junction_tree/`: their fast
  form, the join tree (clustering) algorithm, and the most probable explanation;
- `sampling`: PRIOR-SAMPLE and WEIGHTED-SAMPLE; `estimation`: REJECTION-SAMPLING and
  LIKELIHOOD-WEIGHTING; `gibbs`: GIBBS-ASK;
- `noisy_max`: noisy-OR and noisy-MAX CPTs;
- `filtering`: one step of filtering; `temporal`: FORWARD-BACKWARD and Viterbi in a
  `dynamic_network`, by the `frontier` algorithm; `particle_filter`: PARTICLE-FILTERING;
- `learning`, `expected_counts`: maximum likelihood and EM; `structure_learning`: graph search;
- `sat`: propositional entailment; `rule_base`: forward chaining; `dutch_book`: de Finetti;
- `noisy_or`, `sparse_categorical`: incremental posteriors, which the agents in the cave use.

A module named `*_kernels` holds inner loops that numba can compile. The exports are lazy, so that
the modules in pure Python do not wait for NumPy.
"""

from ..errors import ImpossibleEvidence, TooLarge
lazy from .dynamic_network import DynamicNetwork
lazy from .factor import Factor, Variable
lazy from .junction_tree.planner import warm_up
lazy from .network import Joint, Network
lazy from .noisy_max import NoisyMax

__all__ = [
    "DynamicNetwork",
    "Factor",
    "ImpossibleEvidence",
    "Joint",
    "Network",
    "NoisyMax",
    "TooLarge",
    "Variable",
    "warm_up",
]
