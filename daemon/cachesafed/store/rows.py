"""Conversion between rows and structs, by column name."""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection, Row

import msgspec


def convert_rows[RowStruct: msgspec.Struct](
    struct_type: type[RowStruct], rows: Iterable[Row]
) -> list[RowStruct]:
    # Not strict, because SQLite stores booleans as integers.
    return [msgspec.convert(dict(row), struct_type, strict=False) for row in rows]


def insert_row(db: Connection, table: str, row: Mapping[str, object]) -> int:
    columns, placeholders = ", ".join(row), ", ".join(f":{name}" for name in row)
    return db.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", row).lastrowid or 0
