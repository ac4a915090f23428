"""Plays a trial such as `first-money`, in which the bot must find its own way through the entrants' API."""

__all__: list[str] = []
