"""Hold a few cells to their plain run, whichever of them are offloaded."""

import itertools

from two_sides import Notebook


def try_every_choice(cells, limit):
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    for choice in itertools.product([False, True], repeat=len(cells)):
        mixed, offloaded = Notebook(limit), {place for place, there in enumerate(choice) if there}
        assert (mixed.play(cells, offloaded), mixed.notes) == (plain, []), offloaded
