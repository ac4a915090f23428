"""Acts out a recording on the sandbox."""
