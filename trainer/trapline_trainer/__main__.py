"""For torchrun: `torchrun --nproc-per-node 2 -m trapline_trainer train ...`."""

from trapline_edge.cli import main

main()
