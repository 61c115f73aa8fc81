import csv
import gzip
import io
import os
import resource
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextedge.storage import limits
from nextedge.storage.errors import InputError
from nextedge.storage.files import text
from nextedge.storage.files.sources import FileSource, read_table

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
    "double colons": CLEAN.replace(",", "::"),
    "details above": "Report,Clicks\nExported,2024-03-01 10:00\nsep=,\n\n" + CLEAN,
    "groups above": "Who,What,When\n" + CLEAN,
    "joined exports": CLEAN.replace("null,", "\ufeffuser,item,time\nnull,"),
    "totals": CLEAN + "Total,,60\n(3 rows)\n",
    "title above json lines": "// note\nClicks\n"
    + pl.DataFrame(ROWS, ["user", "item", "time"], orient="row").write_ndjson(),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": pl.DataFrame(ROWS, ["user", "item", "time"], orient="row").write_ndjson(),
}


def rows(table):
    return table.whole()[table.columns].rows()


def places(table):
    return [table.locate(table.whole(), row).rpartition(", ")[2] for row in range(len(table))]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(file_of, spelling):
    table = read_table(file_of(SPELLINGS[spelling], "data.parquet"))
    assert (table.named, table.columns, rows(table)) == (True, ["user", "item", "time"], ROWS)


def test_parquet_is_known_by_its_content(file_of, tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "a.csv")
    table = read_table(file_of(gzip.compress((tmp_path / "a.csv").read_bytes())))
    assert (rows(table), places(table)) == ([(1,)], ["row 1"])


def test_quotes_protect_commas_and_may_stand_inside_a_field(file_of):
    table = read_table(file_of('item,title\n1,"a, ""b"""\n2,12" pizza\n3,c\n'))
    assert table.whole()["title"].to_list() == ['a, "b"', '12" pizza', "c"]


@pytest.mark.parametrize("text", ["1,2,10\n3,4,20\n", "% asym\n1\t2\t10\n3\t4\t20\n", "1 2\t10\n3 4\t20\n"])
def test_the_first_row_is_data_when_there_is_no_header(file_of, text):
    table = read_table(file_of(text))
    assert (table.named, rows(table)) == (False, [("1", "2", "10"), ("3", "4", "20")])


def test_a_row_that_starts_with_a_hash_is_no_remark(file_of):
    assert read_table(file_of("#,user,item\n1,2,3\n")).columns == ["#", "user", "item"]
    assert read_table(file_of("#note\n#tag a 1700000000\n#tag b 1700000001\n")).whole()["2"].to_list() == ["a", "b"]


def test_line_numbers_count_titles_empty_rows_and_breaks_inside_quotes(file_of):
    table = read_table(file_of('# remark\nTitle\na,b,c\n1,2,3\n\n4,"x\ny",6\n7,8,9\n'))
    assert places(table) == ["line 4", "line 6", "line 8"]


