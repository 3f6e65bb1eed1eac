"""The `x402` preset's `rewrite` command: it pays a resource's terms, with a signature of no key."""

import json
import sys
from base64 import b64decode, b64encode
from typing import Any, Final

PAYER: Final = "0x" + "11" * 20
SIGNATURE: Final = "0x" + "22" * 64 + "1b"
NEVER: Final = str(2**32 - 1)


def payment(terms: dict[str, Any], nonce: str) -> dict[str, Any]:
    offers = (each for each in terms["accepts"] if each["scheme"] == "exact")
    offer = next((each for each in offers if each["network"].startswith("eip155:")), None)
    if offer is None:
        sys.exit("The resource takes no payment by the scheme `exact` on an EVM network.")
    authorization = {
        "from": PAYER,
        "to": offer["payTo"],
        "value": offer["amount"],
        "validAfter": "0",
        "validBefore": NEVER,
        "nonce": nonce,
    }
    return {
        "x402Version": 2,
        "accepted": offer,
        "payload": {"signature": SIGNATURE, "authorization": authorization},
        **{name: terms[name] for name in ("resource", "extensions") if terms.get(name)},
    }


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        headers = request["headers"]
        try:
            terms = json.loads(b64decode(headers.pop("X-Payer-Terms")))
            paid = payment(terms, headers.pop("X-Payer-Nonce"))
        except (ValueError, KeyError, TypeError):
            sys.exit("The resource's PAYMENT-REQUIRED header holds no terms of x402, version 2.")
        headers["PAYMENT-SIGNATURE"] = b64encode(json.dumps(paid).encode()).decode()
        print(json.dumps(request), flush=True)


if __name__ == "__main__":
    main()
