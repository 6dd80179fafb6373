"""Safe timings for Patroni: today's loop, under the shortest watchdog and ttl that fit it."""

import bisect
from collections.abc import Callable

from leaseproof_model import seconds
from leaseproof_model.protocols.patroni.claims import PatroniDesign
from leaseproof_proofs.tuning.conditions import margin_ms, meets_conditions
from leaseproof_proofs.tuning.suggest import ConflictError
from leaseproof_proofs.verify.subject import Changes, Margins, Subject

_SECOND, _DAY = 1000, 86_400_000
_LEAST_TTL = 20 * _SECOND
_DEMOTION, _TAKEOVER = "patroni.no-false-demotion", "patroni.takeover"


def _design(subject: Subject) -> PatroniDesign:
    design = subject.sections["patroni"].design()
    assert isinstance(design, PatroniDesign)
    return design


def suggest(subject: Subject, margins: Margins) -> Changes:
    now = _design(subject).settings

    def timings(ttl: int, timeout: int) -> Changes:
        keys = {"ttl": ttl, "loop_wait": now.loop_wait, "retry_timeout": now.retry_timeout}
        keys |= {"safety_margin": ttl - timeout} if now.watchdog_timeout else {}
        return {f"patroni.{key}": value for key, value in keys.items()}

    def design(ttl: int, timeout: int) -> PatroniDesign:
        return _design(subject.changed(timings(ttl, timeout)))

    roomy = design(2 * _DAY, _DAY)

    def unmet(candidate: PatroniDesign) -> list[str]:
        ids = [
            claim.id
            for claim in candidate.claims()
            if not meets_conditions(claim) or margin_ms(claim) < margins.get(claim.id, 0)
        ]
        return ids + [_DEMOTION] * (candidate.outage_ridden_out() < roomy.outage_ridden_out())

    def least(start: int, is_enough: Callable[[int], bool]) -> int:
        candidates = range(start, 2 * _DAY, _SECOND)
        return candidates[bisect.bisect_left(candidates, True, hi=_DAY // _SECOND, key=is_enough)]

    if hopeless := [each for each in unmet(roomy) if each != _TAKEOVER]:
        problem = f"no ttl meets {hopeless[0]} with retry_timeout at {seconds(now.retry_timeout)}"
        raise ConflictError(hopeless, problem)
    timeout = least(now.loop_wait, lambda each: _DEMOTION not in unmet(design(2 * _DAY, each)))
    unrewritten = max(_LEAST_TTL, now.loop_wait + 2 * now.retry_timeout, timeout)
    ttl = least(unrewritten, lambda each: set(unmet(design(each, timeout))) <= {_TAKEOVER})
    if left := unmet(chosen := design(ttl, timeout)):
        problem = (
            f"this loop needs a ttl of {seconds(ttl)}, so takeover can take "
            f"{seconds(chosen.worst_takeover())}; lower retry_timeout or loop_wait"
        )
        raise ConflictError(left, problem)
    return timings(ttl, timeout)
