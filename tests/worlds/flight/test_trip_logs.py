from math import isnan
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from wumpuslab.errors import InputError
from wumpuslab.worlds.flight import learn_duration, read_log
from wumpuslab.worlds.flight.log_columns import Columns

DATA = Path(__file__).parents[2] / "data" / "flight"


@pytest.fixture
def read_text(tmp_path):
    def read_saved_log(text, *arguments, **keywords):
        (tmp_path / "past.csv").write_text(text, encoding="utf-8")
        return read_log(tmp_path / "past.csv", *arguments, **keywords)

    return read_saved_log


def list_minutes(log):
    return [timing.minutes for timing in log.timings]


@pytest.mark.parametrize(
    ("name", "keywords", "expected"),
    [
        ("two_durations", {}, [64, 81, 65]),
        ("two_durations", {"kind": "queue"}, [12, 15, 8]),
        ("apostrophe", {}, [61, 65]),
        ("minutes_seconds", {"kind": "queue"}, [8.5, 31 / 6, 11.75, 13 / 3, 73 / 12]),
        ("hours", {"unit": "hours"}, [75, 90, 66, 120]),
        ("index_column", {}, [50, 55, 90]),
        ("where_time", {"where": ["left<9:00"]}, [50, 55]),
        ("average_traffic", {}, [50, 62, 64, 95, 60, 48]),
        ("summary_row", {}, [42, 55, 70, 40, 45, 35, 50]),
        ("typed_headers", {}, [42, 55, 70]),
        ("noon", {}, [42, 50, 55, 40]),
    ],
)
def test_read_log_reads_hand_kept_files(name, keywords, expected):
    assert list_minutes(read_log(DATA / f"{name}.csv", **keywords)) == approx(expected)


@pytest.mark.parametrize(
    ("name", "message"), [("hours", "--drive-unit hours"), ("time_zones", "line 2.*UTC offset")]
)
def test_read_log_rejects_ambiguous_files(name, message):
    with pytest.raises(InputError, match=message):
        read_log(DATA / f"{name}.csv")


