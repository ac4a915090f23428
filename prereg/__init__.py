"""What counts as evidence: outcomes, registrations and verdicts."""
