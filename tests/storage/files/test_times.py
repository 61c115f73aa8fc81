import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.events import read_events
from nextedge.storage.timestamps import parse_timestamp


@pytest.fixture
def times_of(file_of):
    def read(cells, time_format=None):
        path = file_of("user,item,date\n" + "".join(f'a,b,"{cell}"\n' for cell in cells))
        return read_events(path, Columns(time_format=time_format)).whole["timestamp"].to_list()

    return read


def test_one_instant_reads_the_same_however_written(times_of):
    cells = [
        *(1700000000, 1700000000000, "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00", "20231114T221320Z"),
        *("2023/11/14 22:13:20", "2023-11-14 22:13:20 UTC", "14 Nov 2023 22:13:20", "11/14/2023 10:13:20 PM"),
    ]
    assert times_of(cells) == [1700000000] * len(cells)


def test_a_file_and_the_api_agree_to_the_last_bit(times_of):
    cells = [f"{1700000000000 + n}" for n in range(99)] + [f"2023-11-15T00:00:00.{n:06}Z" for n in range(99)]
    assert times_of(cells) == [parse_timestamp(cell) for cell in cells]


@pytest.mark.parametrize("cells", [["03-04-2021 07:01"], ["13/04/2021", "04/13/2021"], ["20210403"], [45233.39]])
def test_dates_that_read_both_ways_are_refused(times_of, cells):
    with pytest.raises(InputError, match=r"column 'date'.*--time-format"):
        times_of(cells)


def test_a_format_settles_it(times_of):
    assert times_of(["03-04-2021 07:01"], "%d-%m-%Y %H:%M") == [parse_timestamp("2021-04-03T07:01")]
    assert times_of(["20210403"], "%Y%m%d") == [parse_timestamp("2021-04-03")]
    assert times_of(["20210403"], "%s") == [20210403]


@pytest.mark.parametrize("time_format", ["%Y", "%H", "%Q", "%m/%d/%Y"])
def test_a_format_that_does_not_fit_is_named(times_of, time_format):
    with pytest.raises(InputError, match="--time-format"):
        times_of(["03-04-2021 07:01"], time_format)


@pytest.mark.parametrize("cells", [["03.04.2021", "13.04.2021"], ["4/3/2021 0:00", "4/13/2021 0:00"]])
def test_a_day_past_twelve_settles_it(times_of, cells):
    assert times_of(cells) == [parse_timestamp("2021-04-03"), parse_timestamp("2021-04-13")]


def test_a_two_digit_year_needs_a_format(times_of):
    with pytest.raises(InputError, match="--time-format"):
        times_of(["13/04/21"])
