"""Runs the referee's simulations with no node, on state that Merkle proofs tie to a block's hash."""

import importlib
import sys

# Importing py-evm raises the recursion limit so far that a stranger's deeply nested JSON would overflow the
# interpreter's stack. At the usual limit, calls that nest over a hundred deep get no proof.
_limit = sys.getrecursionlimit()
importlib.import_module("eth.vm.forks.prague")
sys.setrecursionlimit(_limit)
