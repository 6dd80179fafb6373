"""What shows that a program may elect a leader, where none of its settings can be read."""

import re
from collections.abc import Collection, Iterator

from leaseproof_proofs.sources.importing.kubernetes.command_line import CommandLine
from leaseproof_proofs.sources.importing.kubernetes.names import letters
from leaseproof_proofs.sources.importing.kubernetes.resources import (
    Container,
    Resources,
    Table,
    name_of,
    namespace_of,
    short,
    table,
    tables,
    text,
)

# "election" alone would take in Raft's, as in etcd's --election-timeout.
_NAME = re.compile(r"leader(elect|lock|lease)|(?<!s)electionid")
_SWITCH = re.compile(r"(?im)^[^#\n]*?leader[-_.]?elect(ion)?([-_.]?(en|dis)abled?)?[\"']? *[:=]")


def mentions_election(container: Container, line: CommandLine, resources: Resources) -> bool:
    """In the name of a flag or a variable, or as a switch in a file that it mounts."""
    named = [*line.flag_names(), *line.unreferenced]
    return any(_NAME.search(letters(name)) for name in named) or any(
        _SWITCH.search(f"{text(file)}:\n{text(content)}")
        for _, _, config_map in resources.mounted(container)
        for file, content in table(config_map.get("data")).items()
        if (id(config_map["data"]), text(file)) not in resources.embedded
    )


def unexplained_lease_writers(
    resources: Resources, explained: Collection[Container]
) -> Iterator[Container]:
    """The first container of each pod whose account may write Leases, for no election yet found."""
    roles = {(x["kind"], name_of(x)) for x in resources.roles if _writes_leases(x)}
    namespaces: dict[str, set[str]] = {}
    for binding in resources.role_bindings:
        role = table(binding.get("roleRef"))
        if (text(role.get("kind")), short(role.get("name"))) in roles:
            for subject in tables(binding.get("subjects")):
                if subject.get("kind") == "ServiceAccount":
                    namespace = text(subject.get("namespace")) or namespace_of(binding)
                    namespaces.setdefault(text(subject.get("name")), set()).add(namespace)
    accounted_for = set(map(_account, explained))
    for container in resources.containers:
        name, namespace = account = _account(container)
        granted = namespaces.get(name, set())
        is_granted = bool(granted & {namespace, ""} if namespace else granted)
        is_first = any(container.spec is x for x in tables(container.pod.get("containers"))[:1])
        if is_granted and is_first and account not in accounted_for:
            yield container


def _account(container: Container) -> tuple[str, str]:
    name = container.pod.get("serviceAccountName") or container.pod.get("serviceAccount")
    return text(name) or "default", namespace_of(container.resource)


def _writes_leases(role: Table) -> bool:
    def lists(rule: Table, key: str, *wanted: str) -> bool:
        return isinstance(rule.get(key), list) and any(each in rule[key] for each in wanted)

    return any(
        lists(rule, "resources", "leases") and lists(rule, "verbs", "update", "patch", "*")
        for rule in tables(role.get("rules"))
    )
