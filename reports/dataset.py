"""Every public table as Parquet, with a data dictionary and checksums."""

import hashlib
import json
from pathlib import Path

from canonical import Json
from prereg.views import CREATE_VIEWS
from reports.public import Public, PublicColumn, PublicTable
from reports.schema import run_schema

FORMAT, VERSION = "onchain-referee/dataset", 2
MANIFEST, DICTIONARY, CHECKSUMS, RUN_SCHEMA = "dataset.json", "README.md", "SHA256SUMS", "run.schema.json"
VIEWS = "views.sql"

_INTRODUCTION = """\
# An onchain-referee dataset

One Parquet file a table. `referee verify THIS_FOLDER` rebuilds every book and checks the record log;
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


def write_dataset(public: Public, folder: Path) -> Json:
    """Write the files, and return the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {name: _write_table(public, table, folder) for name, table in public.tables.items()}
    manifest = {"format": FORMAT, "version": VERSION, "head": public.head(), "tables": tables}
    texts = {
        MANIFEST: json.dumps(manifest, indent=1),
        RUN_SCHEMA: json.dumps(run_schema(public), indent=1),
        VIEWS: "".join(f"CREATE TEMP VIEW {name} AS FROM '{name}.parquet';\n" for name in tables)
        + CREATE_VIEWS,
        DICTIONARY: "\n".join([_INTRODUCTION, *map(_entry, public.tables.values())]),
    }
    for name, text in texts.items():
        (folder / name).write_text(text + "\n", encoding="utf-8")
    sums = {f"{name}.parquet": table["sha256"] for name, table in tables.items()}
    sums |= {name: file_sha256(folder / name) for name in texts}
    (folder / CHECKSUMS).write_text("".join(f"{digest}  {name}\n" for name, digest in sorted(sums.items())))
    return manifest


def parquet_type(sql_type: str) -> str:
    """Parquet has no integer that holds a uint256."""
    return "VARCHAR" if sql_type == "BIGNUM" else sql_type


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_table(public: Public, table: PublicTable, folder: Path) -> Json:
    path = folder.absolute() / f"{table.name}.parquet"
    cells = ", ".join(f'"{one.name}"::{parquet_type(one.sql_type)} AS "{one.name}"' for one in table.columns)
    ((rows,),) = public.connection.execute(
        f"COPY (SELECT {cells} FROM {table.name} ORDER BY {table.order}) "
        "TO ? (FORMAT parquet, COMPRESSION zstd)",
        [str(path)],
    ).fetchall()
    columns = [
        {"name": one.name, "type": _type(one), "nullable": one.nullable or one.withheld, "doc": one.doc}
        for one in table.columns
    ]
    about = {"doc": table.doc, "key": list(table.key), "columns": columns}
    return {"rows": rows, "sha256": file_sha256(path), **about}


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
