import polars as pl
import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.items import read_items

ITEM = {
    "item": "007",
    "title": "<b>Tea, green</b>",
    "categories": ["Food, dry", "Tea"],
    "attributes": {"price": 4.5, "code": "012", "organic": True},
    "available": False,
}


def test_other_columns_become_typed_attributes(file_of):
    text = 'id,Name,category,price,code,organic,in_stock\n007,"<b>Tea, green</b>","Food, dry|Tea",4.5,012,TRUE,no\n'
    file = read_items(file_of(text + "8,,,,12,,\n"))
    bare = {"item": "8", "title": None, "categories": [], "attributes": {"code": "12"}, "available": True}
    assert file.items == [ITEM, bare]
    assert file.mapping["attributes"] == "price, code, organic"


@pytest.mark.parametrize("writer", ["write_ndjson", "write_parquet"])
def test_items_shaped_like_the_api_read_back_the_same(tmp_path, writer):
    getattr(pl.DataFrame([ITEM]), writer)(tmp_path / "data")
    assert read_items(tmp_path / "data").items == [ITEM]


@pytest.mark.parametrize(
    ("column", "cells", "first"),
    [
        ("genres", ["Action Comedy", "Action", "Comedy"], ["Action", "Comedy"]),
        ("class:token_seq", ["Action Comedy"], ["Action", "Comedy"]),
        ("categories", ["Home Office", "Home", "Garden"], ["Home Office"]),
        ("tags", ["red, big"], ["red", "big"]),
        ("category", ["Nuts, bolts"], ["Nuts, bolts"]),
    ],
)
def test_a_cell_is_split_only_where_its_column_lists_categories(file_of, column, cells, first):
    text = f"item,{column}\n" + "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    assert read_items(file_of(text)).items[0]["categories"] == first


def test_every_category_column_counts(file_of):
    [item] = read_items(file_of("sku,department,product_category\na,GROCERY,FRZN ICE\n")).items
    assert item["categories"] == ["GROCERY", "FRZN ICE"]


def test_a_stray_word_leaves_a_column_of_years_numeric(file_of):
    items = read_items(file_of("item,year\n" + "a,1995\n" * 30 + "b,unknown\n")).items
    assert (items[0]["attributes"], items[-1]["attributes"]) == ({"year": 1995}, {"year": "unknown"})


def test_decimal_commas_and_placeholders_leave_prices_numeric(file_of):
    items = read_items(file_of("item;price;region\na;4,5;NA\nb;n/a;EU\n")).items
    assert [item["attributes"] for item in items] == [{"price": 4.5, "region": "NA"}, {"region": "EU"}]


def test_the_item_column_can_be_named(file_of):
    path = file_of("ref,title\na,b\n")
    assert read_items(path, "ref").items[0]["item"] == "a"
    with pytest.raises(InputError, match="--item-column"):
        read_items(path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",t,,,", "item is empty"),
        (f"b,{'t' * 1025},,,", "title is longer"),
        ("b,t,perhaps,,", "available must be"),
        (f"b,t,,{'|'.join(map(str, range(33)))},", "categories are more than 32"),
        (f"b,t,,,{'n' * 4097}", r"attribute \(column 'note'\) is longer"),
    ],
    ids=["item", "title", "available", "categories", "attribute"],
)
def test_a_bad_row_is_named_by_line_and_field(file_of, row, message):
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_items(file_of(f"item,title,available,categories,note\na,t,1,c,n\n{row}\n"))
