import pytest

from chargeproof.model.plan import Patch
from chargeproof.targetfile.patching import apply


def request():
    return {"headers": {"Key": "k"}, "json": {"amount": 5, "tags": ["a", "b"]}}


@pytest.mark.parametrize(
    ("patch", "part", "expected"),
    [
        (Patch(set={"/json": [1]}), "json", [1]),
        (Patch(set={"/json/amount": None}, remove=("/json/tags",)), "json", {"amount": None}),
        (Patch(set={"/query/a~1b/c": 1}), "query", {"a/b": {"c": 1}}),
        (
            Patch(set={"/json/tags/1": "c", "/json/tags/-": "d"}, remove=("/json/amount",)),
            "json",
            {"tags": ["a", "c", "d"]},
        ),
        (
            Patch(remove=("/json/tags/0", "/json/tags/7", "/form/x")),
            "json",
            {"amount": 5, "tags": ["b"]},
        ),
        (Patch(set={"/headers/KEY": "new"}), "headers", {"Key": "new"}),
        (Patch(remove=("/headers/key",)), "headers", {}),
    ],
)
def test_a_patch_edits_a_copy_of_the_request(patch, part, expected):
    original = request()
    assert apply(patch, original) == {**request(), part: expected}
    assert original == request()
