"""A publisher that honours its quotes and remembers nothing, so a retry posts again."""

from publisher import Publisher, x_client


class Naive(Publisher):
    def publish(self, buyer: str, text: str, token: str, key: str | None) -> str:
        return str(x_client().create_tweet(text=text).data["id"])
