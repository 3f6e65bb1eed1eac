"""Hypothesis settings that give the same examples every time, on a machine of any speed."""

from hypothesis import HealthCheck, Phase, settings


def seeded(examples, **more):
    return settings(
        max_examples=examples,
        derandomize=True,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **more,
    )
