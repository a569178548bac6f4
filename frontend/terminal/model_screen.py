"""The full-screen terminal view of a network, a diagram or a trip."""

import re

from rich.cells import cell_len
from rich.text import Text

from ...decision import Decision, Option
from ...utils.text import format_percent, sanitize_text
from ..formatting import format_utility
from ..viewmodels.model_controller import ModelController
from ..viewmodels.model_state import (
    NodeView,
    TextTable,
    build_cpt_table,
    build_factor_table,
    compute_flight_curves,
)
from . import widgets
from .widgets import render_table, truncate_text
lazy from ..viewmodels.model_text import describe_window, format_source_name

NODE_SYMBOLS = {"chance": "○", "decision": "□", "utility": "◇"}
MAX_INLINE_STATES = 4  # listed on a node's line; more become a sparkline
MAX_STATE_ROWS = 6  # of the focused node
MAX_NETWORK_WIDTH, MAX_DIAGRAM_WIDTH, MAX_RESULTS_WIDTH, MIN_RESULTS_WIDTH = 100, 64, 90, 20
SUM_NUMBER_WIDTH = 20  # columns in a line of a sum, besides its label
SLIDER_WIDTH = 8
MAX_CHART_HEIGHT = 10
COMMON_HINTS = {"↑↓←→": "choose", "Enter": "observe", "C": "clear"}
NETWORK_HINTS = COMMON_HINTS | {"D": "do()", "E": "elimination"}
DIAGRAM_HINTS = COMMON_HINTS | {"R": "reset", "Tab": "sums"}
ELIMINATION_HINTS = {"←→": "step", "E": "return to the posteriors"}


