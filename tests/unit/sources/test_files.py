import random
from collections import Counter

import pytest
import yaml

from extender.errors import InputError
from extender.sources.files import objects_in
from tests.harness.processes import ROOT
from tests.unit.seeded import scrambled


@pytest.mark.parametrize("seed", range(5))
def test_damage_to_one_object_is_refused_by_name_or_leaves_the_others_as_they_were(seed):
    rng, demo = random.Random(seed), (ROOT / "extender/sources/demo.yaml").read_bytes()
    objects, outcomes = list(objects_in(demo, "file")), Counter()
    documents = [yaml.safe_dump(each).encode() for each in objects]
    for _ in range(60):
        place = rng.randrange(len(documents))
        damaged = [
            *documents[:place],
            scrambled(rng, scrambled(rng, documents[place])),
            *documents[place + 1 :],
        ]
        try:
            read = list(objects_in(b"\n---\n".join(damaged), "file"))
        except InputError as error:
            outcomes["refused" if str(error).startswith("file:") else str(error)] += 1
        else:
            assert read[:place] + read[place + 1 :] == objects[:place] + objects[place + 1 :]
            outcomes["read"] += 1
    assert outcomes.keys() == {"read", "refused"}
