"""One record for each primitive, and a plain function that applies it."""
