"""One turn runner for each kind of harness."""
