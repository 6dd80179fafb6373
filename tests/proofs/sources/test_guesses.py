"""No verdict rests on a setting that `import` had to guess."""

import tomllib

import pytest
import yaml

from support import cli, cli_json

MANAGER = "registry.k8s.io/kube-controller-manager:v1.34.3"
SCHEDULER = "registry.k8s.io/kube-scheduler:v1.34.3"
PROVISIONER = "registry.k8s.io/sig-storage/csi-provisioner:v6.0.0"
OPERATOR = "example/operator:1"
OFF = "--leader-elect=false"
SAFE, VIOLATED, NOTHING_TO_CHECK, UNKNOWN = range(4)


def timings(lease, deadline, period):
    names = {"lease-duration": lease, "renew-deadline": deadline, "retry-period": period}
    return ["--leader-elect", *(f"--leader-elect-{name}={s}s" for name, s in names.items())]


def workload(image, *args, kind="Deployment", env=(), **spec):
    container = {"name": "main", "image": image, "args": list(args), "env": list(env)}
    pod = {"spec": {"containers": [container]}}
    return {"kind": kind, "metadata": {"name": "app"}, "spec": {"template": pod, **spec}}


def autoscaler(most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "app"}, "maxReplicas": most}
    return {"kind": "HorizontalPodAutoscaler", "spec": spec}


def with_pod(resource, name, **fields):
    resource["metadata"] = {"name": name, "namespace": "own"}
    resource["spec"]["template"]["spec"] |= fields
    return resource


def mounting(content):
    resource = with_pod(
        workload(OPERATOR), "op", volumes=[{"name": "v", "configMap": {"name": "c"}}]
    )
    resource["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "v"}]
    return [resource, {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"op.ini": content}}]


def granted(verb, namespace="own", manager_account="manager"):
    role = {"kind": "Role", "name": "r"}
    subject = {"kind": "ServiceAccount", "name": "op", "namespace": namespace}
    rules = [{"resources": ["leases"], "verbs": [verb]}]
    return [
        with_pod(workload(MANAGER), "manager", serviceAccountName=manager_account),
        with_pod(workload(OPERATOR), "op", serviceAccountName="op"),
        {"kind": "Role", "metadata": {"name": "r"}, "rules": rules},
        {"kind": "RoleBinding", "roleRef": role, "subjects": [subject]},
    ]


@pytest.fixture
def imported(tmp_path):
    def write(*documents):
        manifest, file = tmp_path / "manifest.yaml", tmp_path / "leaseproof.toml"
        manifest.write_text(yaml.safe_dump_all(documents))
        file.write_text(cli("import", manifest)[1])
        return file

    return write


OUTCOMES = {
    "a known program": ([workload(MANAGER)], SAFE),
    "an unknown program": ([workload(OPERATOR, "--leader-elect")], UNKNOWN),
    "whose release is all that is unknown": ([workload(OPERATOR, *timings(60, 30, 5))], UNKNOWN),
    "whose stated timings fail either way": ([workload(OPERATOR, *timings(9, 8, 4))], VIOLATED),
    "whose guessed lease fails": ([workload(OPERATOR, *timings(15, 14, 4)[2:])], UNKNOWN),
    "with no switch among its flags": (
        [workload(OPERATOR, *timings(60, 30, 5)[1:], "--leader-elect-release-on-cancel=false")],
        UNKNOWN,
    ),
    "with a variable for a switch": (
        [workload(MANAGER), workload(OPERATOR, env=[{"name": "LEADER_ELECTION", "value": "1"}])],
        UNKNOWN,
    ),
    **{
        f"beside {flag}": ([workload(MANAGER), workload(OPERATOR, flag)], code)
        for flag, code in {
            "--election-id=x": UNKNOWN,
            "--disable-leader-election": UNKNOWN,
            "--controller.leader-elect": UNKNOWN,
            "--election-timeout=1000": SAFE,
        }.items()
    },
    "beside a variable that names its candidate": (
        [workload(MANAGER), workload(OPERATOR, env=[{"name": "LEADER_ELECTION_IDENTITY"}])],
        UNKNOWN,
    ),
    "beside a mounted switch": ([workload(MANAGER), *mounting("leader_election = on")], UNKNOWN),
    "beside a mounted comment": ([workload(MANAGER), *mounting("# leader_election = on")], SAFE),
    "beside a writer of Leases": (granted("update"), UNKNOWN),
    "beside a reader of Leases": (granted("get"), SAFE),
    "beside a namesake of a writer": (granted("update", namespace="other"), SAFE),
    "beside a pod that shares its account": (granted("update", manager_account="op"), SAFE),
    "with a switch among Helm values": (
        [workload(MANAGER), {"controller": {"replicaCount": 2, "leaderElect": True}}],
        UNKNOWN,
    ),
    "a namesake of Flux": ([workload("ghcr.io/fluxcd/other:1", "--leader-elect")], UNKNOWN),
    "a release that no unseen file undoes": ([workload(SCHEDULER, "--config=/x")], VIOLATED),
    "a variable that may replace flags": ([workload(MANAGER, *timings(9, 8, 4), "$(X)")], UNKNOWN),
    "off, with replicas": ([workload(MANAGER), workload(OPERATOR, OFF, replicas=3)], VIOLATED),
    "off by default, with replicas": ([workload(PROVISIONER, replicas=2)], VIOLATED),
    "off, with an autoscaler": ([workload(MANAGER, OFF), autoscaler(4)], VIOLATED),
    "off, on every node": ([workload(MANAGER, OFF, kind="DaemonSet")], UNKNOWN),
    "off, with replicas to be filled in": ([workload(MANAGER, OFF, replicas="$N")], UNKNOWN),
    "off, alone": ([workload(MANAGER, OFF, replicas=1)], NOTHING_TO_CHECK),
    "a sidecar for its own node": (
        [workload(PROVISIONER, "--node-deployment", kind="DaemonSet")],
        NOTHING_TO_CHECK,
    ),
}


