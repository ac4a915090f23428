"""Recordings: periods of a real market, taken from its logs, which the sandbox acts out."""

from chain.recording.file import is_recording, read_header, read_recording, write_recording
from chain.recording.model import Recording, RecordingError

__all__ = ["Recording", "RecordingError", "is_recording", "read_header", "read_recording", "write_recording"]
