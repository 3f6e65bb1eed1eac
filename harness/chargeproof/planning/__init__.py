"""Where plans come from: the sweep, written scenarios, exploration, and shrinking."""
