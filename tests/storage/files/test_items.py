from pathlib import Path

import msgspec
import polars as pl
import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.items import read_items
from nextedge.storage.files.sources import FileSource


def items_of(*arguments, **options):
    return [{name: getattr(item, name) for name in ITEM} for item in read_items(*arguments, **options)]


CASES = Path(__file__).with_name("cases")
ITEM = {
    "item": "007",
    "title": "<b>Tea, green</b>",
    "categories": ["Food, dry", "Tea"],
    "attributes": {"price": 4.5, "code": "012", "organic": True},
    "available": False,
}


def test_other_columns_become_typed_attributes(file_of):
    text = 'id,Name,category,price,code,organic,in_stock\n007,"<b>Tea, green</b>","Food, dry|Tea",4.5,012,TRUE,no\n'
    path = file_of(text + "8,,,,12,,\n")
    bare = {"item": "8", "title": None, "categories": None, "attributes": {"code": "12"}, "available": None}
    assert items_of(path) == [ITEM, bare]
    assert read_items(path).mapping["attributes"] == "price, code, organic"


@pytest.mark.parametrize("writer", ["write_ndjson", "write_parquet"])
def test_items_shaped_like_the_api_read_back_the_same(tmp_path, writer):
    getattr(pl.DataFrame([ITEM]), writer)(tmp_path / "data")
    assert items_of(tmp_path / "data") == [ITEM]


@pytest.mark.parametrize(
    ("column", "cells", "first"),
    [
        ("genres", ["Action Comedy", "Action", "Comedy"], ["Action", "Comedy"]),
        ("class:token_seq", ["Action Comedy"], ["Action", "Comedy"]),
        ("categories", ["Home Office", "Home", "Garden"], ["Home Office"]),
        ("genres", ["red, big"], ["red", "big"]),
        ("category", ["Nuts, bolts"], ["Nuts, bolts"]),
    ],
)
def test_a_cell_is_split_only_where_its_column_lists_categories(file_of, column, cells, first):
    text = f"item,{column}\n" + "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    assert items_of(file_of(text))[0]["categories"] == first


def test_every_category_column_counts(file_of):
    [item] = items_of(file_of("sku,department,product_category\na,GROCERY,FRZN ICE\n"))
    assert item["categories"] == ["GROCERY", "FRZN ICE"]


def test_a_stray_word_leaves_a_column_of_years_numeric(file_of):
    items = items_of(file_of("item,year\n" + "".join(f"{n},1995\n" for n in range(30)) + "b,unknown\n"))
    assert (items[0]["attributes"], items[-1]["attributes"]) == ({"year": 1995}, {"year": "unknown"})


def test_decimal_commas_and_placeholders_leave_prices_numeric(file_of):
    items = items_of(file_of("item;price;region\na;4,5;NA\nb;n/a;EU\n"))
    assert [item["attributes"] for item in items] == [{"price": 4.5, "region": "NA"}, {"region": "EU"}]


def test_the_item_column_can_be_named(file_of):
    path = file_of("ref,title\na,b\n")
    assert items_of(path, Columns(item="ref"))[0]["item"] == "a"
    with pytest.raises(InputError, match="--item-column"):
        read_items(path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",t,,,", "item is empty"),
        ("b,t,perhaps,,", "available must be"),
        ("b,t,1,c,n,x", "has more than 5 fields"),
    ],
    ids=["item", "available", "fields"],
)
def test_a_bad_row_is_named_by_line_and_field_or_skipped(file_of, row, message):
    path = file_of(f"item,title,available,categories,note\na,t,1,c,n\n{row}\n")
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_items(path)
    assert [item.item for item in read_items(path, skip_bad=True)] == ["a"]


