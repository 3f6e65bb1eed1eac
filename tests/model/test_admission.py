from decimal import Decimal
from itertools import combinations, permutations

from hypothesis import given
from hypothesis import strategies as st

from chargeproof.model import admission
from chargeproof.model.admission import Move, explains_refusal
from support.seeded import seeded

APPROVAL = Move("approve", "", Decimal(20), 0, 1)


def room_in_every_order(moves, start, end):
    """What is free at the refusal, for each legal order of the moves that came before it."""
    refusal = Move("approve", "refusal", Decimal(0), start, end)
    for size in range(len(moves) + 1):
        for order in permutations(moves, size):
            owed = [move for move in moves if move not in order and not move.optional]
            pairs = [*combinations((*order, refusal), 2)]
            pairs += [(earlier, move) for earlier in (*order, refusal) for move in owed]
            if all(first.start < second.end for first, second in pairs):
                yield from replayed(order)


def replayed(order):
    approved, counted = 0, {}
    for move in order:
        if move.kind == "approve":
            approved = max(approved, move.amount)
        elif move.kind == "settle" and move.job not in counted:
            return
        else:
            counted[move.job] = move.amount
            if sum(counted.values()) > approved:
                return
    yield approved - sum(counted.values())


@seeded(100)
@given(st.randoms(use_true_random=True))
def test_the_search_agrees_with_trying_every_order(random):
    times = random.sample(range(2, 40), 12)
    steps = [("approve", "", 30), ("reserve", "a", 12), ("settle", "a", 5)]
    steps += [("reserve", "b", random.choice([8, 12, 15])), ("settle", "b", 2)]
    moves = [APPROVAL] + [
        Move(kind, job, Decimal(amount), *sorted((times.pop(), times.pop())), random.random() < 0.4)
        for kind, job, amount in random.sample(steps, 4)
    ]
    start, end = sorted(times[:2])
    least = min(room_in_every_order(moves, start, end), default=None)
    if least is not None:
        assert not explains_refusal(moves, least, start, end)
    assert explains_refusal(moves, (least or 0) + Decimal("0.01"), start, end)


def lost_requests(count, hold):
    return [Move("reserve", str(job), Decimal(hold), 2, 99, optional=True) for job in range(count)]


def test_two_lost_requests_that_cannot_both_fit_count_once():
    moves = [APPROVAL, *lost_requests(2, 12)]
    assert not explains_refusal(moves, Decimal(8), 5, 6)
    assert explains_refusal(moves, Decimal(9), 5, 6)


def test_a_search_that_is_cut_off_accuses_nobody(monkeypatch):
    moves = [APPROVAL, *lost_requests(4, 1)]
    assert not explains_refusal(moves, Decimal(8), 5, 6)
    monkeypatch.setattr(admission, "SEARCH_LIMIT", 10)
    assert explains_refusal(moves, Decimal(8), 5, 6)


def test_a_refusal_may_come_before_a_move_that_ends_just_as_it_starts():
    assert explains_refusal([APPROVAL], Decimal(8), APPROVAL.end, 9)
    assert not explains_refusal([APPROVAL], Decimal(8), APPROVAL.end + 1, 9)
