"""`python -m trapline_edge`, which is how a fleet's launcher starts a release."""

from trapline_edge.cli import main

main()
