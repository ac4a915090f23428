"""Every public table as Parquet, with a data dictionary and checksums."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from canonical import Json
from prereg.views import CREATE_VIEWS
from reports.errors import ReportError
from reports.public import Public, PublicColumn, PublicTable
from reports.schema import run_schema

FORMAT, VERSION = "onchain-referee/dataset", 2
MANIFEST, DICTIONARY, CHECKSUMS, RUN_SCHEMA = "dataset.json", "README.md", "SHA256SUMS", "run.schema.json"
VIEWS, ARCHIVE = "views.sql", "dataset.zip"
MOST_IN_ONE_FILE = 50
"""With more sealed windows than this, each table of windows' rows is a folder of parts."""
WINDOWS_A_PART = 10
LATEST = "latest.parquet"
"""The part that holds the open windows, and the sealed ones that do not fill a part yet."""

Progress = Callable[[int, int], object]
"""Is told how many windows are done, and how many there are to do."""

_INTRODUCTION = """\
# An onchain-referee dataset

One Parquet file a table, or in a large dataset one folder of files with the same name.
`referee verify THIS_FOLDER` rebuilds every book and checks the record log;
`referee report --dataset THIS_FOLDER --out site` rebuilds the site. In this folder,
`duckdb -init views.sql` gives each table, and the views `scores`, `trades`, `token_pnl`, `equity` and
`prices`.

- The money is paper. `windows.market_kind` is live, recorded (a real market, acted out later), invented
  or shared. Where it is null, the market is invented if `sandbox` is true, and live if not.
- Times are UTC.
- Amounts marked `digits` are whole numbers of any size, kept as text so that none is rounded.
- Of a window with no row in `closings`, only its terms, its runs' names and its marks' values are here.
- Text marked untrusted was written by bots or strangers.
"""


def dataset_files(public: Public) -> list[str]:
    tables = (f"{name}.parquet" for name in public.tables)
    return [MANIFEST, DICTIONARY, CHECKSUMS, RUN_SCHEMA, VIEWS, *tables]


class _Part(NamedTuple):
    name: str
    windows: Sequence[str]
    seal: str | None
    """The digest of the record that sealed its last window, which covers the others' seals."""


def split_tables(public: Public) -> list[str]:
    """The tables that are written as folders of parts."""
    if public.connection.execute("SELECT count(*) FROM closings").fetchall()[0][0] <= MOST_IN_ONE_FILE:
        return []
    return [name for name, table in public.tables.items() if _owner(table)]


def write_dataset(
    public: Public, folder: Path, *, full: bool = False, progress: Progress = lambda *_: None
) -> Json:
    """Write the files, and return the manifest. Unless `full`, the parts that are there already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    split = [public.tables[name] for name in split_tables(public)]
    parts = _write_parts(public, split, folder, {} if full else _listed_tables(folder), progress)
    tables = {}
    for name, table in public.tables.items():
        if name in parts:
            files = {"rows": sum(part["rows"] for part in parts[name].values()), "parts": parts[name]}
        else:
            if (path := folder / f"{name}.parquet").is_dir():
                shutil.rmtree(path)
            files = _write_rows(public, table, path)
        tables[name] = files | _about(table)
    manifest = {"format": FORMAT, "version": VERSION, "head": public.head(), "tables": tables}
    texts = {
        MANIFEST: json.dumps(manifest, indent=1),
        RUN_SCHEMA: json.dumps(run_schema(public), indent=1),
        VIEWS: "".join(f"CREATE TEMP VIEW {name} AS FROM '{name}.parquet';\n" for name in tables)
        + CREATE_VIEWS,
        DICTIONARY: "\n".join([_INTRODUCTION, *map(_entry, public.tables.values())]),
    }
    for name, text in texts.items():
        _write_text(folder / name, text + "\n")
    sums = {
        path: file["sha256"] for name, table in tables.items() for path, file in files_of(name, table).items()
    }
    sums |= {name: file_sha256(folder / name) for name in texts}
    _write_text(folder / CHECKSUMS, "".join(f"{digest}  {name}\n" for name, digest in sorted(sums.items())))
    return manifest


def write_archive(folder: Path) -> None:
    """Put a written dataset's files in one archive beside them, which unpacks to a folder `data`."""
    listed = [line.partition("  ")[2] for line in (folder / CHECKSUMS).read_text().splitlines()]
    draft = folder / f".{ARCHIVE}.draft"
    # The tables are compressed already. Members carry no date, so that equal datasets give equal archives.
    with zipfile.ZipFile(draft, "w") as archive:
        for name in (CHECKSUMS, *listed):
            member = zipfile.ZipInfo(f"data/{name}")
            member.file_size, member.external_attr = (folder / name).stat().st_size, 0o644 << 16
            with (folder / name).open("rb") as source, archive.open(member, "w") as target:
                shutil.copyfileobj(source, target)
    draft.replace(folder / ARCHIVE)


def files_of(name: str, entry: Json) -> dict[str, Json]:
    """Each file of a table in a manifest, by its path in the dataset, with its `rows` and `sha256`."""
    if "parts" not in entry:
        return {f"{name}.parquet": entry}
    return {f"{name}.parquet/{part}": file for part, file in entry["parts"].items()}


def parquet_type(sql_type: str) -> str:
    """Parquet has no integer that holds a uint256."""
    return "VARCHAR" if sql_type == "BIGNUM" else sql_type


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _owner(table: PublicTable) -> str | None:
    """The column that ties each of a table's rows to a window."""
    required = {column.name for column in table.columns if not column.nullable}
    return next((name for name in ("window_id", "run_id") if name in required), None)