@pytest.mark.parametrize(("documents", "code"), OUTCOMES.values(), ids=OUTCOMES)
def test_the_verdict_on_a_manifest(imported, documents, code):
    assert cli_json("check", imported(*documents))[0] == code


@pytest.mark.parametrize(
    "words",
    [
        *(["check", "--format", each] for each in ("text", "json", "github", "junit", "markdown")),
        ["limits"],
        ["prove"],
        ["suggest"],
        ["report"],
    ],
    ids=" ".join,
)
def test_every_output_says_what_to_look_up(imported, words):
    code, out, _ = cli(*words, imported(workload(OPERATOR, *timings(60, 30, 5))))
    assert code == UNKNOWN
    assert "ReleaseOnCancel" in out


@pytest.mark.parametrize(
    "holder",
    [
        {"kind": "ConfigMap", "data": {"patroni.yml": "bootstrap:\n  dcs:\n    loop_wait: 10\n"}},
        {"kind": "postgresql", "spec": {"patroni": {"ttl": 30, "loop_wait": 10}}},
    ],
)
def test_patroni_inside_a_resource_is_not_passed_over(tmp_path, holder):
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text(yaml.safe_dump_all([workload(MANAGER), holder]))
    code, _, error = cli("import", manifest)
    assert code == NOTHING_TO_CHECK
    assert "Patroni's settings inside another document" in error


def test_a_guess_leaves_alone_the_verdicts_that_it_cannot_change(imported):
    file = imported(workload(OPERATOR, *timings(60, 30, 5)))
    verdicts = {name: each["verdict"] for name, each in cli_json("check", file)[2].items()}
    assert list(verdicts.values()) == ["unknown", "unknown", "holds"]
    file.write_text(file.read_text().partition("guessed =")[0])
    assert cli("check", file)[0] == SAFE


def test_a_rollout_is_unknown_while_the_followers_rule_is_a_guess(timing_file):
    keys = {"assume": {"pause": "0s", "stop": "0s"}, "kubernetes": {"guessed": ["lease_from"]}}
    old = timing_file("old.toml", **keys)
    keys["kubernetes"]["lease_duration"] = "60s"
    assert cli("diff", old, timing_file("new.toml", **keys))[0] == UNKNOWN


@pytest.mark.parametrize(
    ("image", "timeout"), [(MANAGER, "15s"), (SCHEDULER, "15s"), (PROVISIONER, "30s")]
)
def test_the_request_timeout_is_the_programs_own(imported, image, timeout):
    section = tomllib.loads(imported(workload(image, *timings(60, 30, 5))).read_text())
    assert section["kubernetes"]["request_timeout"] == timeout


def test_a_repair_moves_the_request_timeout_with_its_deadline(imported):
    file = imported(workload(MANAGER, *timings(60, 4, 2)))
    file.write_text(file.read_text().replace("[assume]", '[assume]\nstore_outage = "5s"'))
    repair = {each["setting"]: each["value"] for each in cli_json("check", file)[1]["repair"]}
    assert repair == {"kubernetes.renew_deadline": "15s", "kubernetes.request_timeout": "7.5s"}