def test_a_name_that_exists_is_never_a_pattern(file_of):
    file_of("a,b\n1,2\n", "x1.csv")
    assert rows(read_table(file_of("a,b\n3,4\n", "x[1]*.csv"))) == [("3", "4")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("user,item,time\n", "has no rows"),
        ("a,b\nZoë,1\n".encode("latin-1"), "line 2: not UTF-8 text; name its encoding with --encoding"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot read"),
        (b"PAR1\0\0broken", "cannot read"),
        ('[{"user": 1}]', "JSON array"),
        ('a,b,c\n1,2,3\n4,"5\n7,8,9\n', "line 3: a quoted field"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(file_of, content, message):
    with pytest.raises(InputError, match=message):
        read_table(file_of(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("written", "cells"),
    [
        ('1,"Long title cut,a\n2,b,c\n3,Mix 12",d\n', [('"Long title cut', "a"), ("b", "c"), ('Mix 12"', "d")]),
        ('1,"Heroes" (live),a\n2,"b, c",d\n', [('"Heroes" (live)', "a"), ("b, c", "d")]),
        ('1,"7\\", oak","a \\"b\\""\n2,"C:\\",d\n', [('7", oak', 'a "b"'), ("C:\\", "d")]),
        ('1,"a\\"", b","{""c"": ""\\""""}"\n', [('a\\", b', '{"c": "\\""}')]),
        ('1, "a, b" ,c\n', [("a, b", "c")]),
        ('1,a,"A mug.\nRed, blue, green"\n', [("a", "A mug.\nRed, blue, green")]),
    ],
)
def test_a_quote_encloses_a_field_or_is_text_and_swallows_no_row(file_of, any_size, written, cells):
    assert [row[1:] for row in rows(read_table(file_of("item,title,note\n" + written)))] == cells


def test_a_stray_quote_in_the_first_row_does_not_hide_the_shape_of_the_table(file_of):
    assert rows(read_table(file_of('u\t"Cut\t1700000000\nv\tWhole\t1700000001\n')))[0] == ("u", '"Cut', "1700000000")


@given(
    st.lists(st.lists(st.text('a,"\n', min_size=1, max_size=9), min_size=2, max_size=2), min_size=1),
    st.integers(24, 99),
)
def test_standard_csv_reads_the_same_wherever_the_pieces_are_cut(tmp_path_factory, cells, piece):
    written = io.StringIO()
    expected = [(f"k{n}", *row) for n, row in enumerate(cells)]
    csv.writer(written, lineterminator="\n").writerows([("item", "title", "note"), *expected])
    (path := tmp_path_factory.getbasetemp() / "cut.csv").write_text(written.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "PIECE", piece)
        assert rows(read_table(path)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(file_of, encoding):
    path = file_of("item,title\n1,Café €\n".encode(encoding))
    assert rows(read_table(FileSource([path], encoding))) == [("1", "Café €")]
    with pytest.raises(InputError, match="--encoding: 'base64' is not"):
        read_table(FileSource([path], "base64"))


def test_a_folder_or_a_glob_is_one_table_with_the_columns_of_its_partitions(tmp_path):
    files = {
        "type=view/a.csv": "user,item\nu,1\n",
        "type=buy/b.csv": "item,user\n2,v\n",
        "type=buy/c.csv": "item,user\n",
    }
    for name, content in (files | {"_SUCCESS": "x", ".a.csv.crc": "\0"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    for given_as in tmp_path, tmp_path / "*" / "*.csv", tmp_path / "*":
        assert rows(read_table(given_as)) == [("2", "v", "buy"), ("1", "u", "view")]
    with pytest.raises(InputError, match="there are no files"):
        read_table(tmp_path / "*.parquet")


def test_a_query_sees_numbers_and_lists_but_keeps_ids_as_written(file_of):
    lines = [
        '{"user_id": "1.10", "code": "007", "n": 10, "cart": [{"sku": "a"}, {"sku": "b"}]}',
        '{"user_id": "1.1", "code": "7", "n": 9, "cart": [{"sku": "c"}]}',
    ]
    path = file_of("\n".join(lines), "it's; here")
    table = read_table(FileSource([path], query="SELECT user_id, code, unnest(cart).sku FROM file WHERE n > 9"))
    assert (rows(table), table.digest) == ([("1.10", "007", "a"), ("1.10", "007", "b")], read_table(path).digest)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM events", "the table `file`"),
        ("SELECT missing FROM file", "missing"),
        ("DROP TABLE file", "one SELECT"),
        ("SELECT * FROM file WHERE false", "has no rows"),
    ],
)
def test_a_query_that_gives_nothing_is_refused_with_the_cause(file_of, query, message):
    with pytest.raises(InputError, match=message):
        read_table(FileSource([file_of(CLEAN)], query=query))


def workbook(path, **sheets):
    """Each sheet is the XML of its rows."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="{name}"/>' for n, name in enumerate(sheets, 1))
    links = "".join(
        f'<Relationship Id="{name}" Type="{office}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
    )
    with zipfile.ZipFile(path, "w") as archive:
        root = f'<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr(
            "xl/styles.xml", '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>'
        )
        for name, content in sheets.items():
            archive.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{content}</sheetData></worksheet>")
    return path


def words(*cells):
    return "<row>" + "".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in cells) + "</row>"


def test_a_workbook_gives_every_sheet_with_the_tables_header(tmp_path):
    head = words("user", "item", "date")
    numbers = '<row><c><v>17001</v></c><c><v>4006381333931</v></c><c s="1"><v>45000.5</v></c></row>'
    sheets = {
        "Notes": words("Read me first " * 20),
        "A": words("Sales") + head + numbers,
        "B": head + words("007", "x", "5"),
    }
    table = read_table(workbook(tmp_path / "data", **sheets))
    assert rows(table) == [("17001", "4006381333931", "2023-03-15 12:00:00"), ("007", "x", "5")]
    assert "Sheets with other columns left out: 1 ('Notes')" in table.report.lines()


def test_a_file_that_unpacks_past_memory_or_the_disk_is_refused(tmp_path):
    """In a process that may have 3 GB of addresses, and files of 1 MB."""
    (tmp_path / "line").write_bytes(gzip.compress(b"user,item,time\n") + gzip.compress(b"a" * 2**24) * 256)
    workbook(tmp_path / "sheet", A=words("a") + '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>')
    (tmp_path / "rows").write_bytes(b"user,item\n" + os.urandom(2**21).hex(",", 16).encode().replace(b",", b",a\n"))
    script = (
        "import sys; from nextedge.storage.files import sources, spool; spool.IN_MEMORY = 0\n"
        "for path in sys.argv[1:]:\n try: sources.read_table(path)\n except sources.InputError as error: print(error)"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [sys.executable, "-c", script, "line", "sheet", "rows"]
    few_threads = os.environ | {"POLARS_MAX_THREADS": "2", "MALLOC_ARENA_MAX": "2"}
    done = subprocess.run(command, cwd=tmp_path, env=few_threads, preexec_fn=cap, capture_output=True, text=True)
    line, sheet, disk = done.stdout.splitlines()
    assert line == f"line, line 2: longer than {limits.LINE_LENGTH:,} characters, which is the limit"
    assert "does not fit in memory" in sheet and "set TMPDIR" in disk
