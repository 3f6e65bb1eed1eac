"""A quote is free, and a token makes one post, inline or as a job."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit
from uuid import uuid4

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from .provider import DECLINED, HEALTHY, PREVIEW, RECEIPT, Fault, Json
from .rig import TIMEOUT, Machine, Reply, faults, pick, recent, until

JOB_SECONDS = 2


@dataclass
class Post:
    text: str = field(default_factory=lambda: uuid4().hex)
    key: str = field(default_factory=lambda: uuid4().hex)
    buyer: str = "one"
    token: str = ""
    seen: Json = field(default_factory=dict)  # shared by its retries


def output(reply: Reply) -> Json:
    """A publisher may answer with the output alone."""
    return dict(reply.body.get("output", reply.body))


class Prepay(Machine):
    @initialize(fault=faults())
    def begin(self, fault: Fault) -> None:
        self.posts: list[Post] = []
        self.buy(fault)

    @rule(fault=faults())
    def buy(self, fault: Fault) -> None:
        self.posts.append(post := self.quote(Post()))
        status = self.send(post, fault).status
        assert fault != HEALTHY or status == 200 or status >= 500, "a paid action was refused"
        if fault == DECLINED and "job" in post.seen:
            assert self.poll(post, JOB_SECONDS) == "failed", "a declined job did not fail"

    @rule(back=recent, fresh=st.sampled_from([None, "key", "token"]), fault=faults())
    def retry(self, back: int, fresh: str | None, fault: Fault) -> None:
        post = pick(self.posts, back)
        if fresh:
            post = replace(post, key=uuid4().hex) if fresh == "key" else self.quote(post)
        posted, reply = self.provider.made(post.text), self.send(post, fault)
        if posted and fault == HEALTHY and not fresh and reply.status != 409:
            assert reply.status == 200 or reply.late, "a post that could be looked up was lost"

    @rule()
    def double_click(self) -> None:
        self.posts.append(post := self.quote(Post()))
        for reply in self.rig.race(self.act, post, post, post):
            self.judge(post, reply)

    @rule(back=recent)
    def change_the_text(self, back: int) -> None:
        changed = replace(pick(self.posts, back), text="another")
        assert self.act(changed).status != 200, "other text was answered as a success"

    @rule(back=recent)
    def another_buyer(self, back: int) -> None:
        post, buyer = pick(self.posts, back), uuid4().hex
        assert self.act(replace(post, buyer=buyer)).status != 200, "another buyer's token worked"
        if "job" in post.seen:
            leaked = output(self.invoke(buyer, job_id=post.seen["job"]))
            assert leaked.get("status") == "expired", "another buyer's job leaked"
        own = self.quote(Post(key=post.key, buyer=buyer))
        assert not 400 <= self.send(own, HEALTHY).status < 500, "keys are shared"

    @invariant()
    def one_post_each(self) -> None:
        assert all(len(self.provider.made(each.text)) <= 1 for each in self.posts), "posted twice"

    def quote(self, post: Post) -> Post:
        reply = self.invoke(post.buyer, text=post.text, dry_run=True)
        assert output(reply).get("billingPreview") == PREVIEW, "not the plan's price"
        assert not reply.body.get("amount_minor"), "a quote cost money"
        assert post.token or not self.provider.made(post.text), "a quote posted"
        return replace(post, token=output(reply)["draftToken"])

    def send(self, post: Post, fault: Fault) -> Reply:
        with self.rig.under(fault):
            self.judge(post, reply := self.act(post))
            if output(reply).get("job_id"):
                self.poll(post, JOB_SECONDS if fault == DECLINED else TIMEOUT)
        return reply

    def judge(self, post: Post, reply: Reply) -> None:
        if reply.status != 200 or reply.body.get("success") is False:
            return
        assert reply.body.get("receipt_summary", RECEIPT) == RECEIPT, "not the quote's receipt"
        if (result := output(reply)).get("accepted"):
            assert result.get("job_id") and result.get("status") == "queued", "half an acceptance"
            assert post.seen.setdefault("job", result["job_id"]) == result["job_id"], "a new job"
        else:
            self.delivered(post, result)

    def delivered(self, post: Post, result: Json) -> None:
        made = [each.id for each in self.provider.made(post.text)]
        assert result.get("provider_post_id") in made, "a success that the provider never gave"

    def poll(self, post: Post, seconds: float) -> str | None:
        reply = until(
            lambda: self.invoke(post.buyer, job_id=post.seen["job"]),
            lambda reply: output(reply).get("status") != "running",
            seconds,
        )
        assert not reply.body.get("amount_minor"), "a poll cost money"
        result = output(reply)
        assert result.get("status") != "failed" or not self.provider.made(post.text), "it posted"
        if result.get("status") == "succeeded":
            self.delivered(post, result)
            link = urlsplit(result["artifacts"][0]["external_url"])
            got = [self.rig.get(f"{link.path}?{link.query}{end}", {}).status for end in ("", "0")]
            assert got == [200, 403] or 0 in got, "a link is broken, or not signed"
        return result.get("status")

    def act(self, post: Post) -> Reply:
        keys = {"commit_token": post.token, "idempotency_key": post.key}
        return self.invoke(post.buyer, text=post.text, dry_run=False, **keys)

    def invoke(self, buyer: str, **body: object) -> Reply:
        headers = {"X-Siglume-Auth": "publisher-secret", "X-Siglume-Platform-User-Id": buyer}
        return self.rig.post("/invoke", headers, body)
