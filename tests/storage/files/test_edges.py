import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.edges import read_edges


@pytest.mark.parametrize(
    ("header", "bipartite"), [("", False), ("src,dst,t\n", False), ("u,v,t\n", False), ("user_id,item_id,ts\n", True)]
)
def test_only_a_header_of_users_and_items_makes_the_graph_bipartite(file_of, header, bipartite):
    file = read_edges(file_of(header + "1,007,20\n2,1,10\n"))
    assert (file.frame.rows(), file.bipartite) == ([("2", "1", 10), ("1", "007", 20)], bipartite)


def test_the_weight_is_not_the_time_when_times_count_from_zero(file_of):
    file = read_edges(file_of("% sym\n1 2 1 20\n2 3 1 40\n3 4 2 60\n"))
    assert file.mapping == {"source": "1", "target": "2", "time": "4"}


def test_two_columns_will_do_only_where_no_time_is_needed(file_of):
    path = file_of("3 2\n1 2\n")
    assert read_edges(path, timed=False).frame.rows() == [("3", "2"), ("1", "2")]
    with pytest.raises(InputError, match="--time-column"):
        read_edges(path)


def test_the_ends_can_be_named(file_of):
    file = read_edges(file_of("b,a,ts\nx,y,1\n"), Columns(user="a", item="b"))
    assert (file.frame.rows(), file.bipartite) == ([("y", "x", 1)], False)


def test_a_bad_row_is_named_by_its_place_in_the_file(file_of):
    with pytest.raises(InputError, match=r"line 3: target \(column 'dst'\) is empty"):
        read_edges(file_of("src,dst,ts\n1,2,9\n1,,1\n"))
