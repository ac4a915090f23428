"""Released modules and names that have been renamed. `aliases` describes the notation."""

RENAMED = """
facts > trials.facts Trial=TrialFacts Fill=FillFacts Order=OrderFacts Call=CallFacts Turn=TurnFacts
facts Facts=RunFacts TOO_LATE=prereg.causes:CLOSED_IN_FORMAT_1
grading > trials.grading Judged=VerifierResult
public Column=PublicColumn Table=PublicTable
trial_board > trials.board
trial_words > trials.text
verifiers > trials.verifiers Tokens=TokenList
"""
