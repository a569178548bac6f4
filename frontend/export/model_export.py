"""Pictures of networks, diagrams, decision trees, trips, MDPs and POMDPs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from math import sqrt
from pathlib import Path
from typing import Any

from ...inference.graph import Graph
from ...inference.network import Network
from ...utils.files import write_text
from ...utils.text import format_percent
from ..formatting import format_amount, format_probability, get_value_label
from ..graphics.canvas import MIN_CANVAS_BOX, Box, Canvas, Point
from ..graphics.theme import Color, Theme, measure_text
from ..graphics.widgets import GAP, PADDING, draw_card, draw_key_value, draw_section_heading
from ..viewmodels.model_controller import ModelController
from ..viewmodels.model_state import (
    NO_ANNOTATIONS,
    GraphAnnotations,
    InteractiveModel,
    build_diagram_model,
    build_graph_model,
    build_network_model,
    compute_flight_curves,
)
from ..window.graph_view import GraphView
from .images import (
    PIXELS_PER_UNIT,
    SLIDE_MARGINS,
    SLIDE_OVERHEAD,
    compute_image_size,
    create_slide,
    export_line_charts,
    write_image,
)
lazy from ...decision import Solution, TornadoBar
lazy from ...decision.decision_tree import TreeNode
lazy from ...decision.policy import format_assignment
lazy from ...decision.sensitivity import OptionCurves
lazy from ...worlds.flight.advice import Advice
lazy from ..graphics.line_chart import Axis, LineChart, Marker, Series
lazy from ..viewmodels import model_text
lazy from ..viewmodels.mdp_controller import MdpController, Mode
lazy from ..viewmodels.model_text import format_parameter_value
lazy from ..window.charts import draw_flight_charts, draw_tornado_chart
lazy from ..window.model_scene import ModelScene
lazy from ..window.plan_scene import MdpScene, PomdpScene
lazy from .animation import (
    FRAME_SIZE,
    GIF_WIDTH,
    LAST_FRAME_SECONDS,
    STILL_WIDTH,
    render_player_page,
    select_step_indices,
    write_gif,
)

IMAGE_WIDTH = 1600  # pixels
MIN_GRAPH_ZOOM = 0.8  # a picture grows beyond 16:9 so that its graph is at least this large
MAX_IMAGE_PIXELS = 24_000_000
LEGEND_HEIGHT = 24
FLIGHT_TABLE_HEIGHT = 236
MAX_DEPARTURE_ROWS, MAX_INFORMATION_SOURCES, MAX_RULE_ROWS = 7, 2, 6


# Decision trees
MIN_ROW_HEIGHT, MAX_ROW_HEIGHT = 30, 96  # of a leaf
MIN_FONT_SIZE, MAX_FONT_SIZE = 16, 24
MAX_LABEL_WIDTH = 22  # font sizes; a longer label is cut
FAN_WIDTH = 2.2  # font sizes from a node to where its branches become horizontal
TREE_LEGEND_HEIGHT = 34

# Animations of MDPs and POMDPs
MAX_ITERATION_FRAMES, MAX_WALK_FRAMES, MAX_POMDP_FRAMES = 40, 40, 20
MDP_FRAME_SECONDS, POMDP_FRAME_SECONDS = 0.6, 2.0


def export_network(
    path: Path,
    network: Network,
    given: Mapping[str, Any],
    theme: str = "dark",
    annotations: GraphAnnotations = NO_ANNOTATIONS,
) -> None:
    """Write a picture of `network` with the posterior of each node.

    Parameters
    ----------
    path
        A `.png`, `.svg` or `.html` file.
    network
        The network before any intervention.
    given
        The evidence: a state or a sequence of likelihoods for each variable.
    theme
        "dark" or "light".
    annotations
        The interventions, an active path, whether to include the CPTs, and so on.
    """
    model = build_network_model(network, given, annotations)
    if any(name not in given for name in annotations.observed):  # there is then no posterior
        model = build_graph_model(network.parents, model.title, annotations, network.tables)
    write_image(path, render_graph(model, theme), model.title)


def export_graph(
    path: Path,
    graph: Graph,
    title: str,
    theme: str = "dark",
    annotations: GraphAnnotations = NO_ANNOTATIONS,
) -> None:
    """Write a picture of `graph`, which has no probabilities, under `title`.

    `path`, `theme` and `annotations` are as for `export_network`.
    """
    write_image(path, render_graph(build_graph_model(graph, title, annotations), theme), title)


def render_graph(model: InteractiveModel, theme: str) -> Canvas:
    """Return a slide of the graph of `model`, large enough for every node to be readable."""
    controller = ModelController(model)
    view = GraphView(controller, is_interactive=False)
    margin_x = 2 * (SLIDE_MARGINS[0] + PADDING + 4)
    margin_y = SLIDE_OVERHEAD + 2 * (PADDING + 4) + LEGEND_HEIGHT + GAP
    viewport = Box(0, 0, MIN_CANVAS_BOX.width - margin_x, MIN_CANVAS_BOX.height - margin_y)
    bounds = view.compute_bounds(viewport)
    width = max(MIN_GRAPH_ZOOM * bounds.width, viewport.width) + margin_x
    height = max(MIN_GRAPH_ZOOM * bounds.height, viewport.height) + margin_y
    scale = min(PIXELS_PER_UNIT, sqrt(MAX_IMAGE_PIXELS / (width * height)))
    query, caption = controller.query, model.annotations.caption
    details = [model.title] if caption else []
    details += [", ".join(map(" = ".join, query.list_assignments()))]
    details += [controller.snapshot.summary] if query.evidence else []
    subtitle = "  ·  ".join(filter(None, details))
    canvas, body = create_slide(caption or model.title, subtitle, theme, width, height, scale)
    if entries := list(_iter_legend_entries(model, canvas.theme)):
        legend, body = body.split_bottom(LEGEND_HEIGHT, GAP)
        _draw_legend(canvas, legend, entries)
    view.draw(canvas, draw_card(canvas, body))
    return canvas


def _iter_legend_entries(model: InteractiveModel, theme: Theme) -> Iterator[tuple[str, Color]]:
    query, annotations = model.initial_query, model.annotations
    if annotations.targets:
        yield "query", theme.text
    if query.given or annotations.observed:
        yield "observed", theme.gold
    if query.likelihoods:
        yield "soft: evidence as likelihoods λ", theme.gold
    if query.interventions:
        yield "do: an intervention, which cuts the arcs from the parents", theme.risk
    if annotations.active_path:
        yield "active path", theme.accent


def _draw_legend(canvas: Canvas, box: Box, entries: Sequence[tuple[str, Color]]) -> None:
    for label, color in entries:
        swatch, box = box.split_left(26, 8)
        canvas.draw_rect(swatch.inset(0, 3), color, 6, stroke=3)
        label_box, box = box.split_left(measure_text(label, 17) + 1, 28)
        canvas.draw_text(label, label_box, 17, canvas.theme.secondary_text)


def export_diagram(
    path: Path, solution: Solution, bars: Sequence[TornadoBar] | None, theme: str
) -> None:
    """Write a picture of a solved diagram.

    Parameters
    ----------
    path, theme
        As for `export_network`.
    solution
        The diagram and its policy.
    bars
        If not None, the picture is their tornado diagram instead.
    """
    title = solution.diagram.name
    if bars is None:
        scene = ModelScene(
            ModelController(build_diagram_model(solution)), theme, is_interactive=False
        )
        canvas = scene.render_canvas(compute_image_size(IMAGE_WIDTH))
    else:
        canvas, body = create_slide(model_text.describe_solution(solution), title, theme)
        labels = get_value_label(solution.decision), model_text.describe_next_choice(solution)
        draw_tornado_chart(canvas, draw_card(canvas, body), bars, solution.value, *labels)
    write_image(path, canvas, title, [solution.diagram.description])


def export_flight(
    path: Path, advice: Advice, bars: Sequence[TornadoBar] | None, theme: str
) -> None:
    """Write the curves and the departures of a trip.

    Parameters
    ----------
    path, theme
        As for `export_network`.
    advice
        The solved trip.
    bars
        If not None, the picture is their tornado diagram instead.
    """
    title = model_text.format_advice_heading(advice)
    canvas, body = create_slide(model_text.describe_advice(advice), title, theme)
    if bars is None:
        if window := model_text.describe_window(advice):
            caption, body = body.split_top(4, 2 * GAP)
            canvas.draw_text(window, caption, 18, canvas.theme.secondary_text)
        tables, charts = body.split_bottom(FLIGHT_TABLE_HEIGHT, GAP)
        draw_flight_charts(canvas, draw_card(canvas, charts), compute_flight_curves(advice), 17)
        departures, information = (draw_card(canvas, box) for box in tables.split_columns(2, GAP))
        _draw_departures(canvas, departures, advice)
        _draw_information_values(canvas, information, advice)
    else:
        labels = get_value_label(advice.decision), model_text.describe_listed_choice(advice)
        draw_tornado_chart(canvas, draw_card(canvas, body), bars, advice.best.value, *labels)
    write_image(path, canvas, title, model_text.list_assumptions(advice))


def _draw_departures(canvas: Canvas, box: Box, advice: Advice) -> None:
    theme = canvas.theme
    header = ["Leave", "P(catch)", "Wait", get_value_label(advice.decision).capitalize()]
    rows = [header, *map(model_text.format_departure_cells, advice.compared[:MAX_DEPARTURE_ROWS])]
    row_height = min(box.height / len(rows), 41)
    for cells in rows:
        row, box = box.split_top(row_height)
        is_best = cells[0] == advice.best.label
        size, color = (15, theme.tertiary_text) if cells is header else (18, theme.text)
        for index, (cell, text) in enumerate(zip(row.split_columns(4), cells, strict=True)):
            align = "right" if index else "left"
            canvas.draw_text(text, cell, size, theme.accent if is_best else color, align, is_best)


def _draw_information_values(canvas: Canvas, box: Box, advice: Advice) -> None:
    box = draw_section_heading(canvas, box, "Value of information").split_top(10)[1]
    plans = advice.plans[:MAX_INFORMATION_SOURCES] if advice.feasible else []
    if not plans:
        text = "No observation would change the departure."
        canvas.draw_text(text, box.split_top(30)[0], 18, canvas.theme.secondary_text)
        return
    for plan, column in zip(plans, box.split_columns(len(plans), 44), strict=True):
        summary = model_text.describe_information_plan(plan)
        rest = canvas.draw_paragraph(summary, column, 18, bold=True).split_top(6)[1]
        rules = plan.rules[:MAX_RULE_ROWS] if plan.changes_departure else []
        row_height = min(rest.height / max(len(rules), 1), 36)
        for rule in rules:
            row, rest = rest.split_top(row_height)
            condition = f"if {rule.says} ({format_percent(rule.probability)})"
            draw_key_value(canvas, row, condition, f"leave at {rule.leave}", 18)


def export_option_curves(
    path: Path, curves: Sequence[OptionCurves], measure: str, title: str, subtitle: str, theme: str
) -> None:
    """Write a line chart for each varied parameter.

    Parameters
    ----------
    path, title, subtitle, theme
        As for `export_line_charts`.
    curves
        Each option's value against the parameter.
    measure
        The label of the y axis.
    """
    charts = [_build_chart(item, measure) for item in curves]
    export_line_charts(path, charts, title, subtitle, theme)


def _build_chart(curves: OptionCurves, measure: str) -> LineChart:
    parameter, points = curves.parameter, curves.points
    series = [Series(label, points, values) for label, values in curves.values.items()]
    markers = [Marker(parameter.value, f"as given: {format_parameter_value(parameter.value)}")]
    for crossing in curves.crossings:
        value = max(values[points.index(crossing)] for values in curves.values.values())
        markers.append(Marker(crossing, f"flips at {format_parameter_value(crossing)}", value))
    title = f"If {format_assignment(curves.case)}" if curves.case else ""
    return LineChart(series, Axis(parameter.name), Axis(measure), title, markers)


def export_decision_tree(path: Path, root: TreeNode, title: str, subtitle: str, theme: str) -> None:
    """Write the tree `root` from left to right, with its policy emphasized.

    `path`, `title`, `subtitle` and `theme` are as for `export_line_charts`.
    """
    leaf_count = root.count_leaves()
    margin_x, margin_y = 2 * (SLIDE_MARGINS[0] + PADDING), SLIDE_OVERHEAD + 2 * PADDING
    margin_y += TREE_LEGEND_HEIGHT
    height = max(MIN_CANVAS_BOX.height, margin_y + (leaf_count + 1) * MIN_ROW_HEIGHT)
    row_height = min((height - margin_y) / (leaf_count + 1), MAX_ROW_HEIGHT)
    unit_widths = _measure_columns(root)
    fitting_size = min(row_height / 2.2, (MIN_CANVAS_BOX.width - margin_x) / sum(unit_widths))
    font_size = min(max(fitting_size, MIN_FONT_SIZE), MAX_FONT_SIZE)
    width = max(MIN_CANVAS_BOX.width, margin_x + font_size * sum(unit_widths))
    canvas, body = create_slide(title, subtitle, theme, width, height)
    legend, box = draw_card(canvas, body).split_bottom(TREE_LEGEND_HEIGHT)
    drawer = _TreeDrawer(canvas, box, unit_widths, font_size, row_height, leaf_count)
    drawer.draw_node(root, 0, is_on_policy=True)
    drawer.draw_legend(legend)
    write_image(path, canvas, subtitle)


def _format_branch(parent: TreeNode, label: str, probability: float | None) -> str:
    if probability is None:
        return f"{parent.name}={label}"
    return f"{label}  ({format_probability(probability)})"


def _measure_columns(root: TreeNode) -> list[float]:
    """Return the width in font sizes of the root, of each level of branches, and of leaf values."""

    def measure_label(text: str) -> float:
        return min(measure_text(text, MAX_FONT_SIZE, True) / MAX_FONT_SIZE, MAX_LABEL_WIDTH)

    widths, level = [measure_label(format_amount(root.value)) + 1.5], [root]
    while branches := [(node, branch) for node in level for branch in node.branches]:
        level = [branch.node for _, branch in branches]
        labels = [
            measure_label(_format_branch(parent, label, probability))
            + (measure_label(format_amount(node.value)) + 2) * bool(node.branches)
            for parent, (label, node, probability, _) in branches
        ]
        widths.append(FAN_WIDTH + max(labels) + 1)
    leaves = (node for node in root.iter_nodes() if not node.branches)
    return [*widths, max(measure_label(format_amount(leaf.value)) for leaf in leaves) + 1.5]


class _TreeDrawer:
    """Gives each leaf a row, and centers each other node on its children."""

    def __init__(
        self,
        canvas: Canvas,
        box: Box,
        unit_widths: list[float],
        font_size: float,
        row_height: float,
        leaf_count: int,
    ) -> None:
        self.canvas, self.size = canvas, font_size
        scale = box.width / sum(unit_widths)
        self.xs = [box.x + scale * sum(unit_widths[:end]) for end in range(1, len(unit_widths) + 1)]
        top = box.center[1] - row_height * (leaf_count - 1) / 2 + font_size / 2
        self.leaf_ys = count(top, row_height)

    def draw_node(self, node: TreeNode, depth: int, is_on_policy: bool) -> Point:
        """Draw the subtree of `node` except its own marker, and return the marker's center."""
        if not node.branches:
            return self.xs[depth], next(self.leaf_ys)
        flags = [is_on_policy and (b.is_chosen or node.kind == "chance") for b in node.branches]
        pairs = zip(node.branches, flags, strict=True)
        ends = [self.draw_node(branch.node, depth + 1, flag) for branch, flag in pairs]
        x, y = self.xs[depth], (ends[0][1] + ends[-1][1]) / 2
        theme, size = self.canvas.theme, self.size
        for (label, child, p, is_chosen), flag, end in zip(node.branches, flags, ends, strict=True):
            corner = (x + FAN_WIDTH * size, end[1])
            color = theme.accent if flag else theme.tertiary_text
            self.canvas.draw_line([(x, y), corner, end], color, 3.5 if flag or is_chosen else 1.5)
            label_box = Box(
                corner[0] + 0.2 * size, end[1] - 1.3 * size, MAX_LABEL_WIDTH * size, size
            )
            text_color = theme.text if flag else theme.secondary_text
            self.canvas.draw_text(
                _format_branch(node, label, p), label_box, size, text_color, bold=is_chosen
            )
            self._draw_marker(child, end, flag)
        if depth == 0:
            self._draw_marker(node, (x, y), True)
        return x, y

    def _draw_marker(self, node: TreeNode, center: Point, is_on_policy: bool) -> None:
        theme, size, (x, y) = self.canvas.theme, self.size, center
        self._draw_shape(node.kind, center, theme.accent if is_on_policy else theme.secondary_text)
        color, text = (
            theme.text if is_on_policy else theme.secondary_text,
            format_amount(node.value),
        )
        width = MAX_LABEL_WIDTH * size
        if node.branches:
            box = Box(x - 0.7 * size - width, y - 1.3 * size, width, size)
            self.canvas.draw_text(text, box, size, color, "right", bold=True)
        else:
            box = Box(x + 0.7 * size, y - size / 2, width, size)
            self.canvas.draw_text(text, box, size, color, bold=True)

    def _draw_shape(self, kind: str, center: Point, color: Color) -> None:
        radius, (x, y) = self.size / 2, center
        if kind == "decision":
            self.canvas.draw_rect(Box.from_center(center, 2 * radius), color)
        elif kind == "chance":
            self.canvas.draw_circle(center, radius, color)
        else:
            corners = [(x - radius, y), (x + radius / 2, y - 0.8 * radius)]
            self.canvas.draw_polygon([*corners, (x + radius / 2, y + 0.8 * radius)], color)

    def draw_legend(self, box: Box) -> None:
        """Draw each kind of marker with its meaning."""
        color = self.canvas.theme.secondary_text
        for kind, text in (
            ("decision", "decision: the maximum"),
            ("chance", "chance: the expectation"),
            ("leaf", "utility"),
        ):
            marker, box = box.split_left(self.size, 10)
            self._draw_shape(kind, marker.center, color)
            used = self.canvas.draw_text(text, box, MIN_FONT_SIZE + 1, color)
            _, box = box.split_left(used.width, 32)


