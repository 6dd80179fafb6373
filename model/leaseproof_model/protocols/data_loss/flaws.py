"""Each part of the defence against data loss, left out."""

from leaseproof_model import action, require
from leaseproof_model.protocols.data_loss.model import Client, DataLoss
from leaseproof_model.protocols.heartbeat.model import Hold
from leaseproof_model.protocols.lease import Holder
from leaseproof_model.protocols.variants import Catalogue


class NoWait(DataLoss):
    def _is_free_for(self, holder: Holder) -> bool:
        return self.holder is None


class NoFloor(DataLoss):
    def lose_data(self) -> str:
        self.token = 0
        return super().lose_data()


class UntimedCarry(DataLoss):
    def _is_in_time(self, o: Client) -> bool:
        return True


class CarryAfterRelease(DataLoss):
    def _wants_carry(self, o: Client) -> bool:
        return True


class CarryAcrossEpochs(DataLoss):
    def _void_carry(self) -> None:
        pass


class CarryBreakable(DataLoss):
    @action(by="store")
    def break_lease(self) -> str:
        require(self._is_live())
        self._free()
        return "breaks the live lease"


class ReleaseEndsDoubt(DataLoss):
    @action(by="store")
    def release_survivor(self, o: Client) -> str:
        require(self.in_doubt and o.hold is Hold.RELEASING and o.accepted)
        self.in_doubt, self.token = False, o.accepted_token
        self._void_carry()
        return f"frees the surviving record of {o}, and believes it"


class Lapse(Catalogue):
    NO_WAIT = "no-wait", NoWait
    NO_FLOOR = "no-floor", NoFloor
    UNTIMED_CARRY = "untimed-carry", UntimedCarry
    CARRY_AFTER_RELEASE = "carry-after-release", CarryAfterRelease
    CARRY_ACROSS_EPOCHS = "carry-across-epochs", CarryAcrossEpochs
    CARRY_BREAKABLE = "carry-breakable", CarryBreakable
    RELEASE_ENDS_DOUBT = "release-ends-doubt", ReleaseEndsDoubt
