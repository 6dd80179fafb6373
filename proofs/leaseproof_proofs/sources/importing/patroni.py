"""`patroni.yml` and the output of `patronictl show-config`, read as Patroni 4.1.6 reads them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof.timing.file.sections.patroni import HALF_TTL, Patroni
from leaseproof_proofs.sources.importing.documents import RENDER, is_template
from leaseproof_proofs.sources.importing.found import (
    Found,
    Import,
    Setting,
    UnimportableError,
    duration,
    guessed,
)
from leaseproof_proofs.sources.importing.kubernetes.resources import NEVER_READ

Block = Mapping[Any, Any]

_TIMINGS = ("ttl", "loop_wait", "retry_timeout")
_OTHER_STORES = ("etcd", "consul", "zookeeper", "exhibitor", "kubernetes", "raft")
_ONLY_DYNAMIC = (
    "loop_wait",
    "retry_timeout",
    "maximum_lag_on_failover",
    "failsafe_mode",
    "synchronous_mode",
    "primary_start_timeout",
)
_DYNAMIC = (
    *_ONLY_DYNAMIC,
    "ttl",
    "pause",
    "slots",
    "ignore_slots",
    "member_slots_ttl",
    "standby_cluster",
    "check_timeline",
    "max_timelines_history",
    "maximum_lag_on_syncnode",
    "synchronous_mode_strict",
    "synchronous_node_count",
    "primary_stop_timeout",
    "master_start_timeout",
    "master_stop_timeout",
)
_LOCAL_POSTGRESQL = ("data_dir", "listen", "connect_address", "authentication")
_LOOP_WAIT = re.compile(r"""^[^#\n]*?\bloop_wait["']? *:""", re.MULTILINE)
_DEFAULT = "Patroni's default"
_STARTING_VALUES = (
    Setting("pause", "500ms", "how late Patroni can be at each step, with its queries"),
    Setting("stop", "2s", "from demotion until PostgreSQL takes no writes, with any before_stop"),
    Setting("clock_drift", "100ppm", "each clock's rate error"),
    Setting("store_latency", "100ms", "the round trip to a healthy etcd"),
    Setting("store_slack", "1s", "how late etcd can end a lease"),
)
_OUTLIVES = Setting(
    "postgres_outlives_patroni", True, "not from your file; false if they always die together"
)
_NO_STORE = "it does not name Patroni's store, so etcd3 is a guess"
_BOTH = "give import both patroni.yml and the output of `patronictl show-config`, as two FILEs"


def find(documents: Sequence[object]) -> Import:
    """Each local file is a member. The output of `show-config` overrides what they bootstrap."""
    members, shown = _members_and_shown(documents)
    if members and len(shown) > 1:
        raise UnimportableError("it has several outputs of show-config; import a cluster at a time")
    found = [_cluster(each, shown[0] if shown else {}) for each in members]
    found = found or [_cluster({}, each) for each in shown]
    if not found and _has_loop_wait(list(documents)):
        raise UnimportableError(
            "it has Patroni's settings inside another document, such as a ConfigMap or Helm "
            f"values, where they are not read; leave that document out, or {_BOTH}"
        )
    names_its_store = members and all("etcd3" in each for each in members)
    warnings = [line for each in members for line in _ignored(each)]
    return Import(found, warnings=warnings + [_NO_STORE] * bool(found and not names_its_store))


def _has_loop_wait(node: object) -> bool:
    if isinstance(node, dict):
        is_read = node.get("kind") not in NEVER_READ
        return is_read and ("loop_wait" in node or any(map(_has_loop_wait, node.values())))
    if isinstance(node, list):
        return any(map(_has_loop_wait, node))
    return isinstance(node, str) and bool(_LOOP_WAIT.search(node))


def _members_and_shown(documents: Sequence[object]) -> tuple[list[Block], list[Block]]:
    blocks: list[Block] = [each for each in documents if isinstance(each, dict)]
    members = [each for each in blocks if _is_local(each)]
    if not members:
        shown = [each for each in blocks if _is_surely_shown(each)]
        # Either file can have a watchdog block, so it tells only where nothing else does.
        members = [x for x in blocks if isinstance(x.get("watchdog"), dict) and x not in shown]
        if not members:
            return [], shown
    shown = []
    for number, each in enumerate(documents, 1):
        if each in members or (isinstance(each, dict) and "kind" in each):
            continue
        if not isinstance(each, dict) or not _may_be_shown(each):
            # To pass over it might be to judge bootstrap.dcs in place of what runs.
            raise UnimportableError(
                f"document {number} is neither a patroni.yml nor the output of "
                "`patronictl show-config`; leave it out"
            )
        shown.append(each)
    return members, shown


def _is_local(block: Block) -> bool:
    postgresql, bootstrap = block.get("postgresql"), block.get("bootstrap")
    return (
        (isinstance(bootstrap, dict) and "dcs" in bootstrap)
        or (isinstance(postgresql, dict) and "data_dir" in postgresql)
        or "etcd3" in block
        or ("scope" in block and any(x in block for x in ("restapi", "watchdog", *_OTHER_STORES)))
        or ("watchdog" in block and any(key in block for key in ("name", "restapi")))
    )


def _is_surely_shown(block: Block) -> bool:
    """With no local file beside it, a `ttl` could be any program's."""
    company = {*_DYNAMIC, "postgresql", "watchdog"} - {"ttl"}
    has_ttl = "ttl" in block and (len(block) == 1 or any(key in block for key in company))
    return has_ttl or any(key in block for key in _ONLY_DYNAMIC)


def _may_be_shown(block: Block) -> bool:
    postgresql = block.get("postgresql")
    is_shared = isinstance(postgresql, dict) and not any(x in postgresql for x in _LOCAL_POSTGRESQL)
    return is_shared or any(key in block for key in _DYNAMIC)


def _stray_keys(local: Block) -> list[str]:
    return [key for key in _DYNAMIC if key in local]


def _ignored(local: Block) -> Iterator[str]:
    for key in _stray_keys(local):
        yield f"The top-level {key} is left out, since Patroni ignores it in a local file."


def _cluster(local: Block, shown: Block) -> Found:
    """A file that was not given is empty."""
    if not shown and (stray := _stray_keys(local)):
        raise UnimportableError(
            f"patroni.yml has {', '.join(stray)} at its top level, where Patroni ignores the "
            f"cluster's settings. If the output of show-config has run into it, {_BOTH}. "
            "Otherwise remove them"
        )
    source, prefix = ("show-config", "") if shown else ("bootstrap.dcs", "bootstrap.dcs.")
    dynamic = shown or _block(_block(local, "bootstrap"), "dcs")
    _require_modelled(local, dynamic, prefix)
    milliseconds = {
        key: _whole_ms(dynamic[key], prefix + key) for key in _TIMINGS if key in dynamic
    }
    timings = [
        Setting(key, duration(milliseconds[key]), f"from {source}")
        if key in milliseconds
        else Setting(key, duration(getattr(Patroni(), key)), _DEFAULT)
        for key in _TIMINGS
    ]
    settings = [*timings, *_watchdog(local), _use_proxies(local), _OUTLIVES]
    if _is_on(dynamic.get("failsafe_mode"), f"{prefix}failsafe_mode"):
        settings += [Setting("failsafe_mode", True, "not modelled, so no verdict will be safe")]
    unseen = [*_TIMINGS] * (not shown) + ["watchdog", "use_proxies"] * (not local)
    settings += guessed(unseen + ["store"] * ("etcd3" not in local))
    notes = list(_notes(local, shown, dynamic))
    if rewriting := Patroni().edited(**milliseconds).rewriting():
        notes.append(rewriting)
    name = local["name"] if isinstance(local.get("name"), str) else "patroni"
    return Found("patroni", name, settings, _STARTING_VALUES, notes)


def _notes(local: Block, shown: Block, dynamic: Block) -> Iterator[str]:
    if not local:
        yield f"The store and the watchdog are local settings; {_BOTH}."
    elif not shown:
        yield f"Patroni reads bootstrap.dcs once, and the cluster may have changed since; {_BOTH}."
    yield from _ignored(local)
    if "watchdog" in dynamic:
        yield "The watchdog block among the cluster's settings is left out: Patroni ignores it."


def _require_modelled(local: Block, dynamic: Block, prefix: str) -> None:
    for store in _OTHER_STORES:
        if store in local:
            raise UnimportableError(
                f"it has Patroni keep its key in `{store}`, and the model describes `etcd3` alone"
            )
    if _is_on(dynamic.get("pause"), f"{prefix}pause"):
        raise UnimportableError(
            "the cluster is paused, so no timing demotes its primary; import it once it is resumed"
        )
    standby = _block(dynamic, "standby_cluster")
    if any(standby.get(key) for key in ("host", "port", "restore_command")):
        raise UnimportableError("it is a standby cluster, which has no primary and is not modelled")
    if "citus" in local:
        raise UnimportableError("it is a Citus cluster, which is not modelled")


def _watchdog(local: Block) -> list[Setting]:
    block = _block(local, "watchdog")
    unstated = _DEFAULT if local else f"{_DEFAULT}; show-config does not show it"
    mode = Setting("watchdog", "automatic", unstated)
    if "mode" in block:
        mode = _mode(_rendered(block["mode"], "watchdog.mode"))
    if block.get("driver", "default") != "default":
        mode = Setting("watchdog", "off", "its driver is not the default, so it resets nothing")
    if "safety_margin" not in block:
        default = Patroni.fields()["safety_margin"].default
        return [mode, Setting("safety_margin", duration(default), unstated)]
    margin = _rendered(block["safety_margin"], "watchdog.safety_margin")
    if margin == -1:
        return [mode, Setting("safety_margin", HALF_TTL, "from watchdog.safety_margin, as -1")]
    # Unlike the timings, Patroni does arithmetic on this value as it stands.
    if not isinstance(margin, int | float) or not 0 <= margin * 1000 <= LONGEST_MS:
        raise UnimportableError(
            "watchdog.safety_margin must be -1 or a number of seconds, with no quotes or unit"
        )
    margin_ms = int(margin) * 1000
    return [mode, Setting("safety_margin", duration(margin_ms), "from watchdog.safety_margin")]


def _mode(value: object) -> Setting:
    word = str(value).lower()
    for mode, spellings in {
        "required": ("require", "required"),
        "automatic": ("auto", "automatic"),
        "off": ("false", "off", "disable", "disabled"),  # YAML reads a bare `off` as false
    }.items():
        if word in spellings:
            return Setting("watchdog", mode, "from watchdog.mode")
    return Setting("watchdog", "off", "Patroni does not know this watchdog.mode, and turns it off")


def _use_proxies(local: Block) -> Setting:
    store = _block(local, "etcd3")
    if "proxy" in store:
        return Setting("use_proxies", True, "etcd3.proxy implies it")
    if (value := store.get("use_proxies")) is None:
        return Setting("use_proxies", False, _DEFAULT)
    # Patroni takes any value that Python counts as true, even the string "false".
    is_on = bool(_rendered(value, "etcd3.use_proxies"))
    return Setting("use_proxies", is_on, "from etcd3.use_proxies")


def _whole_ms(value: Any, place: str) -> int:
    try:
        ms = int(_rendered(value, place)) * 1000
    except TypeError, ValueError, OverflowError:
        raise UnimportableError(
            f"{place} is not a whole number of seconds. Patroni takes no unit here: it would log "
            "an error and apply none of the cluster's settings. Write a bare number"
        ) from None
    if ms > LONGEST_MS:
        raise UnimportableError(f"{place} is longer than the limit of 3650 days")
    return max(0, ms)  # Patroni raises either to its minimum


def _is_on(value: object, place: str) -> bool:
    return str(_rendered(value, place)).lower() in ("on", "true", "yes", "1")


def _rendered(value: Any, place: str) -> Any:
    """A placeholder, or a tag that was read as `<tag>`, could stand for anything."""
    if isinstance(value, str) and (is_template(value) or value.startswith(("$", "<"))):
        raise UnimportableError(f"{place} is an unrendered template; {RENDER}")
    return value


def _block(parent: Block, key: str) -> Block:
    value = _rendered(parent.get(key), key) or {}
    if not isinstance(value, dict):
        raise UnimportableError(f"`{key}` must be a block of keys")
    return value