@pytest.mark.parametrize(
    "text",
    [
        "left,minutes\n06:30,45\n23:40,52.5\n",
        "Drives\n\nDate;Start time;Duration (min)\n1.2.2025;6:30 AM;45\n2.2.2025;11:40 PM;52,5\n",
        "day,left,minutes\nMon,06:30,4.50E+01\nTue,23:40,５２．５\nTotal,,97.5\n",
        "start,end\n06:30,07:15\n23:40,00:32:30\n",
        "Departed,Arrived\n01/02/2025 06:30,01/02/2025 07:15\n1/2/2025 23:40,2/2/2025 0:32:30\n",
        "when,seconds\n2025-02-01T06:30:00-05:00,2700\n2025-02-01T23:40:00-05:00,3150\n",
        "time,drive_minutes,queue_minutes\n06:30,45,3\n23:40,0:52:30,4\n",
        "start,end\n45689.27083333,45689.30208333\n45689.98611111,45690.02256944\n",
        "leftAt,hours\n6.30,0.75\n23.40,0.875\n",
        "left,drive (mm:ss)\n06:30,45:00\n23:40,52:30\n",
        "left,duration\n06:30,0 days 00:45:00\n23:40,0 days 00:52:30\n",
        "left,Mum's drive,drive km,parking minutes\n06:30,45,80,7\n23:40,52.5,81,9\n",
        "left,duration_s,speed (km/h)\n06:30,2700,80\n23:40,3150,70\n",
        "trip,left,flight departs,arrived,minutes late\n"
        "1,06:30,9:00,07:15,0\n2,23:40,2:00,0:32:30,5\n",
        "left,arrived,minutes\n06:30,07:15,\n23:40,,52.5\n",
    ],
)
def test_read_log_accepts_equivalent_layouts(read_text, text):
    assert read_text(text).timings == [(45, 390), (52.5, 1420)]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("45\n1h\n50\n", "drive", [45, 60, 50]),
        (",0\n0,12\n1,15\n", "queue", [12, 15]),
        ("waitseconds\n45\n90\n", "queue", [0.75, 1.5]),
        ("duration,unit\n50,min\n1.5,h\n", "drive", [50, 90]),
        ("date,wait\n,seconds\n1/2/25,45\n2/2/25,90\n", "queue", [0.75, 1.5]),
        ("Waits in seconds\n\ndate,wait\n1/2/25,45\n2/2/25,90\n", "queue", [0.75, 1.5]),
        ("queue size,elapsed\n30,12\n40,15\n", "queue", [12, 15]),
        ("drive toll,time\n12,55\n14,62\n", "drive", [55, 62]),
        ("ride $,took\n32,55\n34,62\n", "drive", [55, 62]),
        ("km,drive to Pearson\n32,55\n34,62\n", "drive", [55, 62]),
        ("minutes\n50\n60\n70\n180\n60\n", "drive", [50, 60, 70]),
        ("minutes\n42 min\n55 min\n", "drive", [42, 55]),
        ("day,minutes\nMon,50\nTue,60\nWeek 1 total,110\nMon,70\n", "drive", [50, 60, 70]),
        ("day,minutes\nMon,50\nTue,60\nOverall average,55\nStdev,7\n", "drive", [50, 60]),
        ("date,minutes\n1/2/25,50\n2/2/25,60\nAverage (2 trips),55\n", "drive", [50, 60]),
        (
            "traffic,minutes\naverage,50\nheavy,70\nlight,60\naverage,65\n",
            "drive",
            [50, 70, 60, 65],
        ),
        ("day,minutes\nAverage,62\nMon,50\nTue,70\nWed,66\nLongest,70\n", "drive", [50, 70, 66]),
        ("route,minutes\n401,50\n407,70\nMax Rd,66\n401,55\n", "drive", [50, 70, 66, 55]),
        ("date,time\n1/2/25,45\n2/2/25,50\n", "drive", [45, 50]),
        ("drive\n1:15\n0:55\n", "drive", [75, 55]),
        ("drive\n45:30\n52:00\n", "drive", [45.5, 52]),
        ("wait\n08:30\n05:15\n", "queue", [8.5, 5.25]),
        ("wait (h:mm)\n1:15\n0:20\n", "queue", [75, 20]),
        ("traffic,minutes\nlight,50\nheavy,95\naverage,60\n", "drive", [50, 95, 60]),
        ("traffic,minutes\nlight,50\nheavy,90\nAverage,70\n", "drive", [50, 90]),
        ("date,minutes\n1/2/25,50\n2/2/25,60\nSumme,110\n", "drive", [50, 60]),
        ("date,minutes\n1/2/25,50\n2/2/25,60\n,55\n", "drive", [50, 60]),
        ("date,minutes\n1/2/25,50\n2/2/25,60\n,72\n", "drive", [50, 60, 72]),
        (
            "date,minutes\n1/2/25,50\n2/2/25,60\n3/2/25,61\nMax:,61\nMean drive,57\n",
            "drive",
            [50, 60, 61],
        ),
        (
            "date,notes,minutes\n1/2/25,,50\n2/2/25,,60\n3/2/25,total chaos,110\n",
            "drive",
            [50, 60, 110],
        ),
    ],
)
def test_read_log_finds_the_only_reading(read_text, text, kind, expected):
    assert list_minutes(read_text(text, kind)) == expected


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("a,b\n1,2\n", {}, "cannot tell which columns"),
        ("date,time\n1/2/25,1:15\n", {}, "cannot tell which columns"),
        ("date,security wait\n1/2/25,12\n", {}, "cannot tell which columns"),
        ("minutes\n", {}, "no rows"),
        ("0\n12\n15\n", {"kind": "queue"}, "--queue-columns minutes=0"),
        ("wait(s)\n45\n90\n", {"kind": "queue"}, "--queue-unit"),
        ("wait (sek)\n45\n90\n", {"kind": "queue"}, "--queue-unit"),
        ("wait\n12\n15\n8\n35\n", {"kind": "queue"}, "line 5.*total"),
        ("date,queue length\n1/2/25,50\n", {"kind": "queue"}, "cannot tell which columns"),
        ("line,time\n3,12\n", {"kind": "queue"}, "3 or 12 minutes"),
        ("left,arrived,minutes\n5:40,6:44,64\n", {"kind": "queue"}, "cannot tell which columns"),
        ("hours\n1.30\n1.15\n0.55\n", {}, "decimal hours or h.mm"),
        ("h,min\n1,15\n", {}, "60 or 15 minutes"),
        ("min drive,max drive\n50,80\n", {}, "cannot tell which columns"),
        ("google minutes,actual\n50,70\n", {}, "50 or 70 minutes"),
        ("left,arrived\n6.25,7.50\n6.50,7.75\n", {}, "7.75.*decimal"),
        ("left (Central),arrived (Eastern)\n5:40,7:44\n", {}, "different time zones"),
        ("left (UTC-6),arrived (UTC-5)\n5:40,7:44\n", {}, "different time zones"),
        ("utc_start,local_end\n5:40,7:44\n", {}, "different time zones"),
        ("left Chicago time,arrived Detroit time\n5:40,7:44\n", {}, "different time zones"),
        ("left,from zone,arrived,to zone\n5:40,CST,7:44,EST\n", {}, "two time zones"),
        ("start,end\n06:30,\n07:00,\n", {}, "the column end is blank"),
        ("minutes,length\n40,50\n", {}, "'minutes=minutes' or --drive-columns 'minutes=length'"),
        ("left,arrived,minutes\n6:00,7:00,12\n", {}, "12 or 60 minutes"),
        ("left,arrived,cleared\n6:00,7:00,7:20\n", {}, "60 or 80 minutes"),
        ("drive hours,minutes\n1,15\n", {}, "60 or 15 minutes"),
        ("date,check-in minutes\n1/2/25,30\n", {}, "cannot tell which columns"),
        ("left (CST),arrived (EST)\n5:40,7:44\n", {}, "different time zones"),
        ("left,left tz,arrived,arrived tz\n5:40,CST,7:44,EST\n", {}, "two time zones"),
        ("duration\n455\n663\n", {}, "minutes or seconds"),
        ("drive\n8:30\n9:10\n", {}, "h:mm or mm:ss"),
        ("wait\n1:15\n1:40\n", {"kind": "queue"}, "--queue-unit mm:ss"),
        ("wait\n0.25\n0.5\n", {"kind": "queue"}, "minutes or hours"),
        ("wait\n08:30:00\n05:10:00\n", {"kind": "queue"}, "spreadsheet"),
        ("duration (ms)\n2700000\n", {}, "unit"),
        ("minutes\n0\n0\n", {}, "blank or impossible"),
        ("to,minutes\nJFK,45\n", {"where": ["to=JKF"]}, "did you mean 'JFK'"),
        ("to,minutes\nJFK,45\n", {"where": ["minutes>50"]}, "no row meets"),
        ("to,minutes\nJFK,45\n", {"where": ["JFK"]}, "write the condition"),
        ("to,minutes\nJFK,45\n", {"where": ["to<LGA"]}, "not a number, a time"),
        ("left,minutes\n6:10,45\n", {"where": ["left<9"]}, "not a plain number"),
        ("date,minutes\n3/4/2025,45\n", {"where": ["date>2025-03-20"]}, "day or the month"),
        ("left,minutes\n2025-03-04T06:10Z,45\n", {"where": ["left<9:00"]}, "--timezone"),
    ],
)
def test_read_log_names_cause_of_rejection(read_text, text, keywords, message):
    with pytest.raises(InputError, match=message):
        read_text(text, **keywords)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["to=jfk", "to=LGA", "km>5"], [40, 50]),
        (["to!=JFK"], [50, 30]),
        (["a>=10am"], [10, 30]),
        (["a=06:00"], [40]),
        (["day>=2025-03-15"], [10, 30]),
        (["day<14 March 2025"], [40]),
    ],
)
def test_read_log_selects_rows_by_typed_comparison(read_text, where, expected):
    text = (
        "day,a,b,km,to\n13/3/2025,6:00,6:40,30,JFK\n14/3/2025,7:00,7:50,31,LGA\n"
        "15/3/2025,10:00,10:10,2,JFK\n20/11/2025,4:00 pm,4:30 pm,100,EWR\n"
    )
    assert list_minutes(read_text(text, "drive", Columns(start="A", end="B"), where)) == expected


