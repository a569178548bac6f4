from rich.text import Span, Text

from wumpuslab.decision import Option, Outcome, decide
from wumpuslab.frontend.terminal.widgets import join_columns, render_decision, render_table


def test_best_option_has_longest_bar_when_all_are_negative():
    options = [Option(f"o{loss}", [Outcome("", 1, -loss)]) for loss in (90, 10, 50)]
    lines = [line.plain for line in render_decision(decide(options), 40)]
    lengths = [line.count("■") + line.count("□") for line in lines]
    assert "o10" in lines[0] and lengths[0] > lengths[1] > lengths[2] > 0


def test_table_aligns_wide_characters_and_keeps_markup_as_text():
    lines = render_table(["name", "n"], [["雨", "1"], ["[b]\x1b", "200"], ["", "3"]], "<>")
    assert [line.plain for line in lines] == [
        "  name    n",
        "  雨      1",
        "  [b]?  200",
        "          3",
    ]


def test_columns_keep_their_widths_and_styles():
    lines = join_columns([([Text("abcdef", "bold")], 4), ([Text("x"), Text("y")], 2)])
    assert [line.plain for line in lines] == ["abc…  x ", "      y "]
    assert lines[0].spans[0] == Span(0, 4, "bold")
