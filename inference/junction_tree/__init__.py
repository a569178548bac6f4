"""Exact inference by variable elimination and junction trees: plan once, and execute many times.

Russell and Norvig call this the clustering, or join tree, algorithm. `inference/elimination.py` has
variable elimination in its textbook form; read that first. Its steps form a tree: each product is a
node (a *clique*), and the factor that remains after a sum is a *message* to the product that uses
it. One pass toward the root answers one query. A second pass, away from the root, tells each clique
what the rest of the network says, and so gives every marginal for about three times that cost.

A query passes through these modules in turn:

- `engine` translates names to indices, and results back to factors;
- `solver` selects plans and a backend, and repeats a query in log space after an underflow;
- `planner` searches for a cheap elimination order, and caches the resulting plans;
- `planning_kernels` prunes the network, evaluates orders, and turns an order into a `plan`: a
  binary junction tree in which each step multiplies two factors and eliminates variables;
- `numpy_backend` or `numba_backend` executes the steps. The forward pass is variable elimination,
  and the backward pass completes Shafer-Shenoy propagation, which gives every marginal.

`most_probable` runs the same plans with max in place of sum. `numpy_backend` also has a shortcut
without a plan, for narrow queries in a process that has not started numba.
"""
