"""Replays a recording on the sandbox."""