class ModelScreen:
    """Renders `controller` as lines of text, and forwards keys and time to it."""

    def __init__(self, controller: ModelController) -> None:
        self.controller = controller
        self.handle_key, self.advance_time = controller.handle_key, controller.advance_time

    @property
    def closed(self) -> bool:
        return self.controller.closed

    def render_lines(self, width: int, height: int) -> list[Text]:
        """Return exactly `height` lines of `width` columns."""
        controller, model = self.controller, self.controller.model
        if controller.is_help_open:
            keys = widgets.render_key_help(controller.active_key_map.build_help_table(), width)
            return widgets.fit_screen([], keys, [], width, height)
        frame = controller.elimination_frame
        message = controller.notice or (frame.title if frame else controller.snapshot.summary)
        style = widgets.LOSS if controller.notice else widgets.CHOSEN
        title = model.title + ("  computing…" if controller.is_computing else "")
        top = [truncate_text(title, width, widgets.STRONG)]
        top += [*widgets.wrap_text(message, width, 2, style), Text(), Text()][:2]
        body_height = max(height - len(top) - 1, 1)
        if frame:
            body, hints = self._render_elimination(width, body_height), ELIMINATION_HINTS
        elif controller.snapshot.decision:
            body, hints = self._render_diagram(width, body_height), DIAGRAM_HINTS
        else:
            body, hints = self._render_network(width, body_height), NETWORK_HINTS
        hints = {"?": "keys"} | hints | {"Q": "next" if model.has_next else "quit"}
        bottom = [widgets.render_hints(hints.items())]
        return widgets.fit_screen(top, body, bottom, width, height)

    def _render_network(self, width: int, height: int) -> list[Text]:
        """Render the nodes, then the CPT of the focused one if there is space."""
        lines = self._render_nodes(min(width - 2, MAX_NETWORK_WIDTH), height)
        focus, max_rows = self.controller.focus, height - len(lines) - 3
        cpt = self.controller.snapshot.nodes[focus].cpt if isinstance(focus, str) else None
        if cpt is not None and max_rows > 1:
            lines += [Text(), *_render_text_table(build_cpt_table(cpt, max_rows))]
        return lines

    def _render_diagram(self, width: int, height: int) -> list[Text]:
        left_width = min(width * 11 // 20, MAX_DIAGRAM_WIDTH)
        right_width = min(width - left_width - 2, MAX_RESULTS_WIDTH)
        sliders = self._render_sliders(left_width)
        node_height = max(height - len(sliders), 1)
        nodes = self._render_nodes(left_width, node_height)
        left = [*nodes, *[Text()] * (node_height - len(nodes)), *sliders]
        right = self._render_results(right_width, height)
        return widgets.join_columns([(left, left_width), (right, right_width)])

    def _render_elimination(self, width: int, height: int) -> list[Text]:
        controller = self.controller
        frame = controller.elimination_frames[controller.frame_index]
        progress = f"step {controller.frame_index + 1} of {len(controller.elimination_frames)}"
        factors = [factor for group in frame.factors.values() for factor in group]
        unused = "  ".join(factor.label for factor in factors if not factor.is_active)
        lines = [Text(progress, widgets.FAINT), *widgets.wrap_text(frame.formula, width, 3, "")]
        lines += widgets.wrap_text(frame.note, width, 2, widgets.FAINT)
        if frame.table:
            if unused:
                lines += widgets.wrap_text(f"other factors: {unused}", width, 2, widgets.FAINT)
            table = build_factor_table(*frame.table, height - len(lines) - 3)
            lines += [Text(), *_render_text_table(table)]
        return lines

    def _render_nodes(self, width: int, height: int) -> list[Text]:
        """Render each node with its incoming arcs, scrolled so that the focused one is visible."""
        nodes = sorted(self.controller.snapshot.nodes.values(), key=lambda node: not node.beliefs)
        name_width = min(max(len(node.name) for node in nodes), width // 4)
        focus = self.controller.focus
        is_past_end = isinstance(focus, int)  # the sliders come after the last node
        names = [node.name for node in nodes]
        focus_index = names.index(focus) if focus in names else is_past_end * (len(nodes) - 1)
        nearby = nodes[max(focus_index - height, 0) : focus_index + height]
        summaries = [self._render_summary(node, width - name_width - 3) for node in nearby]
        # The arcs start in one column, after the widest summary of a node that has parents.
        pairs = list(zip(nearby, summaries, strict=True))
        summary_width = max((text.cell_len for node, text in pairs if node.parents), default=0)
        arc_column = name_width + summary_width + 5
        lines: list[Text] = []
        last_required = 0  # the number of lines, from the first, up to the focused node's end
        for node, summary in pairs:
            is_focused = node.name == focus
            style = widgets.CHOSEN if is_focused else widgets.STRONG
            name = truncate_text(node.name, name_width, style)
            line = Text.assemble(f"{NODE_SYMBOLS[node.kind]} ", name, " ")
            if not is_focused:
                line += summary
            lines += self._append_arcs(line, node, arc_column, width)
            if is_focused:
                lines += self._render_states(node, width)
                last_required = len(lines)
        end = len(lines) if is_past_end else min(max(last_required + 2, height), len(lines))
        visible = lines[max(end - height, 0) : end]
        if end < len(lines) or nearby[-1] is not nodes[-1]:
            visible[-1] = Text("  ↓ more nodes", widgets.FAINT)
        return [truncate_text(line, width) for line in visible]

    def _append_arcs(self, line: Text, node: NodeView, column: int, width: int) -> list[Text]:
        """Put `← parents` at `column` of `line`, or below it if that does not fit."""
        if not node.parents:
            return [line]
        is_cut = node.name in self.controller.displayed_query.interventions
        arcs = sanitize_text(f"← {', '.join(node.parents)}{' (cut)' if is_cut else ''}")
        if column + cell_len(arcs) <= width:
            return [Text.assemble(truncate_text(line, column), (arcs, widgets.FAINT))]
        rows = widgets.wrap_text(arcs, width - 4, 2, widgets.FAINT)
        return [line, *(Text("    ") + row for row in rows)]

    def _render_summary(self, node: NodeView, width: int) -> Text:
        query, observed_style = self.controller.displayed_query, widgets.OBJECT_STYLES["gold"]
        if node.kind == "utility":
            return Text(format_utility(node.mean))
        if state := query.given.get(node.name):
            return Text(f"= {sanitize_text(state)} ✓", observed_style)
        if state := query.interventions.get(node.name):
            return Text(f"= {sanitize_text(state)}, by do()", observed_style)
        if not node.beliefs:
            return Text()
        style = observed_style if node.name in query.likelihoods else ""
        entries = [sanitize_text(f"{s} {format_percent(p)}") for s, p in node.beliefs.items()]
        if len(entries) <= MAX_INLINE_STATES and len(line := "  ".join(entries)) <= width:
            return Text(line, style)
        probabilities = list(node.beliefs.values())
        peak = max(probabilities)
        mode = entries[probabilities.index(peak)]
        if len(probabilities) > width or peak == 1:
            return Text(mode, style)
        blocks = [widgets.VERTICAL_BLOCKS[max(round(8 * p / peak), 1)] for p in probabilities]
        sparkline = "".join(blocks[: max(width - len(mode) - 1, 0)])
        return Text.assemble((sparkline, widgets.GAIN), " ", (mode, style))

    def _render_states(self, node: NodeView, width: int) -> list[Text]:
        query, states = self.controller.query, list(node.beliefs)
        cursor = self.controller.cursor % len(states)
        first_index = max(min(cursor - MAX_STATE_ROWS // 2, len(states) - MAX_STATE_ROWS), 0)
        state_width = min(max(map(len, states)), width // 3)
        likelihoods = query.likelihoods.get(node.name)
        lines: list[Text] = []
        for index, state in list(enumerate(states))[first_index : first_index + MAX_STATE_ROWS]:
            mark = f"λ={likelihoods[index]:<7.2g}" if likelihoods else "  "
            if state in (query.given.get(node.name), query.interventions.get(node.name)):
                mark = "do" if node.name in query.interventions else "✓ "
            prefix, style = ("  ▸ ", widgets.CHOSEN) if index == cursor else ("    ", "")
            label = Text(prefix, style) + truncate_text(state, state_width, style)
            probability = node.beliefs[state]
            bar = widgets.render_bar(probability, max(width - state_width - 14 - len(mark), 1))
            percentage = f" {format_percent(probability, 1):>6} "
            lines.append(Text.assemble(label, percentage, bar, f" {mark}"))
        return lines

    def _render_sliders(self, width: int) -> list[Text]:
        controller, lines = self.controller, list[Text]()
        for index, slider in enumerate(controller.model.sliders):
            value = slider.format_value(controller.query.slider_values[index])
            fraction = controller.get_slider_index(index) / max(len(slider.values) - 1, 1)
            knob = round(SLIDER_WIDTH * fraction)
            track = ("─" * knob, widgets.GAIN), "●", ("─" * (SLIDER_WIDTH - knob), widgets.RULE)
            prefix, style = ("▸ ", widgets.CHOSEN) if controller.focus == index else ("  ", "")
            is_long = len(slider.name) > width - SLIDER_WIDTH - 11
            name = prefix + ((is_long and slider.short_name) or slider.name)
            label = truncate_text(name, width - len(value) - SLIDER_WIDTH - 3, style)
            lines.append(Text.assemble(label, f" {value} ", *track))
        return [Text("preferences", widgets.FAINT), *lines] if lines else []

    def _render_results(self, width: int, height: int) -> list[Text]:
        snapshot, selected = self.controller.snapshot, self.controller.selected_option
        if snapshot.decision is None or width < MIN_RESULTS_WIDTH:
            return []
        decision = _shorten_outcome_labels(snapshot.decision, width - SUM_NUMBER_WIDTH)
        lines = [widgets.render_decision_heading(decision, width)]
        lines += widgets.render_decision(decision, width, max(height // 2, 2), selected)
        if advice := snapshot.advice:
            lines += widgets.wrap_text(describe_window(advice), width, 3, widgets.FAINT)
            rows = [(format_source_name(plan), format_utility(plan.value)) for plan in advice.plans]
            lines += _render_section("value of information", rows, "<>")[1:]
            if (chart_height := min((height - len(lines) - 4) // 2, MAX_CHART_HEIGHT)) > 1:
                curves = compute_flight_curves(advice)
                lines += widgets.render_flight_chart(curves, width, chart_height)
        for name, rules in snapshot.policies.items():
            lines += _render_section(f"policy for {name}", rules, "<<")
        rows = [(item.variable, format_utility(item.value)) for item in snapshot.information]
        return lines + _render_section("value of perfect information", rows, "<>")


def _render_section(title: str, rows: list[tuple[str, str]], alignments: str) -> list[Text]:
    heading = Text(sanitize_text(title), widgets.FAINT)
    return [Text(), heading, *render_table([], rows, alignments)] if rows else []


def _render_text_table(table: TextTable) -> list[Text]:
    alignments = "<" * table.key_column_count + ">" * (len(table.header) - table.key_column_count)
    lines = [Text(sanitize_text(table.title), widgets.STRONG)]
    lines += render_table(table.header, table.rows, alignments) if table.header else []
    return [*lines, Text(f"  {table.footer}", widgets.FAINT)] if table.footer else lines


def _shorten_outcome_labels(decision: Decision, width: int) -> Decision:
    """If any label exceeds `width`, drop the variable names: `drill=yes` becomes `yes`."""
    labels = (outcome.label for option in decision.options for outcome in option.outcomes)
    if all(len(label) <= width for label in labels):
        return decision
    options = [
        Option(label, [o._replace(label=re.sub(r"[^ ,=]+=", "", o.label)) for o in outcomes])
        for label, outcomes in decision.options
    ]
    return decision._replace(options=tuple(options))
