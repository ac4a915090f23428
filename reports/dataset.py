"""Every public table as Parquet, with a data dictionary and checksums."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from canonical import Json
from prereg.stored_windows import one_of
from prereg.views import CREATE_VIEWS
from reports.overwriting import overwriting
from reports.parquet import Joined, MismatchError, Start
from reports.public import Public, PublicColumn, PublicTable
from reports.schema import run_schema

FORMAT, VERSION = "onchain-referee/dataset", 2
MANIFEST, DICTIONARY, CHECKSUMS, RUN_SCHEMA = "dataset.json", "README.md", "SHA256SUMS", "run.schema.json"
VIEWS, ARCHIVE = "views.sql", "dataset.zip"
MOST_WRITTEN_WHOLE = 50
"""With more sealed windows than this, each table of windows' rows is joined from parts, to keep them."""
WINDOWS_A_PART = 10

Progress = Callable[[int, int], object]
"""Is told how many windows are done, and how many there are to do."""

_INTRODUCTION = """\
# An onchain-referee dataset

One Parquet file a table.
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
    windows: Sequence[str]
    seal: str | None
    """The digest of the record that sealed its last window, which covers the others' seals.

    The last part has none. It holds the open windows, and the sealed ones that do not fill a part yet.
    """


def write_dataset(
    public: Public,
    folder: Path,
    *,
    full: bool = False,
    in_place: bool = False,
    progress: Progress = lambda *_: None,
) -> Json:
    """Write the files, and return the manifest. Unless `full`, sealed rows that are there are kept.

    With `in_place` those rows are not copied to a new file, so the folder must not be read meanwhile.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        joined = _join_tables(public, folder, {} if full else _listed_tables(folder), in_place, progress)
    except MismatchError:  # An earlier file is damaged, or has other columns.
        joined = _join_tables(public, folder, {}, in_place, progress)
    tables = {
        name: (joined.get(name) or _write_whole(public, table, folder)) | _about(table)
        for name, table in public.tables.items()
    }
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
    sums = {f"{name}.parquet": table["sha256"] for name, table in tables.items()}
    sums |= {name: file_sha256(folder / name) for name in texts}
    _write_text(folder / CHECKSUMS, "".join(f"{digest}  {name}\n" for name, digest in sorted(sums.items())))
    return manifest


def write_data(
    public: Public,
    folder: Path,
    *,
    full: bool = False,
    in_place: bool = False,
    progress: Progress = lambda *_: None,
) -> None:
    """Write a site's dataset, which has an archive."""
    write_dataset(public, folder, full=full, in_place=in_place, progress=progress)
    write_archive(folder, in_place=in_place)


def write_archive(folder: Path, *, in_place: bool = False) -> None:
    """Put a written dataset's files in one archive beside them, which unpacks to a folder `data`."""
    listed = [line.partition("  ")[2] for line in (folder / CHECKSUMS).read_text().splitlines()]
    # The largest file comes first, so that its sealed rows stay where they were in the earlier archive.
    listed.sort(key=lambda name: -(folder / name).stat().st_size)
    draft = folder / ARCHIVE if in_place else _draft(folder / ARCHIVE)
    # The tables are compressed already. Members carry no date, so that equal datasets give equal archives.
    with overwriting(draft) as file, zipfile.ZipFile(file, "w") as archive:
        for name in (*listed, CHECKSUMS):
            member = zipfile.ZipInfo(f"data/{name}")
            member.file_size, member.external_attr = (folder / name).stat().st_size, 0o644 << 16
            with (folder / name).open("rb") as source, archive.open(member, "w") as target:
                shutil.copyfileobj(source, target, 2**23)
    draft.replace(folder / ARCHIVE)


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
    if (sealed := sum(seal is not None for _, seal in found)) <= MOST_WRITTEN_WHOLE:
        return []
    whole = sealed // WINDOWS_A_PART * WINDOWS_A_PART
    ends = range(WINDOWS_A_PART, whole + 1, WINDOWS_A_PART)
    parts = [_Part(ids[end - WINDOWS_A_PART : end], found[end - 1][1]) for end in ends]
    return [*parts, _Part(ids[whole:], None)]


