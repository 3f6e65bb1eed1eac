"""The suite that a team would write by hand: state machines, httpx, Toxiproxy, 200 ms timeouts."""
