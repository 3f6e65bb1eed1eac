"""Reports: what a history comes to, in each format that people and tools read."""
