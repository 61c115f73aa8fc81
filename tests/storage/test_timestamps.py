import pytest

from nextedge.storage.timestamps import parse_timestamp


@pytest.mark.parametrize(
    "written",
    [
        1700000000,
        1700000000000,
        "1700000000",
        "1.7e12",
        "2023-11-14T22:13:20Z",
        "2023-11-14 23:13:20+01:00",
        "2023-11-14T22:13:20",
    ],
)
def test_one_instant_reads_the_same_however_written(written):
    assert parse_timestamp(written) == 1700000000.0


def test_fractions_of_a_second_are_kept():
    assert parse_timestamp(1700000000250) == parse_timestamp("2023-11-14T22:13:20.250Z") == 1700000000.25


def test_milliseconds_start_at_1e11():
    assert parse_timestamp(1e11 - 1) == 1e11 - 1
    assert parse_timestamp(1e11) == 1e8


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (float("nan"), "finite"),
        ("1e999", "finite"),
        (10**400, "finite"),
        (-1, "negative"),
        (1e14, "too large"),
        (True, "number"),
        ("", "ISO 8601"),
        ("03-04-2021 07:01", "ISO 8601"),
        ("\ud800", "ISO 8601"),
        ("0001-01-01T00:00:00+14:00", "before 1970"),
    ],
)
def test_bad_times_are_refused_with_a_reason(written, reason):
    with pytest.raises(ValueError, match=reason):
        parse_timestamp(written)
