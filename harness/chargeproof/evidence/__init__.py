"""Evidence bundles: sealing a run's folder, and verifying, comparing and merging such folders."""