@pytest.mark.parametrize(
    ("case", "field", "expected"),
    [
        ("merchant-preorder.tsv", "available", [True] * 3),
        ("merchant-feed.tsv", "price", [9.5, 15]),
        ("thousands-comma.csv", "price", [1299.5, 35.25, 18.75, 12.1, 44.95]),
        (
            "merchant-feed.tsv",
            "categories",
            [["Home & Garden > Kitchen", "Home > Cups"], ["Apparel > Hats", "Clothing > Hats"]],
        ),
        ("personalize-items.csv", "categories", [["footwear", "sale", "boots"], ["outdoors", "tents"]]),
        ("gorse-items.jsonl", "Labels", [["cli", "db"], ["web"]]),
        ("long-description.jsonl", "item", ["B0SHIRT", "B0MUG"]),
        ("total-row.csv", "item", ["cedar-tent", "birch-stove", "alder-mat", "elm-lamp", "oak-chair"]),
        ("backslash-quotes.csv", "title", ['Frame 7" single, oak', "Cap", 'The "Big" mug']),
    ],
)
def test_real_exports_read_right(case, field, expected):
    assert [(item["attributes"] or {}).get(field, item.get(field)) for item in items_of(CASES / case)] == expected


def test_a_list_of_films_needs_its_encoding_but_no_header():
    with pytest.raises(InputError, match=r"line 2: .* --encoding"):
        read_items(CASES / "latin1-movies.dat")
    film = items_of(FileSource([CASES / "latin1-movies.dat"], "latin-1"))[1]
    assert (film["item"], film["title"], film["categories"]) == ("12", "Café Nord, Le (1994)", ["Drama"])


def test_the_rows_of_one_product_make_one_item_and_disagreements_are_shown():
    file = read_items(CASES / "shopify-products.csv")
    coat, _ = file
    assert (coat.title, coat.categories) == ("Rain coat", ["Apparel > Outerwear", "rain", "sale"])
    assert (coat.attributes["Vendor"], coat.attributes["Variant Price"]) == ("Elm", 80)
    assert (
        "Rows that disagree on 'Option1 Value', where the later counts: 1 ('coat' has 'S' and 'M')"
        in file.report.lines()
    )


def test_rows_far_apart_are_joined_and_items_keep_the_files_order(file_of, any_size):
    rows = [f"i{n},{genre}" for genre in ("Drama", "", "War") for n in range(20, 0, -1)]
    found = [(item.item, item.categories) for item in read_items(file_of("\n".join(["item,genre", *rows])))]
    assert found == [(f"i{n}", ["Drama", "War"]) for n in range(20, 0, -1)]


def test_a_table_of_properties_is_pivoted_and_the_latest_value_counts(file_of, any_size):
    rows = "9,a,price,5\n1,a,price,7\n1,b,available,0\n1,a,categoryid,12\n1,b,title,Cap\n1,b,code,007\n"
    assert items_of(file_of("timestamp,itemid,property,value\n" + rows)) == [
        {"item": "a", "title": None, "categories": ["12"], "attributes": {"price": 5}, "available": None},
        {"item": "b", "title": "Cap", "categories": None, "attributes": {"code": "007"}, "available": False},
    ]


def test_what_is_too_long_is_cut_and_counted(file_of):
    assert read_items(CASES / "long-description.jsonl").report.counts == {"Texts cut to 4,096 characters": 1}
    names = [f"n{n}" for n in range(200)]
    row = {"item": "a", "title": "t" * 2_000, "tags": names, "list": names} | dict.fromkeys(names, 1)
    [item] = file = read_items(file_of(msgspec.json.encode(row)))
    assert list(map(len, (item.title, item.tags, item.attributes, item.attributes["list"]))) == [
        1_024,
        32,
        64,
        100,
    ]
    assert list(file.report.counts.values()) == [1] * 4


