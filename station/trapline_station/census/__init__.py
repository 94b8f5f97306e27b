"""From sightings of known individuals to how many animals there are."""
