"""Graph algorithms: topological order, ancestors, Markov blankets and d-separation (Bayes ball).

Greedy elimination orders (minimum degree, minimum weight) and their bucket trees are here too,
since they depend only on the scopes of the factors.
"""

from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heapify, heappop, heappush
from itertools import islice
from math import inf
from typing import NamedTuple

from ..errors import InputError

type Graph = Mapping[str, Sequence[str]]  # each node's parents
type Visit = tuple[str, bool]  # a node, and whether the path entered it from a parent


def sort_topologically(graph: Graph) -> list[str]:
    """Return the nodes of `graph` with every parent before its children."""
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(f"the arcs form a cycle: {' → '.join(error.args[1])}") from None


def find_strongly_connected_components[Node](
    graph: Mapping[Node, Sequence[Node]],
) -> list[list[Node]]:
    """Return the strongly connected components of `graph`, parents first (Tarjan's algorithm).

    >>> find_strongly_connected_components({"d": ["c"], "c": ["b"], "b": ["c", "a"]})
    [['a'], ['c', 'b'], ['d']]
    """
    components: list[list[Node]] = []
    stack: list[Node] = []  # visited nodes that belong to no component yet
    low_links: dict[Node, float] = {}  # the lowest index in `stack` that a node can reach
    for root in graph:
        path: list[tuple[Node, int, Iterator[Node]]] = []
        new_nodes = [] if root in low_links else [root]
        while new_nodes or path:
            for node in new_nodes:
                low_links[node] = len(stack)
                path.append((node, len(stack), iter(graph.get(node, ()))))
                stack.append(node)
            node, index, parents = path[-1]
            new_nodes = list(islice((parent for parent in parents if parent not in low_links), 1))
            if not new_nodes:
                path.pop()
                low_links[node] = min([index, *map(low_links.__getitem__, graph.get(node, ()))])
                if low_links[node] == index:
                    components.append(stack[index:])
                    low_links.update(dict.fromkeys(stack[index:], inf))
                    del stack[index:]
    return components


def find_children(graph: Graph) -> dict[str, list[str]]:
    """Return the children of every node of `graph`."""
    children: dict[str, list[str]] = {node: [] for node in graph}
    for node, parents in graph.items():
        for parent in parents:
            children[parent].append(node)
    return children


def find_ancestors[Node](graph: Mapping[Node, Sequence[Node]], nodes: Iterable[Node]) -> set[Node]:
    """Return `nodes` and every node of `graph` that has a directed path to one of them."""
    ancestors = set(nodes)
    stack = list(ancestors)
    while stack:
        for parent in graph[stack.pop()]:
            if parent not in ancestors:
                ancestors.add(parent)
                stack.append(parent)
    return ancestors


def find_markov_blanket(graph: Graph, node: str) -> list[str]:
    """Return the parents of `node`, its children, and its children's other parents."""
    families = [(child, *parents) for child, parents in graph.items()]
    members = {member for family in families if node in family for member in family}
    return [member for member in graph if member in members and member != node]


def find_active_path(
    graph: Graph, sources: Iterable[str], goals: Collection[str], given: Collection[str] = ()
) -> list[str] | None:
    """Test d-separation: return an active path from `sources` to `goals`, shortest, or None.

    Parameters
    ----------
    graph
        Each node's parents.
    sources, goals
        The nodes at which the path may start and end.
    given
        The observed nodes. One blocks a chain or a fork, and activates a collider at itself or at
        any of its ancestors.

    >>> graph = {"burglary": [], "quake": [], "alarm": ["burglary", "quake"], "john": ["alarm"]}
    >>> find_active_path(graph, ["burglary"], ["quake"])
    >>> find_active_path(graph, ["burglary"], ["quake"], given=["john"])
    ['burglary', 'alarm', 'quake']
    """
    children, observed = find_children(graph), set(given)
    active_colliders = find_ancestors(graph, given)
    predecessors: dict[Visit, Visit | None] = {(source, False): None for source in sources}
    queue = deque(predecessors)
    while queue:
        node, from_parent = visit = queue.popleft()
        if node in goals:
            path: list[str] = []
            while visit:
                path.append(visit[0])
                visit = predecessors[visit]
            return path[::-1]
        successors = [] if node in observed else [(child, True) for child in children[node]]
        if node in active_colliders if from_parent else node not in observed:
            successors += [(parent, False) for parent in graph[node]]
        for successor in successors:
            if successor not in predecessors:
                predecessors[successor] = visit
                queue.append(successor)
    return None


def iter_elimination_cliques[Node: (int, str)](
    scopes: Iterable[Collection[Node]],
    compute_cost: Callable[[set[Node]], int] = len,
    retained: Container[object] = (),
) -> Iterator[list[Node]]:
    """Eliminate the cheapest variable each time, and yield it followed by its neighbors.

    That clique is the scope of the product that variable elimination would form.

    Parameters
    ----------
    scopes
        The variables of each factor. Two variables are neighbors if they share one.
    compute_cost
        Of a clique. The default is the minimum-degree heuristic. A tie goes to the least variable.
    retained
        Variables that are not eliminated.

    >>> list(iter_elimination_cliques(["ab", "bc", "cd"], retained="d"))
    [['a', 'b'], ['b', 'c'], ['c', 'd']]
    """
    cliques: dict[Node, set[Node]] = {}
    for scope in scopes:
        for variable in scope:
            cliques.setdefault(variable, set()).update(scope)
    costs = {v: compute_cost(clique) for v, clique in cliques.items() if v not in retained}
    heap = [(cost, variable) for variable, cost in costs.items()]
    heapify(heap)
    while costs:
        cost, variable = heappop(heap)
        if cost != costs.get(variable):
            continue  # an outdated entry
        del costs[variable]
        neighbors = cliques.pop(variable)
        neighbors.remove(variable)
        yield [variable, *sorted(neighbors)]
        for neighbor in neighbors:
            clique = cliques[neighbor]
            clique |= neighbors
            clique.remove(variable)
            if neighbor in costs:
                costs[neighbor] = cost = compute_cost(clique)
                heappush(heap, (cost, neighbor))


class Bucket[Node](NamedTuple):
    """A node of a bucket tree: it multiplies its inputs, and sums out the first of `scope`."""

    scope: Sequence[Node]
    inputs: list[int]  # indices in a list of the factors, and then of each bucket's message


def build_bucket_tree[Node](
    scopes: Sequence[Sequence[Node]],
    cliques: Sequence[Sequence[Node]],
    retained: Sequence[Node] = (),
) -> list[Bucket[Node]]:
    """Return the junction tree of an elimination order (Dechter's bucket elimination).

    Each factor and each message goes to the bucket of its first variable to be eliminated. So
    children precede their parents. The last bucket is the root, which eliminates nothing.

    Parameters
    ----------
    scopes, retained
        As for `iter_elimination_cliques`. `retained` is the root's scope.
    cliques
        Its result.

    >>> [bucket.inputs for bucket in build_bucket_tree(["ab", "bc"], ["ab", "bc"], "c")]
    [[0], [1, 2], [3]]
    """
    buckets = [Bucket(scope, []) for scope in (*cliques, retained)]
    ranks = dict.fromkeys(retained, len(cliques)) | {c[0]: rank for rank, c in enumerate(cliques)}
    for index, scope in enumerate([*scopes, *(clique[1:] for clique in cliques)]):
        buckets[min(map(ranks.__getitem__, scope), default=-1)].inputs.append(index)
    return buckets
