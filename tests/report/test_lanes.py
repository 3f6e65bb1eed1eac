from decimal import Decimal

from chargeproof.history.events import Began, Funded, Reading, Replied, Sent
from chargeproof.history.story import Story
from chargeproof.model.plan import Plan, Step
from chargeproof.model.terms import Terms
from chargeproof.report.lanes import MAX_STEPS, lanes


def story_of(*events):
    events = [Began(spec=Plan(steps=(Step(),)), purpose="sweep"), *events]
    for seq, event in enumerate(events, 1):
        event.seq = seq
    return Story(Terms(contract="budget"), events)


def test_overspent_books_are_drawn_within_the_bar_and_keep_their_figures():
    books = Reading(spent=Decimal(10), held=Decimal(30), available=Decimal(-20))
    story = story_of(
        Funded(account="A", amount=Decimal(20)),
        Sent(call=1, kind="balance"),
        Replied(call=1, status=200, reading=books),
    )
    drawn = [
        [(share.name, share.shown, share.start, share.width) for share in step.books]
        for step in lanes(story, 4).steps
    ]
    assert drawn == [
        [("available", "2000", 0, 50)],
        [("spent", "1000", 0, 25), ("held", "3000", 25, 75), ("available", "-2000", 100, 0)],
    ]


def test_a_long_timeline_keeps_the_steps_that_lead_to_the_offence():
    story = story_of(*(Sent(call=n, ref=str(n)) for n in range(1, 201)))
    drawn = lanes(story, story.events[-1].seq)
    assert (len(drawn.steps), drawn.skipped) == (MAX_STEPS, 200 - MAX_STEPS)
    assert drawn.steps[-1].row.offending
