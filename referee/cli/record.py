"""`export`, `dataset` and `report`: the public record, written out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from referee.api.client import open_tables
from referee.cli.console import FullOption, HomeOption, JsonOption, answer, counting
from referee.core.errors import InputError, RefereeError
from referee.store.ids import find_run

if TYPE_CHECKING:
    from reports import Public

app = typer.Typer()

EXPORTS = 100
"""A static site holds the exports of the newest runs alone: an export can be a megabyte."""

DatasetOption = Annotated[
    Path | None, typer.Option("--dataset", metavar="DIR", help="Read this dataset instead of the home.")
]


@app.command()
def export(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write a .json file, or a folder of JSON and CSV.")
    ] = None,
    csv: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Print one table as CSV: run, fills, marks, ...")
    ] = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of an export.")] = False,
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print all of one run as JSON. While its window is open, only its marks' values."""
    from reports import export_files, run_export, run_schema
    from reports.export import DOCUMENT, export_csv, export_json

    if (run is None) != schema:
        raise InputError("give a run's id, or `--schema` alone")
    if (csv and (as_json or out)) or (schema and (csv or out)):
        raise InputError("`--csv` and `--schema` print one thing; use each without the other options")
    with _open(home, source) as public:
        run = None if run is None else find_run(public.connection, run)
        document = run_schema(public) if run is None else run_export(public, run, to_write=True)
        if csv:
            print(export_csv(public, document, csv), end="", flush=True)
            return
        if out is None:
            print(export_json(document, indent=2), flush=True)
            return
        files = export_files(public, document)
    if out.suffix.lower() == ".json":
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(files[DOCUMENT], encoding="utf-8")
    else:
        _claim(out, DOCUMENT)
        for name, text in files.items():
            (out / name).write_text(text, encoding="utf-8")
    answer({"run": run, "path": str(out.absolute())}, as_json, f"Wrote run {run} to {out}.")


@app.command()
def dataset(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
    full: FullOption = False,
) -> None:
    """Write every public table as Parquet, with a data dictionary and checksums."""
    from reports.dataset import ARCHIVE, MANIFEST, write_archive, write_dataset

    with _open(home, None) as public:
        _claim(out, MANIFEST)
        manifest = write_dataset(public, out, full=full, progress=counting("Wrote"))
    if (out / ARCHIVE).exists():  # The folder is a site's.
        write_archive(out)
    rows = {name: table["rows"] for name, table in manifest["tables"].items()}
    head = manifest["head"] and manifest["head"]["digest"]
    words = f"Wrote {rows['windows']:,} windows and {rows['runs']:,} runs to {out}."
    answer(
        {"path": str(out.absolute()), "head": head, "rows": rows},
        as_json,
        f"{words} The record log's head is {head}." if head else words,
    )


@app.command()
def report(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    exports: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many of the newest runs get a JSON download.")
    ] = EXPORTS,
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    full: FullOption = False,
) -> None:
    """Build the site as static files, with the dataset inside it."""
    built = write_site(home, out, source, exports, full=full)
    answer(built, as_json, f"Wrote {built['files']:,} files. Open {Path(built['page']).as_uri()}")


def write_site(
    home: Path | None, out: Path, source: Path | None = None, exports: int = EXPORTS, *, full: bool = False
) -> dict[str, Any]:
    from reports.site import INDEX, update_site

    with _open(home, source) as public:
        _claim(out, "runs.js")
        # A dataset may be a stranger's, so nothing that came with it or before it is taken on trust.
        full |= source is not None
        site, files = update_site(public, out, exports=exports, full=full, progress=counting("Wrote"))
    return {
        "page": str(out.absolute() / INDEX),
        "files": files,
        "runs": sum(entry.runs for own in site.entries.values() for entry in own),
        "boards": [f"boards/{board['id']}.json" for board in site.boards],
        "head": site.head and site.head["digest"],
    }


@contextmanager
def _open(home: Path | None, folder: Path | None) -> Iterator["Public"]:
    """The public rows of the dataset in `folder`, or else of the home."""
    import duckdb

    from referee.store.damage import is_damage
    from reports import ReportError, publish

    with open_tables(home, folder) as connection:
        try:
            with publish(connection) as public:
                yield public
        except ReportError as error:
            raise InputError(str(error)) from None
        except duckdb.IOException as error:
            if is_damage(error):
                raise
            raise RefereeError(str(error)) from None


def _claim(folder: Path, marker: str) -> None:
    """Make the folder. One that holds files is written into only if it is an earlier output of this kind."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; `--out` takes a folder")
    if any(folder.glob("[!.]*")) and not (folder / marker).exists():
        raise InputError(f"{folder}: holds other files; give `--out` a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / marker).touch()  # So that an interrupted write can be repeated.
