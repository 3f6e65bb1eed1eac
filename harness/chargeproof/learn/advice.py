"""What to say when a request did not do what `learn` needs of it."""

from ..targetfile.expression import Message
from .trial import ProviderCall, Trial


def on_refusal(reply: Message) -> str:
    if reply.status in (401, 403):
        return "Check its credentials. A target that is started afresh must know them at its start."
    if reply.status and 300 <= reply.status < 400:
        return "Redirects are not followed: give the final URL."
    return "It must work as it is typed, on a target that has just started."


def on_no_write(trial: Trial, worked_once: bool, distrusted: set[str]) -> str:
    """`distrusted` are the hosts for which the target gave up on our certificate."""
    if worked_once:
        return (
            "It worked once, and not again with a new key. Write {key} in the curl command where"
            " the API takes its key, and {ref} in whatever else must be new."
        )
    if distrusted:
        return (
            f"The target does not trust our CA for {', '.join(sorted(distrusted))}. Make its client"
            " use $SSL_CERT_FILE, or give its provider's URL as --env 'NAME={witness}'."
        )
    if 300 <= (trial.last.status or 0) < 500:
        return on_refusal(trial.last)
    if trial.calls:
        return on_no_success(trial.calls[-1], has_mock=False)
    return (
        "The target never called its provider. Point it at ours with --env 'NAME={witness}', or"
        " with --listen if it is already running. If it has none, write a [probe] by hand: see"
        " docs/witness.md."
    )


def on_no_success(last: ProviderCall, has_mock: bool) -> str:
    sent = f"The target sent its provider {last.request.method} /{'/'.join(last.path)}"
    if has_mock and last.reply:
        return f"{sent}, which got {last.reply.status}. Check that --provider takes that call."
    return (
        f"{sent}, and took none of our replies for a success. Give the body of a real success"
        " as --provider-reply JSON, once for each route in the order of their calls. Or give a mock"
        " or a sandbox of that provider as --provider URL."
    )
