"""Talk and deals in a shared market."""
