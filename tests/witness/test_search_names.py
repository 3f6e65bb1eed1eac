"""A search skips the objects that lack a name, so it must ask for one only where all matches do."""

import pytest

from chargeproof.witness.search import parse, required_name


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("status:'succeeded' AND metadata['order']:'Order-1234'", "order-1234"),
        ("description~'order-1234'", "order-1234"),
        ("metadata['order']:'order-1234' OR amount>500", ""),
        ("-metadata['order']:'order-1234'", ""),
        ("amount>123456789", ""),
        ("created:1700000000", ""),
        (r"description:'the buyer\'s order'", ""),
        ("confirm:true", ""),
    ],
)
def test_the_name_that_every_match_holds(query, name):
    assert required_name(parse(query)) == name
