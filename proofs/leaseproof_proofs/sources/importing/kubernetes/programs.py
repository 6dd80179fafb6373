"""The programs whose leader-election defaults are known, and how each is recognised."""

import re
from typing import NamedTuple

from leaseproof_proofs.sources.importing.kubernetes.resources import Block, Container, table, text


class Program(NamedTuple):
    name: str
    seconds: tuple[int, int, int]
    """Its lease duration, renew deadline and retry period."""
    releases: bool
    elects_unless_told: bool = True
    has_release_gate: bool = False
    has_release_flag: bool = False
    halves_deadline: bool = True
    """Whether a request times out after half the renew deadline. If not, it can use all of it."""
    doubt: str = ""
    """Why these defaults may not be the program's."""
    doubted: tuple[str, ...] = ()
    """The keys that the doubt is about."""


KEYS = (
    "lease_duration",
    "renew_deadline",
    "retry_period",
    "release_on_cancel",
    "request_timeout",
    "lease_from",
    "leader_elect",
)
SCHEDULER = Program("kube-scheduler", (15, 10, 2), releases=True)
CONTROLLER_MANAGER = Program(
    "kube-controller-manager", (15, 10, 2), releases=False, has_release_gate=True
)
FLUX = Program(
    "Flux",
    (35, 30, 5),
    releases=True,
    elects_unless_told=False,
    has_release_flag=True,
    doubt="its request timeout depends on its version of controller-runtime",
    doubted=("request_timeout",),
)
OPENSHIFT = Program("OpenShift's library-go", (137, 107, 26), releases=True, halves_deadline=False)
CERT_MANAGER = Program("cert-manager", (60, 40, 15), releases=True, halves_deadline=False)
CSI = Program(
    "the CSI sidecars",
    (15, 10, 5),
    releases=False,
    elects_unless_told=False,
    has_release_gate=True,
    halves_deadline=False,
)
LIKE_CSI = CSI._replace(doubt="only its --csi-address says that it is a CSI sidecar", doubted=KEYS)
CLOUD = Program(
    "cloud-controller-manager",
    (15, 10, 2),
    releases=False,
    doubt="each cloud builds its own controller manager",
    doubted=KEYS,
)
UNKNOWN = Program(
    "controller-runtime",
    (15, 10, 2),
    releases=False,
    elects_unless_told=False,
    doubt="this program is not one whose defaults are known",
    doubted=KEYS,
)
_FLUX_CONTROLLER = re.compile(
    r"(source|kustomize|helm|notification|image-reflector|image-automation)-controller"
)
_CSI_SIDECAR = re.compile(
    r"(ose-)?((csi-|external-|csi-external-)(provisioner|attacher|resizer|snapshotter"
    r"|health-monitor-controller)|(csi-)?snapshot-controller)(-rhel\d+)?"
)


def of_container(container: Container, words: list[str]) -> Program:
    image = text(container.spec.get("image"))
    short = re.sub(r"(-(amd64|arm64))?([:@].*)?$", "", image.partition("@")[0].rpartition("/")[2])
    executables = {short}
    for before, word in zip(["", *words], words, strict=False):
        may_be_a_value = re.fullmatch(r"--[\w-]+", before) and "bin/" not in word
        if not (word.startswith("-") or may_be_a_value):
            executables.add(word.rpartition("/")[2])
    for program in (SCHEDULER, CONTROLLER_MANAGER):
        by_hyperkube = "hyperkube" in executables and program.name[5:] in executables
        if program.name in executables or by_hyperkube:
            return program
    if any(map(_CSI_SIDECAR.fullmatch, executables)):
        return CSI
    if short.endswith(CLOUD.name) or CLOUD.name in executables:
        return CLOUD
    labels = table(table(container.resource.get("metadata")).get("labels"))
    is_of_flux = "fluxcd/" in image or labels.get("app.kubernetes.io/part-of") == "flux"
    if is_of_flux and _FLUX_CONTROLLER.fullmatch(short):
        return FLUX
    if short in ("cert-manager-controller", "cert-manager-cainjector"):
        return CERT_MANAGER
    return LIKE_CSI if any(re.match("--?csi-address", word) for word in words) else UNKNOWN


def of_block(block: Block) -> Program:
    kind, group = text(block.resource.get("kind")), text(block.resource.get("apiVersion"))
    if kind == "KubeSchedulerConfiguration":
        return SCHEDULER
    if kind == "KubeControllerManagerConfiguration":
        return CONTROLLER_MANAGER
    if "config.cert-manager.io/" in group:
        return CERT_MANAGER
    return OPENSHIFT if "openshift.io/" in group else UNKNOWN


def minor_version(container: Container, program: Program) -> int | None:
    """Of Kubernetes, from the tag of one of its own images."""
    tag = re.search(rf"{program.name}(-\w+)?:v1\.(\d{{1,3}})\.", text(container.spec.get("image")))
    return int(tag[2]) if tag and program in (SCHEDULER, CONTROLLER_MANAGER) else None
