"""Exploration uses the time in which the sweep only waits."""


def test_plans_are_explored_while_the_timeout_is_measured(bench, shop):
    bench.target["provider-timeout"], shop.timeout = "6s", 6
    bench.write()
    options = "--phases", "explore", "--plans", "5", "--faults", "provider-late,reply-lost"
    ran = bench.reporting("run", *options, "--seed", "1", "--max-time", "5.5")
    assert "explore" in {event["purpose"] for event in ran.events("began")}
    assert "--max-time ran out" in ran.reasons  # the timeout was still owed
