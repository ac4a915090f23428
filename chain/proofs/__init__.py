"""Runs the referee's simulations with no node, on state that Merkle proofs tie to a block's hash."""
