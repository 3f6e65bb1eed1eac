"""The runner: it carries plans out against a live target, and records what happens."""