def test_of_two_id_columns_the_full_one_is_used(file_of):
    assert [item.item for item in read_items(file_of("ID,SKU,Name\n1,a,Mug\n2,,Cap\n"))] == ["1", "2"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,299.00", "€ 5", "1,250"], [1299, 5, 1250]),
        (["1.299,50 €", "1.250", "1\u00a0000,5"], [1299.5, 1250, 1000.5]),
        (["(5.00)", "１２．５"], [-5, 12.5]),
        (["2 kg", "0.5 kg"], [2, 0.5]),
        (["2 kg", "3 lb", "4K"], ["2 kg", "3 lb", "4K"]),
        (["1.2.3", "10.100.200.1"], ["1.2.3", "10.100.200.1"]),
        (["03/04/2021", "13/04/2021 10:00", "2 May 1962"], ["2021-04-03", "2021-04-13T10:00:00Z", "1962-05-02"]),
        (["['a', 'b']", "[1, 2]", "[note]"], [["a", "b"], [1, 2], "[note]"]),
    ],
)
def test_values_are_read_as_people_write_them(file_of, any_size, cells, values):
    path = file_of("item;x\n" + "".join(f"item number {n};{cell}\n" for n, cell in enumerate(cells)))
    assert [item.attributes["x"] for item in read_items(path)] == values


def test_a_value_that_reads_both_ways_is_not_guessed(file_of):
    with pytest.raises(InputError, match=r"line 2: .* decimals or thousands"):
        read_items(file_of("item;price\na;1,250\nb;3\n"))
    path = file_of("item,released\na,03/04/2021\n")
    assert "--time-format" in read_items(path).report.lines()[0]
    assert items_of(path, Columns(time_format="%m/%d/%Y"))[0]["attributes"] == {"released": "2021-03-04"}


def test_day_numbers_are_dates_only_in_a_column_named_for_dates(file_of):
    [item] = read_items(file_of("item,release_date,miles\na,44986,44986\nTotal (1 product),,4006381333931\n"))
    assert item.attributes == {"release_date": "2023-03-01", "miles": 44986}


def test_a_status_hides_an_item_only_where_its_words_say_so(file_of):
    [film] = read_items(file_of("item,status,published\na,Released,1995\n"))
    assert (film.hidden, film.attributes) == (None, {"status": "Released", "published": 1995})
    stock = read_items(file_of("item,in_stock,is_deleted\na,12,no\nb,0,no\nc,Out of stock,\nd,1,yes\n"))
    assert [item.shown for item in stock] == [True, False, False, False]


@pytest.mark.parametrize("case", ["shopify-products.csv", "gorse-items.jsonl"])
def test_real_exports_hide_their_drafts(case):
    assert [item.hidden for item in read_items(CASES / case)] == [False, True]


@pytest.mark.parametrize(
    ("column", "shown", "hidden"),
    [
        ("Visibility in catalog", ["visible", "catalog", "search"], "hidden"),
        ("visibility", ["Catalog, Search"], "Not Visible Individually"),
        ("product_online", ["1"], "2"),
        ("deleted_at", ["", "NULL", "0000-00-00 00:00:00"], "2024-01-01"),
    ],
)
def test_shops_hide_items_in_their_own_words(file_of, column, shown, hidden):
    rows = "".join(f'i{n},"{cell}"\n' for n, cell in enumerate([*shown, hidden]))
    assert [item.shown for item in read_items(file_of(f"sku,{column}\n{rows}"))] == [True] * len(shown) + [False]


def test_an_item_is_in_stock_if_any_variant_is_but_in_a_history_the_latest_row_counts(file_of, any_size):
    variants = read_items(file_of("item,in_stock\na,no\nb,yes\nc,no\na,yes\nb,no\nc,no\n"))
    assert [item.available for item in variants] == [True, True, False]
    [item] = read_items(file_of("timestamp,item,property,value\n1,a,available,1\n2,a,available,0\n"))
    assert item.available is False


def test_between_semicolons_a_point_may_group_thousands(file_of):
    text = "item;price\na;1.299\nb;999\n"
    with pytest.raises(InputError, match=r"line 2: .* decimals or thousands"):
        read_items(file_of(text))
    for settled in text + "c;4.5\n", text.replace(";", "\t"):
        assert items_of(file_of(settled))[0]["attributes"] == {"price": 1.299}
