"""The entrants' API: signed HTTP that explains itself, on a listener of its own."""