def _join_tables(
    public: Public, folder: Path, before: Json, in_place: bool, progress: Progress
) -> dict[str, Json]:
    """Write the tables of windows' rows part by part, and return their entries in the manifest."""
    if not (parts := _parts(public)):
        return {}
    tables = [table for table in public.tables.values() if _owner(table)]
    paths, scrap = {table.name: folder / f"{table.name}.parquet" for table in tables}, folder / ".part.draft"
    drafts = paths if in_place else {name: _draft(path) for name, path in paths.items()}
    with ExitStack() as stack:
        stack.callback(scrap.unlink, missing_ok=True)
        files = {name: Joined(stack.enter_context(overwriting(path))) for name, path in drafts.items()}
        # The kept bytes are copied, smallest file first, while the new rows are read.
        tables.sort(key=lambda table: paths[table.name].stat().st_size if paths[table.name].is_file() else 0)
        thread, kept, copies = stack.enter_context(ThreadPoolExecutor(2)), dict.fromkeys(files, 0), {}
        for name in (table.name for table in tables):
            if paths[name].is_file() and (earlier := _sealed_start(before.get(name), parts)):
                kept[name], start, sha256 = earlier
                copies[name] = thread.submit(files[name].resume, paths[name], start, sha256)
        first = min(kept.values())
        done, total, sealed = 0, sum(len(part.windows) for part in parts[first:]), {}
        for number, part in enumerate(parts[first:], first):
            runs = public.connection.execute("SELECT run_id FROM runs WHERE window_id IN ?", [part.windows])
            owners = {"window_id": part.windows, "run_id": [run_id for (run_id,) in runs.fetchall()]}
            for table in (table for table in tables if number >= kept[table.name]):
                _write_rows(public, table, scrap, owners[_owner(table) or ""])
                if table.name in copies:
                    copies.pop(table.name).result()
                if part.seal is None and number:
                    sealed[table.name] = _sealed(parts[-2].seal, files[table.name].so_far)
                files[table.name].add(scrap)
            progress(done := done + len(part.windows), total)
        entries = {
            name: {"rows": file.so_far.rows, "sha256": file.finish(), "sealed": sealed.get(name)}
            for name, file in files.items()
        }
    for name, path in paths.items():
        if public.connection.execute(f"SELECT count(*) FROM {name}").fetchall() == [(entries[name]["rows"],)]:
            drafts[name].replace(path)
        else:  # It has rows that no seal accounts for. It is written whole, so that `verify` can name them.
            del entries[name]
    return entries


def _sealed_start(entry: Any, parts: Sequence[_Part]) -> tuple[int, Start, str] | None:
    """By a table's entry in an earlier manifest: how many of the parts its file has, where, and its hash."""
    try:
        count = [part.seal for part in parts[:-1]].index(entry["sealed"]["digest"]) + 1
        start = Start(*(int(entry["sealed"][field]) for field in Start._fields))
        is_intact = entry["sealed"] == _sealed(parts[count - 1].seal, start)
        return (count, start, entry["sha256"]) if is_intact else None
    except (ValueError, LookupError, TypeError):
        return None


def _sealed(seal: str | None, start: Start) -> Json:
    """How far a table's sealed rows reach. It has a checksum, as a wrong figure would corrupt an update."""
    entry = {"digest": seal, **start._asdict()}
    return entry | {"checksum": hashlib.sha256(json.dumps(entry).encode()).hexdigest()[:16]}


def _write_whole(public: Public, table: PublicTable, folder: Path) -> Json:
    path = folder / f"{table.name}.parquet"
    rows = _write_rows(public, table, _draft(path))
    return {"rows": rows, "sha256": file_sha256(_draft(path).replace(path))}


def _write_rows(public: Public, table: PublicTable, path: Path, owners: Sequence[str] | None = None) -> int:
    """All of a table's rows, or a part: those of the windows or runs in `owners`."""
    where, chosen = one_of(_owner(table) or "", owners)
    # DuckDB marks a column as required where it can tell. Through a list it cannot, so parts get one schema.
    cell = "{}" if owners is None else "[{}][1]"
    cells = (
        cell.format(f'"{one.name}"::{parquet_type(one.sql_type)}') + f' AS "{one.name}"'
        for one in table.columns
    )
    # The writer holds a whole row group in memory, and a row with JSON can be a transcript.
    group = 2048 if any(one.sql_type == "JSON" for one in table.columns) else 122_880
    ((rows,),) = public.connection.execute(
        f"COPY (SELECT {', '.join(cells)} FROM {table.name} WHERE {where} ORDER BY {table.order}) "
        f"TO $path (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {group})",
        chosen | {"path": str(path.absolute())},
    ).fetchall()
    return int(rows)


def _draft(path: Path) -> Path:
    """A file is replaced whole, so a download that is under way keeps the earlier one."""
    return path.with_name(f".{path.name}.draft")


def _write_text(path: Path, text: str) -> None:
    _draft(path).write_text(text, encoding="utf-8")
    _draft(path).replace(path)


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