def _listed_tables(folder: Path) -> Json:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes())["tables"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _parts(public: Public) -> list[_Part]:
    """Windows fill the parts in the order in which they were sealed, so a full part never changes."""
    found = public.connection.execute(
        """SELECT window_id, digest FROM windows LEFT JOIN (
            SELECT subject AS window_id, min(number) AS number, arg_min(digest, number) AS digest
            FROM records WHERE kind = 'window_closed' GROUP BY 1
        ) USING (window_id) ORDER BY number NULLS LAST, window_id"""
    ).fetchall()
    ids = [window_id for window_id, _ in found]
    whole = sum(seal is not None for _, seal in found) // WINDOWS_A_PART * WINDOWS_A_PART
    parts = [
        _Part(f"{end // WINDOWS_A_PART:05}.parquet", ids[end - WINDOWS_A_PART : end], found[end - 1][1])
        for end in range(WINDOWS_A_PART, whole + 1, WINDOWS_A_PART)
    ]
    return [*parts, _Part(LATEST, ids[whole:], None)]


def _write_parts(
    public: Public, tables: Sequence[PublicTable], folder: Path, before: Json, progress: Progress
) -> dict[str, dict[str, Json]]:
    parts = _parts(public) if tables else []
    written = {table.name: _kept_parts(table, parts, folder, before.get(table.name, {})) for table in tables}
    due = [part for part in parts if any(part.name not in own for own in written.values())]
    done, total = 0, sum(len(part.windows) for part in due)
    for part in due:
        runs = public.connection.execute("SELECT run_id FROM runs WHERE window_id IN ?", [part.windows])
        owners = {"window_id": part.windows, "run_id": [run_id for (run_id,) in runs.fetchall()]}
        for table in (table for table in tables if part.name not in written[table.name]):
            owner, path = _owner(table) or "", folder / f"{table.name}.parquet" / part.name
            # The range lets DuckDB skip most of a large table unread.
            where = (
                f"""{owner} BETWEEN $2 AND $3 AND {owner} IN (SELECT unnest(from_json($4, '["VARCHAR"]')))"""
            )
            ids = owners[owner]
            chosen = min(ids, default=""), max(ids, default=""), json.dumps(ids)
            file = _write_rows(public, table, path, where, *chosen)
            written[table.name][part.name] = file | {"bytes": path.stat().st_size, "seal": part.seal}
        progress(done := done + len(part.windows), total)
    for name, own in written.items():
        ((rows,),) = public.connection.execute(f"SELECT count(*) FROM {name}").fetchall()
        if rows != sum(file["rows"] for file in own.values()):
            raise ReportError(
                f"the table `{name}` has rows that no seal accounts for; run `referee verify --full`"
            )
    return {name: dict(sorted(own.items())) for name, own in written.items()}


def _kept_parts(table: PublicTable, parts: Sequence[_Part], dataset: Path, before: Json) -> dict[str, Json]:
    """Make the table's folder, and clear it of all but the full parts that are as the manifest lists them."""
    folder = dataset / f"{table.name}.parquet"
    if folder.is_file():
        folder.unlink()
    folder.mkdir(exist_ok=True)
    listed = before.get("parts", {}) if before.get("columns") == _about(table)["columns"] else {}
    seals, kept = {part.name: part.seal for part in parts}, {}
    for path in folder.iterdir():
        file = listed.get(path.name, {})
        if path.name not in seals:
            path.unlink()
        elif file.get("seal") and (file["seal"], file.get("bytes")) == (
            seals[path.name],
            path.stat().st_size,
        ):
            kept[path.name] = file
    return kept


def _write_rows(public: Public, table: PublicTable, path: Path, where: str = "true", *values: object) -> Json:
    """A file is replaced whole, so a download that is under way keeps the earlier one."""
    draft = path.absolute().with_name(f".{path.name}.draft")
    cells = ", ".join(f'"{one.name}"::{parquet_type(one.sql_type)} AS "{one.name}"' for one in table.columns)
    # The writer holds a whole row group in memory, and a row with JSON can be a transcript.
    group = 2048 if any(one.sql_type == "JSON" for one in table.columns) else 122_880
    ((rows,),) = public.connection.execute(
        f"COPY (SELECT {cells} FROM {table.name} WHERE {where} ORDER BY {table.order}) "
        f"TO $1 (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {group})",
        [str(draft), *values],
    ).fetchall()
    return {"rows": rows, "sha256": file_sha256(draft.replace(path))}


def _write_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _about(table: PublicTable) -> Json:
    columns = [
        {"name": one.name, "type": _type(one), "nullable": one.nullable or one.withheld, "doc": one.doc}
        for one in table.columns
    ]
    return {"doc": table.doc, "key": list(table.key), "columns": columns}


def _type(column: PublicColumn) -> str:
    return "digits" if column.sql_type == "BIGNUM" else column.sql_type


def _entry(table: PublicTable) -> str:
    rows = (
        f"| `{one.name}` | {_type(one)}{' or null' * (one.nullable or one.withheld)} | {one.doc}"
        f"{' Null while its window is open.' * one.withheld} |"
        for one in table.columns
    )
    head = f"## {table.name}\n\n{table.doc} Key: {', '.join(table.key)}.\n\n| Column | Type | Meaning |"
    return "\n".join([head, "| --- | --- | --- |", *rows, ""])