def export_plan_scene(path: Path, scene: MdpScene | PomdpScene) -> None:
    """Write `scene` to `path`: its current frame as an image, or else an animation.

    An MDP's animation is value iteration and then the walk. A POMDP's is its first steps.
    """
    controller = scene.controller
    seconds = MDP_FRAME_SECONDS if isinstance(scene, MdpScene) else POMDP_FRAME_SECONDS
    match path.suffix.lower():
        case ".gif":
            frames = [canvas for _, canvas in _iter_frames(scene, compute_image_size(GIF_WIDTH))]
            durations = [seconds] * (len(frames) - 1) + [LAST_FRAME_SECONDS]
            write_gif(path, frames[:: 1 + len(frames) // 6], zip(frames, durations, strict=True))
        case ".html" | ".htm":
            labels, frames = zip(*_iter_frames(scene, FRAME_SIZE), strict=True)
            variants = ([canvas] for canvas in frames)
            title = controller.header[0]
            write_text(path, render_player_page(title, scene.theme, labels, variants, 1 / seconds))
        case _:
            write_image(path, scene.render_canvas(compute_image_size(STILL_WIDTH)))


def _iter_frames(
    scene: MdpScene | PomdpScene, size: tuple[int, int]
) -> Iterator[tuple[str, Canvas]]:
    controller = scene.controller

    def render_frames(last_index: int, max_count: int) -> Iterator[tuple[str, Canvas]]:
        for index in select_step_indices(0, last_index, max_count):
            controller.seek_frame(index)
            yield controller.position_label, scene.render_canvas(size)

    if isinstance(controller, MdpController):
        yield from render_frames(controller.last_index, MAX_ITERATION_FRAMES)
        controller.set_mode(Mode.WALK)
        yield from render_frames(controller.last_index, MAX_WALK_FRAMES)
    else:
        yield from render_frames(min(controller.last_index, MAX_POMDP_FRAMES - 1), MAX_POMDP_FRAMES)
