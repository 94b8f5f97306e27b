"""Who is it: rankers, the verifier, and the curation of a catalogue of individuals."""
