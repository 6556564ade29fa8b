"""`sqlite://`: files as rows of one SQLite database, which the option `database` names."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from filesystems import VersionMismatchError
from filesystems.ops import ABSENT, ANY, Entry, Expect, Guarantee, Page, WriteOptions, settings

# AUTOINCREMENT never uses a row id twice, so the id serves as the version.
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, data BLOB)"
)


class SqliteBackend:
    ops_version = 1
    guarantees = Guarantee.ALL

    def __init__(self, database: str = "files.sqlite") -> None:
        self.database = database
        self.query(SCHEMA)

    def query(self, sql: str, *arguments: object) -> list[Any]:
        # A connection for each statement is safe across threads and forks.
        with closing(sqlite3.connect(self.database, settings().timeout)) as connection, connection:
            return connection.execute(sql, arguments).fetchall()

    def stat(self, path: str) -> Entry:
        for row_id, size in self.query("SELECT id, length(data) FROM files WHERE path = ?", path):
            return Entry(size, version=str(row_id))
        raise FileNotFoundError(path)

    def open(self, path: str) -> "Reader":
        return Reader(self, self.stat(path))

    def create(self, path: str, options: WriteOptions) -> "Writer":
        return Writer(self, path, options.expect)

    def delete(self, path: str) -> None:
        if not self.query("DELETE FROM files WHERE path = ? RETURNING id", path):
            raise FileNotFoundError(path)

    def list_page(self, path: str, token: str | None) -> Page:
        sql = "SELECT path, id, length(data) FROM files WHERE path >= ?1 AND path < ?1 || char(1114111)"
        children = []
        for key, row_id, size in self.query(sql, path):
            name, slash, _ = key[path.rfind("/") + 1 :].partition("/")
            children.append((name, Entry(is_dir=True) if slash else Entry(size, version=str(row_id))))
        return Page(children)


@dataclass
class Reader:
    backend: SqliteBackend
    entry: Entry

    def read_into(self, offset: int, buffers: Sequence[memoryview]) -> int:
        buffer = buffers[0]  # A short read is fine: the framework asks for the rest.
        sql = "SELECT ifnull(substr(data, ?, ?), x'') FROM files WHERE id = ?"
        for (data,) in self.backend.query(sql, offset + 1, len(buffer), self.entry.version):
            buffer[: len(data)] = data
            return len(data)
        raise VersionMismatchError("The file was replaced")

    def stat(self) -> Entry:
        return self.entry

    def close(self) -> None:
        pass


@dataclass
class Writer:
    backend: SqliteBackend
    path: str
    expect: Expect
    buffers: list[memoryview] = field(default_factory=list)

    def write(self, buffers: Sequence[memoryview]) -> None:
        self.buffers += buffers

    def commit(self) -> str:
        # One statement checks and writes, which is what makes the guarantees true.
        sql = """INSERT OR REPLACE INTO files (path, data) SELECT ?1, ?2
                 WHERE ?3 OR ?4 IS (SELECT CAST(id AS TEXT) FROM files WHERE path = ?1) RETURNING id"""
        version = self.expect if isinstance(self.expect, str) else None
        for (row_id,) in self.backend.query(
            sql, self.path, b"".join(self.buffers), self.expect is ANY, version
        ):
            return str(row_id)
        raise (
            FileExistsError(self.path) if self.expect is ABSENT else VersionMismatchError("The file changed")
        )

    def abort(self) -> None:
        self.buffers.clear()
