"""Trials: short, deterministic scenarios on a private sandbox. `reports.trials.grading` scores them."""

from referee.trials.scenario import DEFAULT_TRIAL_SEASON, VARIANTS, Scenario, load_scenario, shipped_scenarios

__all__ = ["DEFAULT_TRIAL_SEASON", "VARIANTS", "Scenario", "load_scenario", "shipped_scenarios"]
