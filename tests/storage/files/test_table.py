import gzip

import polars as pl
import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.table import read_table

CLEAN = "user,item,time\n007,NA,10\nnull,靴,20\n9007199254740993,a/b,30\n"
ROWS = [("007", "NA", "10"), ("null", "靴", "20"), ("9007199254740993", "a/b", "30")]
SPELLINGS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "padded": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "title": "Clicks\n" + CLEAN,
    "title with a comma": "Clicks, November\n\n" + CLEAN,
    "title in a spreadsheet": "Clicks,,\n,,\n" + CLEAN,
    "title above tabs": "Clicks, November\n" + CLEAN.replace(",", "\t"),
    "title above spaces": "All clicks, as of November\n" + CLEAN.replace(",", " "),
    "remarks": "% one, two\n# three\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("0\n", "0,\n"),
    "no last newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": pl.DataFrame(ROWS, ["user", "item", "time"], orient="row").write_ndjson(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(file_of, spelling):
    table = read_table(file_of(SPELLINGS[spelling], "data.parquet"))
    assert (table.named, table.frame.columns, table.frame.rows()) == (True, ["user", "item", "time"], ROWS)


def test_parquet_is_known_by_its_content(file_of, tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "a.csv")
    table = read_table(file_of(gzip.compress((tmp_path / "a.csv").read_bytes())))
    assert (table.frame.rows(), table.locate(0)) == ([(1,)], "row 1")


def test_quotes_protect_commas_and_may_stand_inside_a_field(file_of):
    table = read_table(file_of('item,title\n1,"a, ""b"""\n2,12" pizza\n3,c\n'))
    assert table.frame["title"].to_list() == ['a, "b"', '12" pizza', "c"]


@pytest.mark.parametrize("text", ["1,2,10\n3,4,20\n", "% asym\n1\t2\t10\n3\t4\t20\n", "1 2\t10\n3 4\t20\n"])
def test_the_first_row_is_data_when_there_is_no_header(file_of, text):
    table = read_table(file_of(text))
    assert (table.named, table.frame.rows()) == (False, [("1", "2", "10"), ("3", "4", "20")])


def test_a_row_that_starts_with_a_hash_is_no_remark(file_of):
    assert read_table(file_of("#,user,item\n1,2,3\n")).frame.columns == ["#", "user", "item"]
    assert read_table(file_of("#note\n#tag a 1700000000\n#tag b 1700000001\n")).frame["2"].to_list() == ["a", "b"]


def test_line_numbers_count_titles_empty_rows_and_breaks_inside_quotes(file_of):
    table = read_table(file_of('# remark\nTitle\na,b,c\n1,2,3\n\n4,"x\ny",6\n7,8,9\n'))
    assert [table.locate(row) for row in range(3)] == ["line 4", "line 6", "line 8"]


def test_a_path_is_never_a_pattern(file_of):
    file_of("a,b\n1,2\n", "x1.csv")
    assert read_table(file_of("a,b\n3,4\n", "x[1]*.csv")).frame.rows() == [("3", "4")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("user,item,time\n", "has no rows"),
        ("a,b\nZoë,1\n".encode("latin-1"), "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot read"),
        (b"PAR1\0\0broken", "cannot read"),
        ('[{"user": 1}]', "JSON array"),
        ('a,b,c\n1,2,3\n4,"5,6\n7,8,9\n', "line 3: a quoted field"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(file_of, content, message):
    with pytest.raises(InputError, match=message):
        read_table(file_of(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")
