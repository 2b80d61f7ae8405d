import socket

import pytest

from extender.http.deadlines import REQUEST_SECONDS, Deadlines
from tests.unit.fakes import FakeClock


class Connection:
    def __init__(self):
        self.sock, self.client = socket.socketpair()
        self.sock.setblocking(False)

    def can(self):
        """Whether the server would still wait to read, and could still write."""
        try:
            reads = self.sock.recv(1) != b""
        except BlockingIOError:
            reads = True
        try:
            writes = self.sock.send(b"x") == 1
        except BrokenPipeError:
            writes = False
        return reads, writes


@pytest.fixture
def connection():
    connection = Connection()
    with connection.sock, connection.client:
        yield connection


@pytest.mark.parametrize(
    ("seconds", "stopping", "expected"),
    [
        (REQUEST_SECONDS, False, (True, True)),
        (REQUEST_SECONDS + 1, False, (False, False)),
        (0, True, (False, True)),
    ],
    ids=["in time", "too late", "stopping"],
)
def test_a_request_is_cut_off_at_its_deadline(connection, seconds, stopping, expected):
    clock = FakeClock()
    deadlines = Deadlines(clock)
    with deadlines.applied_to(connection):
        clock.seconds += seconds
        deadlines.enforce(stopping)
        assert connection.can() == expected


def test_each_request_on_a_kept_connection_has_a_deadline_of_its_own(connection):
    clock = FakeClock()
    deadlines = Deadlines(clock)
    for _ in range(3):
        with deadlines.applied_to(connection):
            clock.seconds += REQUEST_SECONDS
            deadlines.enforce(stopping=False)
        clock.seconds += 100
        deadlines.enforce(stopping=False)
    assert connection.can() == (True, True)
