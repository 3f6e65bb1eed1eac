"""The witness: it plays the provider, keeps its own record, and fires the provider's faults."""
