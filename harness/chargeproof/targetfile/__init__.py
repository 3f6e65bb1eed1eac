"""The target file: its grammar, its presets, and the templates and expressions in it."""
