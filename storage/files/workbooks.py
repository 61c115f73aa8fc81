"""A workbook's sheets as CSV files.

The library holds a whole sheet in memory, and aborts its process when that fails. So this file runs as a program.
"""

import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl

from .. import limits
from ..errors import InputError

MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # .xlsx and .ods; .xls


def sheets_of(path: Path, folder: Path) -> dict[str, Path]:
    """By name, those that are not empty. They are written into `folder`."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if not any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist()):
                raise InputError("a zip archive that is no workbook: unpack it first")
            if sum(entry.file_size for entry in archive.infolist()) > limits.WORKBOOK_BYTES:
                raise InputError(f"a workbook that unpacks to over {limits.WORKBOOK_BYTES >> 20} MB: save it as CSV")
    done = subprocess.run([sys.executable, "-P", "-m", __name__, path, folder], capture_output=True, check=False)
    if done.returncode:
        reason = done.stdout.decode(errors="replace").partition("\n")[0] or "it does not fit in memory"
        raise InputError(f"cannot read the workbook ({reason}): save it as CSV")
    names = (folder / "names").read_text(encoding="utf-8").split("\0")
    return {name: sheet for number, name in enumerate(names) if (sheet := folder / f"{number}.csv").exists()}


def _convert(path: Path, folder: Path) -> None:
    sheets = pl.read_excel(
        path.read_bytes(),
        sheet_id=0,
        has_header=False,
        infer_schema_length=0,
        drop_empty_rows=False,
        raise_if_empty=False,
    )
    for number, sheet in enumerate(sheets.values()):
        if not sheet.is_empty():
            sheet.write_csv(folder / f"{number}.csv", include_header=False)
    (folder / "names").write_text("\0".join(sheets), encoding="utf-8")


if __name__ == "__main__":
    try:
        _convert(*map(Path, sys.argv[1:]))
    except Exception as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(1)
