"""The rules: small pure functions over one plan's story."""
