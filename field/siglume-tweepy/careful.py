"""A publisher that posts at most once for each token and key, and looks a doubtful post up."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
import tweepy
from publisher import NotDelivered, Publisher, x_client

# `sent` is set before the provider is called, and cleared only by a definite no.
SCHEMA = """
pragma journal_mode = wal;
create table if not exists intents (id integer primary key, text, sent, post_id unique);
create index if not exists by_text on intents (text);
create table if not exists names (buyer, name, intent, primary key (buyer, name));
"""
# The last four are what tweepy and this file raise on a 200 of the wrong shape.
FAILURES = (tweepy.TweepyException, OSError, ValueError, AttributeError, KeyError, TypeError)


class Careful(Publisher):
    def __init__(self) -> None:
        path = Path(os.environ["STATE_DIR"], "careful.db")
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript(SCHEMA)
        self._lock = threading.Lock()

    def publish(self, buyer: str, text: str, token: str, key: str | None) -> str:
        names = [f"token {token}", *([f"key {key}"] if key else [])]
        with self._transaction() as db:
            intent = _intent_named(db, buyer, names, text)
            query = "select sent, post_id from intents where id = ?"
            sent, post_id = db.execute(query, [intent]).fetchone()
            db.execute("update intents set sent = 1 where id = ?", [intent])
        if not sent:
            post_id = self._send(intent, text)
        # Finding nothing proves nothing, since the provider may yet commit. Never send again.
        if post_id := post_id or self._look_up(intent, text):
            return post_id
        raise NotDelivered("outcome_unknown")

    def _send(self, intent: int, text: str) -> str | None:
        try:
            post_id = str(int(x_client().create_tweet(text=text).data["id"]))
        except FAILURES as error:
            if not _proves_no_post(error):
                return None
            with self._transaction() as db:
                db.execute("update intents set sent = 0 where id = ? and post_id is null", [intent])
            raise NotDelivered("not_posted") from None
        with self._transaction() as db:
            db.execute("update intents set post_id = ? where id = ?", [post_id, intent])
        return post_id

    def _look_up(self, intent: int, text: str) -> str | None:
        phrase = text.replace('"', " ")
        try:
            posts = x_client().search_recent_tweets(f'"{phrase}" from:witness').data or []
            found = {str(post.id) for post in posts if post.text == text}
        except FAILURES:
            found = set()
        with self._transaction() as db:
            query = "select id, post_id from intents where text = ? and sent"
            alike = dict(db.execute(query, [text]))
            open_intents = [other for other, post_id in alike.items() if post_id is None]
            unclaimed = found - set(alike.values())
            # A post shows only its text, so it is ours only if no other intent could own it.
            if open_intents == [intent] and len(unclaimed) == 1:
                update = "update or ignore intents set post_id = ? where id = ?"
                db.execute(update, [*unclaimed, intent])
            return db.execute("select post_id from intents where id = ?", [intent]).fetchone()[0]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            self._db.execute("begin immediate")
            yield self._db


def _intent_named(db: sqlite3.Connection, buyer: str, names: list[str], text: str) -> int:
    """The same token or the same key is the same intent, and from now on both name it."""
    query = "select id, text from names join intents on intent = id where buyer = ? and name = ?"
    known = dict(row for name in names for row in db.execute(query, [buyer, name]))
    if len(known) > 1:
        raise NotDelivered("token_and_key_disagree")
    if known and text not in known.values():
        raise NotDelivered("changed_content")
    insert = "insert into intents (text, sent) values (?, 0)"
    intent = next(iter(known)) if known else db.execute(insert, [text]).lastrowid
    db.executemany(
        "insert or ignore into names values (?, ?, ?)", [(buyer, name, intent) for name in names]
    )
    return intent


def _proves_no_post(error: Exception) -> bool:
    if isinstance(error, tweepy.HTTPException):
        return 400 <= error.response.status_code < 500
    return isinstance(error, requests.ConnectTimeout)
