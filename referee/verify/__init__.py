"""Checks a home, a dataset or a run's export without trusting whoever made it."""

from referee.verify.audit import Audit, Failure
from referee.verify.sources import verify

__all__ = ["Audit", "Failure", "verify"]
