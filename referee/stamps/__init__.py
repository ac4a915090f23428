"""Timestamps by RFC 3161: what is stamped, how a stamp is checked, and the task that asks for them."""

URL_VARIABLE, ROOT_VARIABLE = "REFEREE_TSA_URL", "REFEREE_TSA_ROOT"
