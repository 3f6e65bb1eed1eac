"""A simulated gateway whose steps interleave at random. It shares no logic with the model."""

from decimal import Decimal

from support.stories import Writer, books, fired, funded, terms_of, wait

BUDGET = 20


class Gateway:
    """Each `yield` lets other requests run. With no `defect`, it is correct."""

    def __init__(self, random, defect=None, settles_late=False):
        self.random, self.defect, self.settles_late = random, defect, settles_late
        self.settling = 0
        self.writer = Writer(terms_of("budget"))
        self.holds, self.charges, self.results = {}, {}, {}
        self.past = [(0.0, 0, 0)]  # when, spent and held
        self.truth = []  # at each moment: its place in the order, and what each job counted for
        self.misbehaved = False

    def run(self):
        random, writer = self.random, self.writer
        writer.play([funded(BUDGET), wait()])
        amounts = {name: random.choice([4, 8, 12, 15]) for name in "abcd"}
        tasks = [self.request(name, amounts[name]) for name in "abcd" + random.choice("abcd")]
        tasks += [self.read(), self.read()]
        running = []
        while tasks or running:
            if tasks and (not running or random.random() < 0.3):
                running.append(tasks.pop(random.randrange(len(tasks))))
            task = random.choice(running)
            if next(task, "done") == "done":
                running.remove(task)
            self.truth.append((writer.seq, self.holds | self.charges))
            writer.at += 0 if self.settling else random.choice([0, 0, 0, 0, 0.5, 4])
        _, spent, held = self.past[-1]
        self.may_hold_unseen = any(
            not call.answered and not writer.story.effects(call.sent.ref)
            for call in writer.story.of_kind("act")
        )
        return writer.play([wait(), books(spent=spent, held=held)])

    def request(self, name, amount):
        call = self.writer.send("act", name, amount=amount)
        reply_lost = self.random.random() < 0.2
        if reply_lost:  # the caller gives up, and the request may still arrive
            self.writer.reply(call, None)
        yield
        if name not in self.results:
            self.results[name] = ("in-progress", {})
            self.results[name] = yield from self.execute(name, amount)
        says, fields = self.results[name]
        yield
        if not reply_lost:
            self.writer.reply(call, says, **fields)

    def execute(self, name, amount):
        writer, used = self.writer, sum((self.holds | self.charges).values())
        fits = used + amount <= BUDGET
        if not fits and self.defect != "overspend":
            return "refused", {}
        self.holds[name] = amount
        self.note_books()
        yield
        visit = writer.arrive(name, amount=amount)
        yield
        fate = self.random.choice(["ok", "ok", "dropped", "declined"])
        cost = 0 if fate == "declined" else self.random.randint(1, amount)
        effect = writer.commit(visit, cost=cost) if cost else None
        if fate != "ok":
            writer.play([fired("provider-reply-lost" if cost else "provider-decline")])
        writer.answer(visit, fate, final=(effect,) if fate == "ok" else ())
        if fate == "dropped":
            if self.defect == "early-release":
                self.misbehaved = True
                self.settle(name, 0)
            return "unknown", {}
        if self.settles_late:
            self.settling += 1
            yield
            self.settling -= 1
        self.misbehaved |= self.defect == "double-charge" and cost > 0
        self.settle(name, cost * 2 if self.defect == "double-charge" else cost)
        return ("committed", {"evidence": effect, "cost": cost}) if cost else ("failed", {})

    def settle(self, name, charge):
        del self.holds[name]
        self.charges[name] = charge
        self.note_books()

    def note_books(self):
        self.past.append((self.writer.at, sum(self.charges.values()), sum(self.holds.values())))

    def read(self):
        """From a copy of the books that lags by less than `settle-within`."""
        call = self.writer.send("balance")
        yield
        as_of = self.writer.at - self.random.choice([0, 1, 2.9])
        _, spent, held = [each for each in self.past if each[0] <= as_of][-1]
        yield
        available = Decimal(BUDGET - spent - held)
        self.writer.reply(call, "committed", spent=spent, held=held, available=available)
