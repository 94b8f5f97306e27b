"""Training one stage: what it needs of a dataset, where it starts, and how it is judged."""
