import contextlib
import os

import pytest

import leaseproof


@pytest.fixture(params=["postgres", "redis", "etcd"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def client():
    """Connects to a server, in a namespace that is this test's own. The first call declares it."""
    namespace, declared = os.urandom(6).hex(), set()
    with contextlib.ExitStack() as stack:

        def connect(server, options="max_lease=30s", *, new=True):
            url = f"{server.url}?namespace={namespace}&{options}"
            store = stack.enter_context(leaseproof.connect(url))
            store.url = url
            if new and server not in declared:
                declared.add(server)
                store.declare_new()
            return store

        yield connect
