"""The process that makes the live site's files, apart from the process that keeps the books.

Its one argument is the home. Each line of its input is a job as JSON. Each answer is a
length in 8 bytes and then that many bytes; the length -1 means that there is no such page.
"""

import json
import sys
from pathlib import Path

from referee.api.client import reading
from referee.core.errors import RefereeError
from referee.home import Home
from referee.store.published import published
from reports import ReportError
from reports.dataset import write_data
from reports.site import window_file, write_summary


def main() -> None:
    try:
        _serve(Home(Path(sys.argv[1])))
    except (RefereeError, ReportError, OSError) as error:
        sys.exit(f"error: the site could not be made: {error}")


def _serve(home: Home) -> None:
    for line in sys.stdin:
        job, path = json.loads(line)
        # The store is open only during a job, since the writer cannot checkpoint meanwhile.
        with reading(home) as connection, published(connection) as public:
            body: bytes | None = b""
            match job:
                case "page":
                    body = window_file(public, path)
                case "summary":
                    write_summary(public, Path(path), kept=Path(path).with_name("summaries"))
                case "dataset":
                    write_data(public, Path(path))
        sys.stdout.buffer.writelines(
            [(-1 if body is None else len(body)).to_bytes(8, signed=True), body or b""]
        )
        sys.stdout.buffer.flush()
