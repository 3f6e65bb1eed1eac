"""Speed, measured beside what a team would use instead."""
