import pytest
from parties import run_parties

from coterie.errors import CoterieError


def test_everyone_hears_every_announcement_in_name_order():
    heard = run_parties(dict.fromkeys("cab", lambda links: links.announce("x", links.name, str)))
    for values in heard.values():
        assert list(values.items()) == [("a", "a"), ("b", "b"), ("c", "c")]


def test_order_and_sequence_type_do_not_count_as_differences():
    run_parties(
        {
            "a": lambda links: links.agree({"seed": 0, "ids": ("x", "y")}),
            "b": lambda links: links.agree({"ids": ["x", "y"], "seed": 0}),
        }
    )


def test_each_party_names_the_setting_that_differs():
    def check(settings, message):
        def work(links):
            with pytest.raises(CoterieError, match=message):
                links.agree({"model": settings})

        return work

    run_parties(
        {
            "a": check({"depth": 5}, "model.depth is 5 here but not set at b"),
            "b": check({}, "model.depth is not set here but 5 at a"),
        }
    )
