"""Finds the containers, `leaderElection` blocks and ConfigMaps in a file, at any depth."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from leaseproof_proofs.sources.importing import documents
from leaseproof_proofs.sources.importing.found import blaming

Table = dict[Any, Any]
Place = tuple[int, str]
"""The `id` of a table, and one of its keys."""

_BLOCKS = ("leaderElection", "leaderElectionConfig")
_MENTIONS_BLOCK = re.compile(r"^[^#\n]*?leaderElection(Config)?[\"']?\s*:", re.MULTILINE)
_SWITCH = re.compile(r"(enable)?leader[-_]?elect(ion)?([-_]?enabled)?$", re.IGNORECASE)
NEVER_READ = ("Secret", "CustomResourceDefinition")
_LONGEST_NAME = 100
_REPLICATED = (
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "DeploymentConfig",
)


def table(value: object) -> Table:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Table]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""


def short(name: object) -> str:
    return text(name)[:_LONGEST_NAME]


def name_of(resource: Table) -> str:
    return short(table(resource.get("metadata")).get("name"))


def namespace_of(resource: Table) -> str:
    return text(table(resource.get("metadata")).get("namespace"))


class Container(NamedTuple):
    resource: Table
    pod: Table
    spec: Table

    @property
    def name(self) -> str:
        own, whole = short(self.spec.get("name")), name_of(self.resource)
        alone = len(tables(self.pod.get("containers"))) == 1
        return whole if whole and (alone or own == whole) else f"{whole}/{own}".strip("/")


class Block(NamedTuple):
    name: str
    keys: Table
    resource: Table
    """The configuration that it is part of, whose kind can tell the program."""
    config_map: Table | None = None
    file: str = ""


class Resources:
    def __init__(self, parsed: Sequence[object]) -> None:
        self.containers: list[Container] = []
        self.blocks: list[Block] = []
        self.embedded: dict[Place, list[object]] = {}
        """The documents of each file in a ConfigMap that has a block."""
        self.roles: list[Table] = []
        self.role_bindings: list[Table] = []
        self._config_maps: dict[str, list[Table]] = {}
        self._scaled_to: dict[str, list[object]] = {}
        for resource, node in _walk(parsed):
            if target := text(table(node.get("scaleTargetRef")).get("name")):
                self._scaled_to.setdefault(target, []).append(node.get("maxReplicas"))
            for kind in ("initContainers", "containers"):
                self.containers += [Container(resource, node, x) for x in tables(node.get(kind))]
            name = name_of(resource) or short(resource.get("kind")) or _BLOCKS[0]
            self.blocks += [Block(name, keys, resource) for keys in _blocks(node)]
            self.blocks += [Block(name, keys, resource) for keys in self._switches(node)]
            if node.get("kind") in ("Role", "ClusterRole"):
                self.roles.append(node)
            if "roleRef" in node:
                self.role_bindings.append(node)
            if node.get("kind") == "ConfigMap":
                self._config_maps.setdefault(name_of(node), []).append(node)
                for file, name, inner in _embedded(node):
                    self.embedded[id(node["data"]), file] = inner
                    for whole, part in _walk(inner):
                        self.blocks += [Block(name, x, whole, node, file) for x in _blocks(part)]

    def _switches(self, node: Table) -> list[Table]:
        """One that stands alone, as in Helm values, shows an election whose timings are unseen."""
        found = [{k: v} for k, v in node.items() if isinstance(v, bool) and _SWITCH.match(text(k))]
        return [] if found and any(node is block.keys for block in self.blocks) else found

    def replicas(self, container: Container) -> int | None:
        """The most pods that run it, outside a rollout. None if the input does not say."""
        resource = container.resource
        spec, name = table(resource.get("spec")), name_of(resource)
        if resource.get("kind") not in _REPLICATED:
            return None
        counts = [spec.get("replicas", 1), *self._scaled_to.get(name, ())]
        return max(counts) if all(isinstance(each, int) for each in counts) else None

    def config_map(self, name: object, user: Container) -> Table | None:
        """The one of that name that the container would get, if the file leaves no doubt."""
        own = namespace_of(user.resource)
        named = self._config_maps.get(short(name), [])
        near = [each for each in named if not own or namespace_of(each) in (own, "")]
        return near[0] if len(near) == 1 else None

    def mounted(self, user: Container) -> Iterator[tuple[Table, Table, Table]]:
        """Each mount of a ConfigMap that is here: the mount, its volume's source, the ConfigMap."""
        volumes = {text(each.get("name")): each for each in tables(user.pod.get("volumes"))}
        for mount in tables(user.spec.get("volumeMounts")):
            source = table(volumes.get(text(mount.get("name")), {}).get("configMap"))
            if config_map := self.config_map(source.get("name"), user):
                yield mount, source, config_map

    def blocks_at(self, path: str, user: Container) -> list[Block] | None:
        """Those in the file that the container sees at `path`. None if that file is not here."""
        for mount, source, config_map in self.mounted(user):
            wanted, at = PurePosixPath("/", path), PurePosixPath("/", text(mount.get("mountPath")))
            if wanted.is_relative_to(at):
                file = str(text(mount.get("subPath")) / wanted.relative_to(at))
                keys = {
                    text(x.get("path")): text(x.get("key")) for x in tables(source.get("items"))
                }
                key = keys.get(file, file)
                if key in table(config_map.get("data")):
                    return [b for b in self.blocks if b.config_map is config_map and b.file == key]
        return None


def _blocks(node: Table) -> list[Table]:
    found = [node[key] for key in _BLOCKS if isinstance(node.get(key), dict)]
    # The scheduler elects a leader even if its configuration says nothing of that.
    return found or [{}] * (node.get("kind") == "KubeSchedulerConfiguration")


def _embedded(config_map: Table) -> Iterator[tuple[str, str, list[object]]]:
    """The key, name and documents of each file that has a block."""
    for file, content in table(config_map.get("data")).items():
        if _MENTIONS_BLOCK.search(text(content)) or "KubeSchedulerConfiguration" in text(content):
            name = f"{name_of(config_map)}/{short(file)}"
            with blaming(f"in the ConfigMap {name}"):
                parsed = documents.parse(content)
            yield text(file), name, parsed


def _walk(parsed: Sequence[object]) -> Iterator[tuple[Table, Table]]:
    """Each mapping in order, with the resource that it is in. An alias is followed once."""
    seen: set[int] = set()
    ahead: list[tuple[Table, object]] = [({}, list(parsed))]
    while ahead:
        resource, node = ahead.pop()
        if not isinstance(node, dict | list) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, dict):
            if node.get("kind") in NEVER_READ:
                continue
            resource = node if "kind" in node or "apiVersion" in node else resource
            yield resource, node
        children = node.values() if isinstance(node, dict) else node
        ahead += [(resource, child) for child in reversed(children)]
