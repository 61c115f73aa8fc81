"""Reshaping a table with the user's SQL, through DuckDB."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl

from ..errors import InputError
from .columns import names_ids
from .spool import room_on_disk
from .table import Counts, Table

_NUMBER = r"^-?(0|[1-9]\d{0,17})$", r"^-?(0|[1-9]\d{0,10})(\.\d{1,6})?$"  # no digit is lost as BIGINT; as DOUBLE


def connect(folder: Path | str) -> duckdb.DuckDBPyConnection:
    """A database in memory, which spills into `folder` and downloads nothing."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": "1GB",
            "threads": 2,
            "temp_directory": str(Path(folder, "spill")),
        }
    )


def run_query(query: str, source: Callable[[], Table], folder: Path) -> Path:
    """The result as a Parquet file in `folder`. `source` is read only if the query names the table `file`."""
    result = folder / "result.parquet"
    try:
        with connect(folder) as connection:
            if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise InputError("--query: it must be one SELECT, as in 'SELECT * FROM file'")
            connection.execute("SET TimeZone = 'UTC'")
            try:
                relation = connection.sql(query)
            except duckdb.CatalogException:
                _create_view(connection, source(), folder)
                relation = connection.sql(query)
            relation.write_parquet(str(result))
    except duckdb.Error as error:
        reason = " ".join(str(error).partition("\n\n")[0].split())
        raise InputError(f"--query: {reason} (the rows are in the table `file`)") from None
    return result


def _create_view(connection: duckdb.DuckDBPyConnection, table: Table, folder: Path) -> None:
    paths = []
    for number, block in enumerate(table.blocks()):
        paths.append(str(folder / f"{number}.parquet"))
        with room_on_disk(), Path(paths[-1]).open("wb") as file:
            pl.DataFrame([block[name] for name in table.columns]).write_parquet(file)
    connection.read_parquet(paths, union_by_name=True).create_view("cells")
    columns = ", ".join(f"{_typed(connection, table, name)} AS {_quoted(name)}" for name in table.columns)
    connection.execute(f"CREATE VIEW file AS SELECT {columns} FROM cells")


def _typed(connection: duckdb.DuckDBPyConnection, table: Table, name: str) -> str:
    """Numbers, lists and objects get their types. Whatever a type could change, such as the ID `007`, stays text."""
    column, kinds = _quoted(name), table.tally(name, _kinds, text_only=True)
    if not kinds["text"]:
        return column
    if kinds["integers"] == table.filled[name]:
        return f"{column}::BIGINT"
    if kinds["decimals"] == table.filled[name] and not names_ids(name):
        return f"{column}::DOUBLE"
    if kinds["nested"] == table.filled[name]:
        structure = (
            f"SELECT json_group_structure(try_cast({column} AS JSON)), bool_and(json_valid({column})) FROM cells"
        )
        [(found, valid)] = connection.sql(structure).fetchall()
        if valid:
            return f"from_json({column}, {_quoted(found, chr(39))})"
    return column


def _kinds(cells: pl.Series) -> Counts:
    patterns = {"integers": _NUMBER[0], "decimals": _NUMBER[1], "nested": r"^[\[{]"}
    return {"text": cells.count()} | {kind: cells.str.contains(pattern).sum() for kind, pattern in patterns.items()}


def _quoted(text: str, quote: str = '"') -> str:
    return quote + text.replace(quote, quote * 2) + quote
