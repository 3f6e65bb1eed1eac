"""An act that is an inbound webhook is signed, unless the plan is to spoil its signature."""

from witness.test_adyen import KEY, is_genuine

ITEM = "/json/notificationItems/0/NotificationRequestItem"


def test_a_signature_in_the_body_is_left_to_an_invalid_request_that_names_it(bench, shop):
    item = {"pspReference": "{key}", "merchantReference": "{ref}", "merchantAccountCode": "Shop"}
    item |= {"eventCode": "AUTHORISATION", "success": "true", "additionalData": {}}
    item["amount"] = {"value": "{amount}", "currency": "USD"}
    bench.act["json"]["notificationItems"] = [{"NotificationRequestItem": item}]
    bench.act["sign"] = {"scheme": "adyen", "secret": KEY}
    bench.act["invalid"] = {
        "forged": {"set": {f"{ITEM}/additionalData/hmacSignature": "AAAA"}},
        "unsigned": {"set": {f"{ITEM}/additionalData": {}}},
    }

    def verifying(request):
        [each] = request.json["notificationItems"]
        return shop.charge(request) if is_genuine(each["NotificationRequestItem"]) else (401, {})

    shop.routes["POST /charges"] = verifying
    ran = bench.replay({"invalid": "forged"}, {"invalid": "unsigned"}, {})
    ran.assert_passed()
    assert ran.statuses["invalid-accepted"] == "passed"

    bench.act["sign"]["secret"] = "not hexadecimal"
    ran = bench.replay()
    assert ran.status == 2 and "must be hexadecimal" in ran.output
