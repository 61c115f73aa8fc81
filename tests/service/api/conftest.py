import itertools

import pytest
from harness import Server


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """One server for the tests that keep to IDs of their own."""
    with Server(tmp_path_factory.mktemp("api") / "store") as running:
        yield running


_numbers = itertools.count()


@pytest.fixture
def own():
    """A prefix that no other test uses."""
    return f"t{next(_numbers)}-"


@pytest.fixture(scope="session")
def refusal():
    """The message of a reply that must be this error, in the one shape that errors have."""

    def check(reply, status=422, code="invalid_input"):
        assert (reply.status_code, reply.json()["code"]) == (status, code), reply.text
        return reply.json()["message"]

    return check
