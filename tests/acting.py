"""The Python calls as parties make them inside `connect`, each in a thread."""

from parties import run_parties

from coterie.app.party import acting_as


def each_calls(call, tables, own=None, traffic=None, **settings):
    """call(table, own setting, **settings) everywhere; returns the tables and the rules."""

    def play(links):
        with acting_as(links):
            return call(tables[links.name], (own or {}).get(links.name), **settings)

    pairs = run_parties(dict.fromkeys(tables, play), traffic)
    return tuple({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
