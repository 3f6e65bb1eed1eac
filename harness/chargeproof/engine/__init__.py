"""The course of a run: the opening check, the search, the inquiry into breaches, the report."""
