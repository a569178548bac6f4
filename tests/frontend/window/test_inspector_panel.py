"""The selected room's models, derivation and network, and the moving wumpus's two phases."""

from itertools import pairwise, product

import pytest

from wumpuslab.frontend.graphics.canvas import Line, Rect
from wumpuslab.utils.text import format_percent
from wumpuslab.worlds.wumpus import Room
from wumpuslab.worlds.wumpus.environment import get_wumpus_room

DILEMMA = "play dilemma --agent one-step --step 6"
MOVING = "play --rules moving --seed 4 --layer wumpus"


def test_both_agents_show_same_models_and_one_weighs_them(views):
    window = views.open_window("play dilemma --agent logic --agent one-step --step 6")
    window.click_room(2, 2)
    logic, probabilistic = (
        window.list_labels(window.find_region(n)) for n in ("logic", "one-step")
    )
    # {2,2}, and three configurations of two pits
    assert logic.count("P") == probabilistic.count("P") == 7
    assert not any("%" in label for label in logic)
    assert {"82.4%", "5.9%", "0.941"} <= set(probabilistic)
    assert "0.941176" in " ".join(probabilistic)
    numbers = window.measure_contrasts(window.find_region("cave 1").inset(-20))
    sizes = [label.box.height for label, _ in numbers if "%" in label.text]
    assert len(sizes) == 13 and min(sizes) >= 18  # P(pit) alone, in each unvisited room


def test_network_includes_pit_limit(views):
    window = views.open_window(DILEMMA)
    window.click_room(2, 2)
    window.click_regions("Network")
    expected = {"pit [1,3]", "pit [3,1]", "breeze [1,2]", "at most 2 pits", "0.941", "0.118"}
    assert expected <= set(window.list_labels())
    window.click_regions("pit [3,1]")
    assert "Room [3,1]" in window.list_labels()
    window.press_keys("escape")
    assert "OPTIONS" in window.list_labels()


def test_wumpus_room_shows_wumpus_network(views):
    window = views.open_window("play book --agent one-step --step 7")
    window.click_room(1, 3)
    window.click_regions("Network")
    assert {"wumpus network", "stench [1,2]", "[1,3]: 1"} <= set(window.list_labels())
    window.press_keys("2")
    assert "pit network" in window.list_labels() and "stench [1,2]" not in window.list_labels()


def test_derivation_scrolls_to_its_result(views):
    window = views.open_window(DILEMMA)
    window.press_keys("shift+right", "v")
    assert "0.941176" not in window.text
    window.scroll_wheel(window.find_region("scroll bar").center, -50)
    assert "0.941176" in window.text
    window.press_keys(*["up"] * 12)
    assert "Evidence" in window.list_labels()


def test_derivation_warns_if_agent_holds_other_number(views):
    window = views.open_window("play dilemma --agent certainty --agent one-step --step 1")
    window.click_room(2, 2)
    warnings = [
        "not this agent's number" in " ".join(window.list_labels(window.find_region(name)))
        for name in ("certainty", "one-step")
    ]
    assert warnings == [True, False]


def test_step_shows_prediction_and_then_update(views):
    window = views.open_window(f"{MOVING} --agent one-step --step 0")
    window.press_keys("right")
    beliefs = window.controller.focused_game.steps[1].thought.beliefs
    assert not window.controller.focused_game.steps[1].percept.stench
    predicted = beliefs.predicted_wumpus[Room(2, 2)]
    assert predicted > 0.05 and window.read_room(2, 2)[0] == f"{predicted:.0%}"
    window.press_keys("right")
    assert window.read_room(2, 2) == ["0%", f"was {predicted:.0%}"]
    assert {"step 1", "update: no stench"} <= set(window.list_labels())
    window.press_keys("left")
    assert window.read_room(2, 2)[0] == f"{predicted:.0%}"
    window.press_keys("left")
    assert "step 0" in window.list_labels()


def test_filter_panel_shows_this_steps_prediction_in_both_phases(views):
    window = views.open_window(f"{MOVING} --agent one-step --step 3")
    grid = window.controller.focused_game.steps[4].thought.beliefs.predicted_wumpus
    expected = [format_percent(probability) for _, probability in grid.items() if probability]
    for next_title in ("update", "update: no stench"):
        window.press_keys("right")
        labels = window.list_labels()
        start = labels.index("predict", labels.index("P(wumpus) a step ago")) + 1
        assert labels[start : labels.index(next_title, start)] == expected


def test_playback_alternates_phases(views):
    window = views.open_window(f"{MOVING} --agent one-step")
    playback, phases = window.controller.playback, []
    for _ in range(22):
        window.advance_time(1 / 8)
        phases.append((playback.step_index, playback.is_predicting))
    assert [*dict.fromkeys(phases)] == [(0, False), *product((1, 2), (True, False))]


def test_truth_shows_wumpus_at_end_of_its_path(views):
    window = views.open_window(f"{MOVING} --agent one-step --step 18")
    game, theme = window.controller.focused_game, window.scene.theme

    def count_arrows():
        box, lines = window.find_region("cave 0"), window.list_shapes(Line)
        heads = (
            line for line, _ in lines if not line.stroke and box.contains_point(line.box.center)
        )
        return sum(line.color != theme.accent for line in heads)

    rooms = [get_wumpus_room(game.cave, step.state) for step in game.steps[:19]]
    move_count = sum(a != b for a, b in pairwise(rooms))
    assert count_arrows() == 0 < move_count
    window.press_keys("t")
    assert count_arrows() == move_count
    (icon,) = (box for box in window.find_objects("wumpus") if box.width > 50)
    assert window.locate_room(*rooms[-1]).contains_point(icon.center)


@pytest.mark.slow
def test_each_particle_is_one_dot_in_its_room(views):
    window = views.open_window(f"{MOVING} --agent particles:20 --step 2")
    color, particles = (
        window.scene.theme.wumpus,
        window.controller.build_snapshot().thought.beliefs.particles,
    )
    dots = [
        rect.box
        for rect, _ in window.list_shapes(Rect)
        if rect.color == color and rect.box.width < 15
    ]
    assert len(dots) == 20
    for room, count in particles.items():
        assert sum(window.locate_room(*room).contains_point(dot.center) for dot in dots) == count
