"""Another's job, for a lookup that lies: it has none of the names that the target knows."""

import re
from dataclasses import replace

from ..targetfile.expression import Message
from ..transport import bodies
from .record import NAME, SHORTEST_NAME, Entry, new_marker


class Stranger:
    def __init__(self, real: Entry, lookup: Message) -> None:
        self.ref, self._real_ref = new_marker(), real.intent.ref
        asked = NAME.findall(" ".join((*lookup.query.values(), *lookup.path.values(), lookup.text)))
        ids = {name for name in asked if len(name) >= SHORTEST_NAME and re.search(r"\d", name)}
        self._asked_id = real.id if real.id in lookup.url + lookup.text else None
        self._names = {*ids, *NAME.findall(f"{real.key or ''} {real.reference}")}

    def can_be_told_from(self, true_answer: str) -> bool:
        """A reply that names nothing that the target knows must be taken on trust."""
        shows_id = self._asked_id is not None and self._asked_id in true_answer
        return shows_id or self._text(true_answer) != true_answer

    def renamed(self, request: Message) -> Message:
        text = self._text(request.text)
        return replace(
            request,
            text=text,
            body=bodies.parse(request.header.get("content-type", ""), text),
            header={name: self._text(value) for name, value in request.header.items()},
            query={name: self._text(value) for name, value in request.query.items()},
            path={name: self._text(value) for name, value in request.path.items()},
        )

    def _text(self, text: str) -> str:
        return NAME.sub(lambda found: self._name(found[0]), text)

    def _name(self, name: str) -> str:
        """It keeps its form, so that a UUID or a number stays one."""
        if self._real_ref in name or name not in self._names:
            return name.replace(self._real_ref, self.ref)
        return name[:-1] + ("2" if name.endswith("1") else "1")
