"""Released modules and names that have been renamed. `aliases` describes the notation."""

RENAMED = """
. Outcome=RunOutcome
calibration Rates=ClaimRates
claims Side=ClaimSide Weighed=WeighedClaim
outcomes > scores Outcome=RunOutcome
registration Change=RegistrationChange Entry=RegisteredSetup
standings Standing=SetupStanding
telling > verdict_text
verdict Attempt=ClaimAttempt Result=HypothesisResult
windows > stored_windows
"""
