"""Finding an invented reply that the target takes for a success, and cutting it down."""

import asyncio
import re
from typing import Final

from .invented import FORMS, SUCCESS_WORDS
from .lab import FIRST_PATIENCE, Lab
from .shapes import Shape
from .trial import Script, Trial

# A target that has not taken the likeliest word by now may be waiting for another.
LIKELIEST_SECONDS: Final = 2.0
STAGGER_SECONDS: Final = 0.05


async def find_success(lab: Lab, shape: Shape, first: Trial) -> Trial:
    """A trial that succeeded, or else the one that came nearest."""
    await lab.follow(first, LIKELIEST_SECONDS)
    if first.succeeded or lab.standin.mock or all(call.provider for call in first.calls):
        return await lab.follow(first, FIRST_PATIENCE)
    is_content = len(first.writes) == len(first.steps) and not first.lookups
    if first.standing == "accepted" and not lab.poll(first) and is_content:
        return first  # nothing would show that another word does better
    scripts = [Script(status=status) for status in (201, 202)]
    words = () if lab.standin.invented.samples and not first.lookups else SUCCESS_WORDS[1:]
    scripts += [Script(success=word) for word in words]
    scripts += [Script(success=word, status=201) for word in words[:5]]
    if len(first.calls) > 1:
        scripts += [Script(form=form) for form in range(1, FORMS)]
    trials, following = [first], [asyncio.create_task(lab.follow(first, FIRST_PATIENCE))]

    def best() -> Trial | None:
        return next((each for each in trials if each.succeeded), None)

    try:
        for script in scripts:
            if not await lab.until(best, STAGGER_SECONDS):
                trials.append(trial := await lab.begin(shape, script))
                following.append(asyncio.create_task(lab.follow(trial, FIRST_PATIENCE)))
        await lab.until(lambda: best() or all(each.done() for each in following), FIRST_PATIENCE)
    finally:
        for each in following:
            each.cancel()
        await asyncio.gather(*following, return_exceptions=True)
    if found := best():
        invented = lab.standin.invented
        invented.word, invented.form = found.script.success or invented.word, found.script.form
        invented.status = found.script.status or invented.status
    for trial in trials:
        trial.script = Script()  # or the target may go on asking after them for ever
    return found or first


async def narrow(lab: Lab, shape: Shape, broad: Trial) -> None:
    """Keep the entries whose ids turned up again, and any other that success depends on."""
    invented = lab.standin.invented
    made = [c.reply.body for c in broad.calls if c.reply and not c.provider and c.id]
    if lab.standin.mock or invented.samples or not made:
        return
    later = " ".join(
        [f"{reply.text} {reply.header}" for reply in (*broad.replies, *broad.polls)]
        + [f"{call.request.url} {call.request.text}" for call in broad.calls]
    )
    offered = list(dict.fromkeys(name for body in made for name in body))
    read = {
        name
        for name in offered
        if any(re.search(rf"(?<![A-Za-z_]){re.escape(name)}_{each}", later) for each in broad.ids)
    }

    async def works(names: list[str]) -> bool:
        invented.kept = frozenset({*read, *names})
        trial = await lab.follow(await lab.begin(shape), seconds)
        trial.is_over = True
        return bool(trial.writes) and trial.standing == broad.standing

    seconds = lab.patience + 2 * (broad.active - broad.began)
    if await works([]):
        return
    while len(offered) > 1:
        halves = offered[: len(offered) // 2], offered[len(offered) // 2 :]
        if await works(halves[0]):
            offered = halves[0]
        elif await works(halves[1]):
            offered = halves[1]
        else:
            break
    invented.kept = frozenset({*read, *offered})
