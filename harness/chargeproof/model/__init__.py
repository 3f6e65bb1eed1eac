"""The vocabulary and the reference model. Nothing here does I/O."""
