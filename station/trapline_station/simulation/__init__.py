"""A made-up survey, to see how many questions a count takes."""
