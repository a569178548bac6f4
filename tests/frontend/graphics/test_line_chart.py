from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wumpuslab.frontend.export.images import export_line_charts, render_line_charts
from wumpuslab.frontend.graphics.canvas import Box, Canvas, Label, Line
from wumpuslab.frontend.graphics.line_chart import (
    MAX_VERTICES,
    Axis,
    LabeledPoint,
    LineChart,
    Marker,
    Series,
    compute_plot_area,
    has_line_crossing,
)
from wumpuslab.frontend.graphics.theme import DARK
from wumpuslab.frontend.viewmodels.model_state import compute_flight_curves
from wumpuslab.frontend.window.charts import draw_flight_charts
from wumpuslab.worlds.flight import advise, read_trip


def list_shapes(canvas, shape_type):
    return [shape for shape, _ in canvas.shapes if isinstance(shape, shape_type)]


def assert_labels_touch_nothing(canvas):
    labels = list_shapes(canvas, Label)
    assert [(a.text, b.text) for a, b in combinations(labels, 2) if a.box.has_overlap(b.box)] == []
    for line, clip in canvas.shapes:
        if isinstance(line, Line) and line.stroke:
            boxes = {label.text: label.box.intersect_box(clip) for label in labels}
            assert [text for text in boxes if has_line_crossing(boxes[text], [line.points])] == []


def test_log_axis_spaces_powers_of_ten_evenly():
    chart = LineChart([Series("", [1, 100], [0, 1])], Axis(is_log=True), Axis(low=0, high=1))
    area = compute_plot_area(Box(0, 0, 500, 300), chart)
    assert area.map_point(10, 0.5) == pytest.approx(area.box.center)


@given(st.integers(0, 2**32), st.integers(1, 8), st.sampled_from([1e-7, 1, -1e6, 0]), st.booleans())
@settings(max_examples=20)
def test_labels_touch_no_line_or_label(seed, series_count, scale, is_log):
    rng, xs = np.random.default_rng(seed), np.arange(1, 7)
    series = [Series(f"option {i}", xs, scale * rng.random(6)) for i in range(series_count)]
    markers = [Marker(x, f"crossing {x:.2f}") for x in rng.uniform(1, 6, 3)]
    points = [LabeledPoint(x, y, f"at {x}") for x, y in zip(xs, series[0].ys, strict=True)]
    chart = LineChart(series, Axis("x"), Axis("y", is_log=is_log), "", markers, points)
    assert_labels_touch_nothing(render_line_charts([chart], "title"))


@pytest.mark.parametrize(("box", "size"), [(Box(0, 0, 1200, 320), 17), (Box(0, 0, 860, 210), 13.5)])
def test_flight_labels_stay_clear_of_optimum_line(box, size):
    canvas = Canvas((1280, 720), DARK)
    draw_flight_charts(canvas, box, compute_flight_curves(advise(read_trip())), size)
    assert_labels_touch_nothing(canvas)
    labels = list_shapes(canvas, Label)
    optima = [label.box.center[0] for label in labels if label.text.startswith("best, 05:55")]
    late_edges = [label.box.x for label in labels if label.text == "06:30"]
    assert all(x > optimum + 2 * size for x, optimum in zip(late_edges, optima, strict=True))


def test_decimation_keeps_spike_and_gap():
    ys = np.zeros(200_000)
    ys[123_457], ys[50_000:60_000] = 1, np.nan
    canvas = render_line_charts([LineChart([Series("", np.arange(len(ys)), ys)])], "title")
    before_gap, after_gap = list_shapes(canvas, Line)
    assert len(before_gap.points) + len(after_gap.points) <= MAX_VERTICES + 2
    assert after_gap.box.height > 100 * before_gap.box.height / 3


@pytest.mark.parametrize(
    ("suffix", "signature"), [(".png", b"\x89PNG"), (".svg", b"<svg"), (".html", b"<!DOCTYPE")]
)
def test_export_writes_format_of_suffix(tmp_path, suffix, signature):
    path = tmp_path / f"chart{suffix}"
    chart = LineChart([Series("<script>", [0], [np.nan]), Series("empty", [], [])])
    export_line_charts(path, [chart] * 3, "<script>", notes=["<script>"])
    assert path.read_bytes().startswith(signature) and b"<script>" not in path.read_bytes()
