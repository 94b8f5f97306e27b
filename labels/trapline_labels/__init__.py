"""The field's data formats, and scoring against them."""
