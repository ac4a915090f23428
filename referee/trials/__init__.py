"""Trials: short, deterministic scenarios on a private sandbox. `reports.grading` scores them."""

from referee.trials.scenario import DEFAULT_SEASON, VARIANTS, Scenario, load_scenario, shipped_scenarios

__all__ = ["DEFAULT_SEASON", "VARIANTS", "Scenario", "load_scenario", "shipped_scenarios"]
