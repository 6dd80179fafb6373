"""Why fencing holds, in every protocol that is built on a lease."""

from leaseproof_model import lemma
from leaseproof_model.protocols.lease import Lease


class LeaseLemmas(Lease):
    @lemma
    def counter_is_the_highest_token(self) -> bool:
        return self.token == self.highest_token
