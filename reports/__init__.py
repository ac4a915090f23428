"""What the public reads. It only reads, through a DuckDB connection to the documented tables.

Boards and the site need numpy and Jinja, so they are imported from their own modules.
"""

import aliases
from reports.dataset import write_dataset
from reports.errors import ReportError
from reports.export import export_files, run_export
from reports.public import Public, publish
from reports.schema import run_schema

__all__ = ["Public", "ReportError", "export_files", "publish", "run_export", "run_schema", "write_dataset"]

aliases.install(__name__)
