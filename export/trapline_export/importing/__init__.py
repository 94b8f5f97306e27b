"""Outside models, wrapped into the contract of a bundle."""
