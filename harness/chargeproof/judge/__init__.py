"""The judge: a pure function of a history and its contract."""