def test_read_log_counts_excluded_rows_by_cause(read_text):
    text = "n,minutes\n1,45\n2,\n3,n/a\n4,-3\n5,0\n6,2000\n7,slow\n8,50\n"
    expected = {"blank": [3, 4], "unreadable": [8], "impossible": [5, 6, 7]}
    assert read_text(text).excluded_lines == expected
    assert list_minutes(read_text(text, "queue")) == [45, 0, 50]


def test_named_column_zero_is_a_header(read_text):
    assert list_minutes(read_text("0\n12\n15\n", "queue", Columns("0"))) == [12, 15]


def test_header_may_state_utc(read_text):
    text = "start_utc,minutes\n2025-03-04 11:30,45\n"
    assert read_text(text, timezone="America/Toronto").timings == [(45, 390)]
    assert read_text(text).needs_zone


def test_twelve_hour_clock_gives_no_time_of_day():
    log = read_log(DATA / "noon.csv")
    assert log.is_twelve_hour and all(isnan(timing.start) for timing in log.timings)


CELLS = st.sampled_from(
    ["45", "0", "-1", "", "6:30", "9999-12-31 23:59+00:00", "0001-01-01T00:00Z", "1/1/1 1:11", '"']
) | st.text(max_size=5)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["start,end", "minutes,when", "x,time", "minutes,duration", ""]),
    st.lists(st.tuples(CELLS, CELLS), max_size=5),
    st.sampled_from([None, "Asia/Tokyo"]),
)
def test_any_log_gives_distribution_or_input_error(read_text, header, rows, zone):
    try:
        log = read_text("\n".join([header, *map(",".join, rows)]), "queue", timezone=zone)
    except InputError:
        return
    table = learn_duration(log.timings).table
    assert (np.diff(table) >= -1e-12).all() and table.min() >= 0 and table.max() <= 1 + 1e-12


@pytest.mark.parametrize("where", [(), ["minutes>0"]])
def test_too_many_trips_are_refused(read_text, monkeypatch, where):
    monkeypatch.setattr("wumpuslab.worlds.flight.trip_logs.MAX_TRIP_COUNT", 2)
    assert list_minutes(read_text("minutes\n40\n50\n", where=where)) == [40, 50]
    assert list_minutes(read_text("minutes\n40\n50\n60\n", where=["minutes>45"])) == [50, 60]
    with pytest.raises(InputError, match="more than the limit"):
        read_text("minutes\n40\n50\n60\n", where=where)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["minutes", "left", "zone", ""]),
    st.sampled_from(["=", "!=", "<", ">=", "", "=>"]),
    CELLS | st.text("0123456789:.,/-+ apmhTZ", max_size=20),
    st.sampled_from([None, "Asia/Tokyo"]),
)
def test_any_condition_gives_subset_or_input_error(read_text, column, sign, value, zone):
    text = "minutes,left,zone\n45,2025-03-04 06:30Z,JFK\n50,3/4/2025 6:30 pm,\n"
    try:
        log = read_text(text, where=[column + sign + value], timezone=zone)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert list_minutes(log) in ([45], [50], [45, 50])
