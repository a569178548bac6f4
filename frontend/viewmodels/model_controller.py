"""User commands on a model, for the window and the terminal: evidence, sliders and elimination."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial

from ...errors import InputError
from ...inference.graph import find_ancestors
from .background import start_background_task
from .key_bindings import HELP_BINDING, QUIT_BINDING, Controller, KeyMap, bind_keys, get_direction
from .model_state import InteractiveModel, ModelQuery, ModelSnapshot
lazy from ...inference.elimination import Style
lazy from .elimination_frames import EliminationFrame, build_elimination_frames

QUERY_TIMEOUT_SECONDS = 0.01  # how long one frame waits for the background query
LIKELIHOOD_STEP = 2  # the factor by which one key press changes a likelihood
MIN_LIKELIHOOD = 2**-30

# fmt: off
MODEL_KEY_MAP: KeyMap[ModelController] = KeyMap({
    "Evidence": [
        bind_keys("up down", "↑ ↓", "choose a node or a slider",
                  lambda controller, key: controller.move_focus(get_direction(key))),
        bind_keys("left right", "← →", "choose a state, or move the slider",
                  lambda controller, key: controller.move_cursor(get_direction(key))),
        bind_keys("enter space", "Enter", "observe the state, or retract it",
                  lambda controller, _: controller.toggle_focused_state()),
        bind_keys("[ ]", "[ ]", "halve or double its likelihood",
                  lambda controller, key: controller.scale_likelihood(get_direction(key))),
        bind_keys("d", "D", "intervene: do(node = state)",
                  lambda controller, _: controller.toggle_intervention()),
        bind_keys("c", "C", "clear the evidence",
                  lambda controller, _: controller.clear_evidence()),
        bind_keys("r", "R", "reset the evidence and the sliders",
                  lambda controller, _: controller.reset_query()),
    ],
    "View": [
        bind_keys("e", "E", "step through variable elimination",
                  lambda controller, _: controller.toggle_elimination()),
        bind_keys("tab", "Tab", "show the next option's sum",
                  lambda controller, _: controller.select_next_option()),
        bind_keys("escape", "Esc", "clear the selection",
                  lambda controller, _: controller.clear_selection()),
        HELP_BINDING,
        QUIT_BINDING,
    ],
})
ELIMINATION_KEY_MAP: KeyMap[ModelController] = KeyMap({
    "Elimination": [
        bind_keys("left right up down", "← →", "previous or next step",
                  lambda controller, key: controller.move_frame(get_direction(key))),
        bind_keys("enter space", "Space", "next step",
                  lambda controller, _: controller.move_frame(1)),
        bind_keys("e escape", "E", "return to the posteriors",
                  lambda controller, _: controller.toggle_elimination()),
    ],
    "View": [HELP_BINDING, QUIT_BINDING],
})
# fmt: on


class ModelController(Controller):
    """Holds the user's query of `model`, and answers the latest one on a background thread."""

    def __init__(self, model: InteractiveModel) -> None:
        super().__init__()
        self.model = model
        self.query = self.displayed_query = model.initial_query
        self.snapshot = model.compute_snapshot(self.query)
        self.focus: str | int | None = None  # a node's name, or a slider's index
        self.cursor = 0  # the index of a state of the focused node
        self.selected_option: int | None = None  # the option whose sum is shown
        self.elimination_frames: list[EliminationFrame] = []  # empty unless stepping through them
        self.frame_index = 0
        self._pending: tuple[ModelQuery, Future[ModelSnapshot]] | None = None

    @property
    def is_computing(self) -> bool:
        return self.query != self.displayed_query or self._pending is not None

    @property
    def focused_states(self) -> list[str]:
        return list(self.snapshot.nodes[self.focus].beliefs) if isinstance(self.focus, str) else []

    @property
    def elimination_frame(self) -> EliminationFrame | None:
        return self.elimination_frames[self.frame_index] if self.elimination_frames else None

    @property
    def active_key_map(self) -> KeyMap[ModelController]:
        return ELIMINATION_KEY_MAP if self.elimination_frames else MODEL_KEY_MAP

    def dispatch_key(self, key: str) -> None:
        self.active_key_map.dispatch_key(self, key)

    def toggle_evidence(self, name: str, state: str) -> None:
        """Observe that the node `name` is in `state`, or retract that observation."""
        node, query = self.snapshot.nodes[name], self._remove_node_evidence(name)
        if self.query.given.get(name) != state:
            query = query._replace(given={**query.given, name: state})
        elif node.kind == "decision":  # its consequences cannot stay observed without it
            graph = self.snapshot.graph
            given = {k: v for k, v in query.given.items() if name not in find_ancestors(graph, [k])}
            query = query._replace(given=given)
        self.query, self.focus, self.cursor = query, name, list(node.beliefs).index(state)

    def toggle_focused_state(self) -> None:
        if isinstance(self.focus, str) and (states := self.focused_states):
            self.toggle_evidence(self.focus, states[self.cursor % len(states)])

    def toggle_intervention(self) -> None:
        """Set the focused node to the state at the cursor by do(), or retract that."""
        name, states = self._require_network_node("an intervention"), self.focused_states
        state, query = states[self.cursor % len(states)], self._remove_node_evidence(name)
        if self.query.interventions.get(name) != state:
            query = query._replace(interventions={**query.interventions, name: state})
        self.query = query

    def scale_likelihood(self, direction: int) -> None:
        """Double (`direction` 1) or halve (−1) the relative likelihood of the cursor's state."""
        name = self.focus
        if not isinstance(name, str) or self.snapshot.nodes[name].kind != "chance":
            raise InputError("choose a chance node for soft evidence")
        values = list(self.query.likelihoods.get(name, [1.0] * len(self.focused_states)))
        index = self.cursor % len(values)
        values[index] = max(values[index] * LIKELIHOOD_STEP**direction, MIN_LIKELIHOOD)
        query = self._remove_node_evidence(name)
        if min(values) < max(values):
            likelihoods = tuple(value / max(values) for value in values)
            query = query._replace(likelihoods={**query.likelihoods, name: likelihoods})
        self.query = query

    def _remove_node_evidence(self, name: str) -> ModelQuery:
        """Return the query without any observation, likelihoods or intervention on `name`."""

        def drop_node[T](table: Mapping[str, T]) -> dict[str, T]:
            return {key: value for key, value in table.items() if key != name}

        query = self.query
        return query._replace(
            given=drop_node(query.given),
            likelihoods=drop_node(query.likelihoods),
            interventions=drop_node(query.interventions),
        )

    def _require_network_node(self, purpose: str) -> str:
        if self.model.network is None:
            raise InputError(f"{purpose} needs a Bayesian network")
        if not isinstance(self.focus, str):
            raise InputError(f"choose a node for {purpose}")
        return self.focus

    def toggle_elimination(self) -> None:
        """Start or stop stepping through variable elimination, with the focused node as query."""
        if self.elimination_frames:
            self.elimination_frames = []
        else:
            self.start_elimination([self._require_network_node("variable elimination")])

    def start_elimination(
        self, targets: Sequence[str], order: Sequence[str] = (), style: Style = "aima"
    ) -> None:
        """Show the first step of the elimination for `targets`. See `build_elimination_frames`."""
        assert self.model.network
        frames = build_elimination_frames(self.model.network, targets, self.query, order, style)
        self.elimination_frames, self.frame_index = frames, 0

    def move_frame(self, offset: int) -> None:
        """Move `offset` steps through the elimination, stopping at its ends."""
        self.frame_index = min(max(self.frame_index + offset, 0), len(self.elimination_frames) - 1)

    def clear_evidence(self) -> None:
        self.query = ModelQuery(slider_values=self.query.slider_values)

    def reset_query(self) -> None:
        self.query = self.model.initial_query

    def clear_selection(self) -> None:
        self.focus = self.selected_option = None

    def get_slider_index(self, slider_index: int) -> int:
        """Return the index of the current value among the values of that slider."""
        return self.model.sliders[slider_index].values.index(self.query.slider_values[slider_index])

    def move_slider(self, slider_index: int, value_index: int) -> None:
        """Focus the slider at `slider_index`, and set it to its value at `value_index`."""
        values, slider_values = self.model.sliders[slider_index].values, [*self.query.slider_values]
        slider_values[slider_index] = values[min(max(value_index, 0), len(values) - 1)]
        self.query = self.query._replace(slider_values=tuple(slider_values))
        self.focus = slider_index

    def toggle_option(self, index: int) -> None:
        """Open the sum of the option at `index`, or close it if it is open."""
        self.selected_option = None if index == self.selected_option else index

    def select_next_option(self) -> None:
        if decision := self.snapshot.decision:
            index = 0 if self.selected_option is None else self.selected_option + 1
            self.selected_option = index if index < len(decision.options) else None

    def move_focus(self, offset: int) -> None:
        """Move cyclically through the nodes that have states, and then the sliders."""
        names = [name for name, node in self.snapshot.nodes.items() if node.beliefs]
        targets: list[str | int] = [*names, *range(len(self.model.sliders))]
        if targets:
            index = targets.index(self.focus) if self.focus in targets else -(offset > 0)
            self.focus = targets[(index + offset) % len(targets)]
        if isinstance(self.focus, str) and self.focused_states:
            probabilities = list(self.snapshot.nodes[self.focus].beliefs.values())
            self.cursor = probabilities.index(max(probabilities))

    def move_cursor(self, offset: int) -> None:
        """Move the focused slider, or the cursor among the states of the focused node."""
        if isinstance(self.focus, int):
            self.move_slider(self.focus, self.get_slider_index(self.focus) + offset)
        elif states := self.focused_states:
            self.cursor = (self.cursor + offset) % len(states)

    def advance_time(self, seconds: float) -> bool:
        """Start or poll the background query. Return whether the display may have changed."""
        has_expired = self.expire_notice(seconds)
        if not self.is_computing:
            return has_expired
        if self._pending is None:
            compute_snapshot = partial(self.model.compute_snapshot, self.query)
            self._pending = self.query, start_background_task(compute_snapshot)
        query, future = self._pending
        if wait([future], QUERY_TIMEOUT_SECONDS).done:
            self._pending = None
            self._accept_result(query, future)
        return True

    def _accept_result(self, query: ModelQuery, future: Future[ModelSnapshot]) -> None:
        """Display the result. If `query` was invalid, show why and revert to the last valid one."""
        try:
            self.snapshot, self.displayed_query, self.notice = future.result(), query, ""
        except InputError as error:
            self.show_notice(str(error))
            if self.query == query:
                self.query = self.displayed_query
        decision = self.snapshot.decision
        if decision and (self.selected_option or 0) >= len(decision.options):
            self.selected_option = None
