import socket

import pytest

from extender.controllers.leader import READING_SECONDS
from extender.errors import NoAnswerError, NotFoundError
from extender.kube.objects import LeaseSpec
from tests.builders import RATIO, node
from tests.unit.controllers.leading import TICK, Leading

OURS = LeaseSpec(f"{socket.gethostname()}_uuid", 15, "t1")


@pytest.fixture
def replica(serve):
    return Leading(serve, node(ratio=2, raised=False), lease="kube-system/kube-scheduler")


def leads(replica):
    return bool(replica.registry.get_sample_value("extender_leader"))


@pytest.mark.parametrize("holder", ["", "other_uuid", f"{socket.gethostname()}-2_uuid"])
def test_a_standby_writes_nothing_until_it_takes_over(replica, holder):
    replica.lease = LeaseSpec(holder, 15, "t0")
    assert (replica.run().writes, leads(replica)) == ([], False)
    replica.lease = OURS
    assert (replica.run().figure(), leads(replica)) == ("32", True)


def test_a_lease_that_is_not_renewed_is_given_up_before_another_may_take_it(replica):
    replica.lease = OURS
    assert [leads(replica.run(9)), leads(replica.run(2))] == [True, False]
    replica.annotate({RATIO: "3"})
    assert replica.run().figure() == "32"


def test_so_is_one_that_cannot_be_read(replica):
    replica.lease = OURS
    replica.run().failures["get_lease"] = [NoAnswerError("down")]
    with pytest.raises(NoAnswerError):
        replica.run(TICK)
    assert leads(replica)
    replica.served.clock.seconds += READING_SECONDS
    assert not leads(replica)


def test_a_missing_lease_is_no_error(replica):
    replica.failures["get_lease"] = [NotFoundError("404")]
    assert not leads(replica.run(TICK))
