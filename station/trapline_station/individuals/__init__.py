"""The station's catalogue of individuals: what feeds it, keeps it and shows it."""
