"""HTTP as the harness sends and reads it."""
