"""A way to get leader election wrong."""

from leaseproof_model import Due, action, require
from leaseproof_model.protocols.kubernetes.model import Election, Phase, Pod


class NoElection(Election):
    """Election is switched off, so no pod asks for the Lease."""

    @action
    def begin_attempt(self, p: Pod) -> str:
        require(p.phase is Phase.FOLLOWING)
        self._enter(p, Phase.RENEWING)
        return "starts working, with no election"

    def window_closes(self, p: Pod) -> Due:
        return None
