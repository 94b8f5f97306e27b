"""An ecologist's figures."""
