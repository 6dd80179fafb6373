from leaseproof_model.semantics.concrete import Concrete
from support import cli

SOURCE = """\
from leaseproof_model import *

class Client(Record):
    seen: Token = 0

class Lock(Model):
    holder: Client | None = None
    issued: Token = 0

    def __init__(self):
        self.clients = Client.named(["a", "b"])

    @action
    def ask(self, c: Client):
        if self.holder is not None:
            tag("refused", holder=self.holder)
            return "is refused"
        self.issued += 1
        self.holder, c.seen = c, self.issued
        tag("granted", token=c.seen)
        return "takes the lock"

    @action
    def release(self, c: Client):
        require(self.holder is c)
        self.holder = None

    @invariant
    def holder_is_current(self, c: Client):
        return self.holder is not c or c.seen == self.issued
"""


def test_a_users_model_can_tag_its_steps(tmp_path):
    (path := tmp_path / "mine.py").write_text(SOURCE)
    assert cli("check", path)[0] == 0
    scope = {}
    exec(SOURCE, scope)
    concrete = Concrete(model := scope["Lock"]())
    first, second = concrete.layout.named("ask")
    (granted,) = concrete.steps(concrete.initial, first)
    (refused,) = concrete.steps(granted.state, second)
    assert granted.tags == {"granted": {"token": 1}}
    assert refused.tags == {"refused": {"holder": model.clients[0]}}
