import json
import tomllib

import pytest
import yaml

from leaseproof.ops.cli.main import main

SECRET = "hunter2"
FLAGS = [
    "--leader-elect-lease-duration=30s",
    "--leader-elect-renew-deadline=20s",
    "--leader-elect-retry-period=4s",
]
STATED, DEFAULTS = ("30s", "20s", "4s", False), ("15s", "10s", "2s", False)
CSI = ("15s", "10s", "5s", False)
BLOCK = {"leaseDuration": "30s", "renewDeadline": "20s", "retryPeriod": "4s"}
SCHEDULER = "registry.k8s.io/kube-scheduler:v1.34.3"
LEASE = "--leader-elect-lease-duration"


def pod(*others, volumes=(), named="app", **container):
    containers = [{"name": "main", "image": "example/app:1", **container}, *others]
    spec = {"containers": containers, "volumes": list(volumes)}
    return {"kind": "Deployment", "metadata": {"name": named}, "spec": {"template": {"spec": spec}}}


def script(text):
    return pod(command=["sh", "-c", text])


def config_map(**data):
    return {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}


def scheduler_config(**block):
    return {"kind": "KubeSchedulerConfiguration", "leaderElection": block}


def mounting(*flags, mount=None, items=(), image=SCHEDULER):
    return pod(
        image=image,
        args=["--config", "/etc/app/config", *flags],
        volumeMounts=[{"name": "v", **(mount or {"mountPath": "/etc/app/"})}],
        volumes=[{"name": "v", "configMap": {"name": "settings", "items": list(items)}}],
    )


@pytest.fixture
def run(tmp_path, capsys):
    def command(content):
        if isinstance(content, dict | list):
            content = yaml.safe_dump_all(content if isinstance(content, list) else [content])
        path = tmp_path / "input.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        code = main(["import", str(path)])
        out, err = capsys.readouterr()
        assert SECRET not in out + err
        return code, out, err

    return command


def timings(section):
    keys = ("lease_duration", "renew_deadline", "retry_period", "release_on_cancel")
    return tuple(section["kubernetes"][key] for key in keys)


READABLE = {
    "args": (pod(args=[f"--password={SECRET}", *FLAGS]), STATED),
    "command and args": (pod(command=["app", FLAGS[0]], args=FLAGS[1:]), STATED),
    "separate values": (pod(args=[x for flag in FLAGS for x in flag.split("=")]), STATED),
    "one dash": (pod(args=[flag[1:] for flag in FLAGS]), STATED),
    "the last wins": (pod(args=[f"{LEASE}=1h", *FLAGS]), STATED),
    "a switch takes no next word": (pod(args=["--leader-elect", "false"]), DEFAULTS),
    "another lease": (pod(args=["--leader-elect", "--node-lease-duration=40s"]), DEFAULTS),
    "no prefix": (pod(args=[flag.replace("leader-elect-", "") for flag in FLAGS]), STATED),
    "unrelated flags": (pod(args=[*FLAGS, "--retry-period=1", "--lease-duration=40s"]), STATED),
    "an unrelated flag beside a block": (
        [
            config_map(config=yaml.safe_dump({"leaderElection": BLOCK})),
            mounting("--retry-period=1s", image="app"),
        ],
        STATED,
    ),
    "quotes in a comment": (script(f'app {" ".join(FLAGS)} # or "{LEASE}=60s"'), STATED),
    "an apostrophe in a comment": (script("app \\\n --leader-elect # don't\n"), DEFAULTS),
    "a hash that is no comment": (script(f"app 'a #' \"b #\" c\\ #d {' '.join(FLAGS)}"), STATED),
    "flags in an array": (script("F=(\n" + " # it's\n".join(FLAGS) + "\n)\napp"), STATED),
    "csi sidecar": (pod(image="x/csi-provisioner:v5.1.0", args=["--leader-election"]), CSI),
    "snapshot controller": (pod(image="x/snapshot-controller:v8", args=["-leader-election"]), CSI),
    "csi sidecar by its flag": (pod(args=["--csi-address=/s", "--leader-election"]), CSI),
    "csi sidecar that releases": (
        pod(
            image="x/csi-attacher:v4",
            args=["--leader-election", "--feature-gates", "ReleaseLeaderElectionOnExit=true"],
        ),
        (*CSI[:3], True),
    ),
    "cloud controller manager": (pod(image="x/cloud-controller-manager:v1.31.0"), DEFAULTS),
    "beside timings of other things": (
        [
            pod(args=FLAGS),
            pod(args=["etcd", "--election-timeout=1000", "--retry-period=1s"]),
            {"kind": "Lease", "spec": {"leaseDurationSeconds": 15}},
            {"kind": "Role", "metadata": {"name": "leader-election-my-release"}},
            {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": FLAGS[0]}},
        ],
        STATED,
    ),
    "a variable named as its timing": (
        [
            config_map(RENEW_DEADLINE="20s"),
            pod(
                args=[FLAGS[0], FLAGS[1][:-3] + "$(RENEW_DEADLINE)", FLAGS[2]],
                envFrom=[{"configMapRef": {"name": "settings"}}],
            ),
        ],
        STATED,
    ),
    "go durations": (
        pod(args=[f"{LEASE}=0h1m.5s", "--leader-elect-retry-period=1500000us"]),
        ("60500ms", "10s", "1500ms", False),
    ),
    "script": (
        pod(
            command=["/bin/sh", "-ec"],
            args=[
                f"# don't use {LEASE}=1s\nexec app --url=a#b {FLAGS[0]} \\\n"
                f'  {FLAGS[1]} --leader-elect-retry-period "${{P}}"; echo done'
            ],
            env=[{"name": "P", "value": "4s"}],
        ),
        STATED,
    ),
    "flags in a script's variable": (
        pod(command=["bash", "-c", f'F="{" ".join(FLAGS)}"; app $F']),
        STATED,
    ),
    "variables": (
        [
            config_map(deadline="20s", PERIOD="4s"),
            pod(
                args=[f"{LEASE}=$(L)", FLAGS[1][:-3] + "$(D)", FLAGS[2][:-2] + "$(PERIOD)"],
                envFrom=[{"configMapRef": {"name": "settings"}}],
                env=[
                    {"name": "N", "value": "30"},
                    {"name": "L", "value": "$(N)s"},
                    {
                        "name": "D",
                        "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "deadline"}},
                    },
                ],
            ),
        ],
        STATED,
    ),
    "list as json": (json.dumps({"kind": "List", "items": [pod(args=FLAGS)]}, indent="\t"), STATED),
    "utf-16": (yaml.safe_dump(pod(args=FLAGS)).encode("utf-16"), STATED),
    "aliases and tags": (
        f"a: &a {json.dumps(BLOCK)}\nb: !vault {SECRET}\nleaderElection:\n  <<: *a\n",
        STATED,
    ),
    "beside an alerting rule": ([config_map(rule="{{ $labels.pod }}"), pod(args=FLAGS)], STATED),
    "flux": (
        pod(
            image="ghcr.io/fluxcd/source-controller:v1",
            args=["--enable-leader-election", "--leader-election-lease-duration=1m"],
        ),
        ("60s", "30s", "5s", True),
    ),
    "flux without its release": (
        pod(
            image="ghcr.io/fluxcd/helm-controller:v1",
            args=["--enable-leader-election", "--leader-election-release-on-cancel=false"],
        ),
        ("35s", "30s", "5s", False),
    ),
    "cert-manager": (pod(image="x/cert-manager-controller:v1"), ("60s", "40s", "15s", True)),
    "scheduler by image": (pod(image=SCHEDULER), (*DEFAULTS[:3], True)),
    "scheduler by command": (pod(command=["/bin/kube-scheduler", *FLAGS]), (*STATED[:3], True)),
    "scheduler behind a wrapper": (
        pod(command=["/go-runner", "--log-file=x", "--also-stdout", "/bin/kube-scheduler"]),
        (*DEFAULTS[:3], True),
    ),
    "a lock named as the scheduler": (
        pod(args=["--leader-elect-resource-name", "kube-scheduler"]),
        DEFAULTS,
    ),
    "controller manager": (pod(command=["kube-controller-manager"]), DEFAULTS),
    "controller manager that releases": (
        pod(
            command=["kube-controller-manager"],
            args=["--feature-gates=A=false,ControllerManagerReleaseLeaderElectionLockOnExit=true"],
        ),
        (*DEFAULTS[:3], True),
    ),
    "block": (scheduler_config(**BLOCK), (*STATED[:3], True)),
    "block of zeros": (scheduler_config(leaseDuration="0s"), (*DEFAULTS[:3], True)),
    "openshift": (
        {"apiVersion": "operator.openshift.io/v1alpha1", "leaderElection": {}},
        ("137s", "107s", "26s", True),
    ),
    "block in a config map": (config_map(config=json.dumps({"leaderElection": BLOCK})), STATED),
    "flags override a mounted block": (
        [config_map(config=yaml.safe_dump(scheduler_config(**BLOCK))), mounting(f"{LEASE}=1m")],
        ("60s", "20s", "4s", True),
    ),
    "renamed and mounted alone": (
        [
            config_map(key=yaml.safe_dump({"leaderElection": BLOCK})),
            mounting(
                mount={"mountPath": "/etc/app/config", "subPath": "file"},
                items=[{"key": "key", "path": "file"}],
                image="app",
            ),
        ],
        STATED,
    ),
    "static pod and its configuration": (
        [pod(image=SCHEDULER, args=["--config=/host/file"]), scheduler_config(**BLOCK)],
        (*STATED[:3], True),
    ),
}


@pytest.mark.parametrize(("content", "expected"), READABLE.values(), ids=READABLE)
def test_it_reads(run, content, expected):
    code, out, err = run(content)
    assert code == 0, err
    assert timings(tomllib.loads(out)) == expected


FROM_SECRET = [{"name": "L", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSED = {
    "helm": ("kind: Pod\n{{- if .Values.x }}\nspec: {}\n", "unrendered template (line 2)"),
    "helm value": ("metadata:\n  name: {{ .Release.Name }}\n", "unrendered template (line 2)"),
    "quoted template": (pod(args=[LEASE + "={{ .Values.lease }}"]), "unrendered template"),
    "template for flags": (pod(args=["--leader-elect", "{{ more }}"]), "unrendered template"),
    "envsubst": (pod(args=[LEASE + "=${LEASE}"]), "unrendered template"),
    "template in a config map": (config_map(c="leaderElection:\n  {{ x }}: 1"), "settings/c"),
    "secret variable": (pod(args=[f"{LEASE}=$(L)"], env=FROM_SECRET), "is in a Secret"),
    "no settings": (pod(args=["--port=80"]), "no lease timings"),
    "only a secret": ({"kind": "Secret", "leaderElection": BLOCK}, "no lease timings"),
    "a scalar": (SECRET, "no lease timings"),
    "off": (pod(image=SCHEDULER, args=["--leader-elect=false"]), "leader election is off"),
    "no unit": (pod(args=[f"{LEASE}=30"]), "not a Go duration"),
    "no value": (pod(args=[LEASE, f"--password={SECRET}"]), "not a Go duration"),
    "microseconds": (pod(args=[f"{LEASE}=15s1us"]), "whole number of milliseconds"),
    "not a switch": (pod(args=[f"--leader-elect={SECRET}"]), "neither true nor false"),
    "unknown timing": (pod(args=["--leader-election-timeout=5s"]), "--leader-election-timeout"),
    "flag and value as one": (pod(args=[f"{LEASE} {SECRET}"]), "as written"),
    "unknown key": ({"leaderElection": {"leaseDurationSeconds": 5}}, "leaseDurationSeconds"),
    "timing in a variable": (
        pod(args=["--leader-elect"], env=[{"name": "LEASE_DURATION", "value": SECRET}]),
        "LEASE_DURATION",
    ),
    "colon for equals": (pod(args=[f"--leader-election-ttl-url:redis://u:{SECRET}@h"]), "ttl-url "),
    **{
        flag: (pod(args=["--leader-elect", f"{flag}=9s"]), f"{flag} may be a timing")
        for flag in (
            "--lease-duration",
            "--lease-duration-seconds",
            "--controller-leader-election-lease-duration",
            "--election-renew-deadline",
            "--lease-retry-period",
        )
    },
    "two switches": (pod(args=["--leader-elect", "--enable-leader-election=false"]), "disagree"),
    "two spellings": (pod(args=[FLAGS[0], "--renew-deadline=5s"]), "--renew-deadline may be"),
    "nested": ({"leaderElection": {"config": BLOCK}}, "leaderElection.config has timings"),
    "beside its block": ({"leaderElection": {}, "leaseDuration": "9s"}, "leaseDuration, in"),
    "another block": ([pod(args=FLAGS), {"election": {"retryPeriod": 4}}], "retryPeriod, in"),
    "gates in a variable": (
        pod(command=["kube-controller-manager", "--feature-gates=$(L)"], env=FROM_SECRET),
        "--feature-gates",
    ),
    "mounted script": (
        [pod(image=SCHEDULER), config_map(start=f"exec app {FLAGS[2]} --password={SECRET}")],
        "--leader-elect-retry-period, in ConfigMap settings",
    ),
    "kubeadm": (
        [pod(image=SCHEDULER), {"kind": "ClusterConfiguration", "extraArgs": {LEASE[2:]: "9s"}}],
        "lease-duration, in ClusterConfiguration",
    ),
    "flags that an entrypoint adds": (
        pod(image=SCHEDULER, env=[{"name": "OPTS", "value": FLAGS[2]}]),
        "the variable OPTS",
    ),
    "a flag in a value": (pod(image=SCHEDULER, args=[f"--opts={FLAGS[2]}"]), "not written as a"),
    "a comment ends the command": (script(f"app \\\n # --v=2 \\\n {FLAGS[0]}"), "after the end"),
    "files run together": ("kind: Pod\nspec: {}\nkind: Pod\n", "line 3 repeats a top-level key"),
    "branches": (
        pod(command=["sh", "-c", f"test -f x && app {LEASE}=20s || app {LEASE}=30s"]),
        "two values",
    ),
    "open quote": (pod(command=["sh", "-c", "app --leader-elect '"]), "quote"),
    "refused by client-go": (pod(args=[f"{LEASE}=5s"]), "above renew_deadline"),
    "empty": ("# nothing\n---\n", "empty"),
    "broken": (f"password: {SECRET}: [\n", "not valid YAML or JSON (line 1"),
    "bad tag": (f"a: !!int {SECRET}\n", "not valid YAML"),
    "tab": ("a:\n\tb: 1\n", "line 2 is indented with a tab"),
    "no-break space": ("leaderElection:\n  leaseDuration:\u00a05s\n", "line 2 has a no-break"),
    "binary": (b"\x80\x81\x82\x83", "not Unicode"),
    "large": (b"#" * (16 * 2**20 + 1), "16 MiB"),
    "deep": ("[" * 200 + "]" * 200, "nested deeper"),
    "alias bomb": (BOMB, "aliases expanded"),
    "alias chain": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(1300)),
        "nested too deeply",
    ),
    "alias loop": ("&a [*a]", "aliases expanded"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_it_names_the_cause(run, content, cause):
    code, out, err = run(content)
    assert (code, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err


def test_it_says_which_defaults_it_applied_and_which_it_guessed(run):
    _, out, err = run(pod(image=SCHEDULER, args=[FLAGS[0]]))
    assert f"# {LEASE}\n" in out
    assert out.count("# the default of kube-scheduler") == 3
    assert "STARTING VALUES" in out
    assert not err
    for guessed in (pod(args=[FLAGS[0]]), mounting(FLAGS[0]), pod(image=SCHEDULER, args=["$(X)"])):
        _, out, err = run(guessed)
        assert "# GUESSED: the default" in out
        assert "renew_deadline, retry_period, " in err and "had to be GUESSED" in err
    assert "guessed" not in run(pod(image=SCHEDULER))[1]
    assert "guessed" in run(pod(image=SCHEDULER, command=["/start.sh"]))[1]


def test_a_block_that_switches_election_off_does_not_say_how_many_pods_run(run):
    section = tomllib.loads(run(scheduler_config(leaderElect=False))[1])["kubernetes"]
    assert (section["leader_elect"], section["guessed"]) == (False, ["replicas"])


def test_each_program_gets_a_profile(run):
    sidecars = [{"name": "b", "args": ["--leader-election"]}, {"name": "plain"}]
    off = {"name": "off", "args": ["--leader-elect=0"]}
    _, out, err = run([pod(*sidecars, off, args=FLAGS), pod(args=FLAGS), pod(image=SCHEDULER)])
    profiles = {name: timings(each) for name, each in tomllib.loads(out)["profiles"].items()}
    scheduler = (*DEFAULTS[:3], True)
    assert profiles == {"app/main": STATED, "app/b": DEFAULTS, "app": STATED, "app-2": scheduler}
    assert "skipped app/off" in err


def test_an_old_image_follows_its_own_setting(run):
    for minor, expected in ((26, "own-setting"), (27, None)):
        _, out, _ = run(pod(image=f"registry.k8s.io/kube-controller-manager:v1.{minor}.1"))
        assert tomllib.loads(out)["kubernetes"].get("lease_from") == expected


@pytest.mark.parametrize("copies", [1, 2])
def test_a_name_stays_text(run, copies):
    name = '"]\n[require]\ntakeover = "1s"\r\x1b[2J\u2028'
    code, out, err = run([pod(named=name, args=FLAGS) for _ in range(copies)])
    assert code == 0
    assert set(tomllib.loads(out)) == {"assume", "profiles" if copies > 1 else "kubernetes"}
    assert all(line.isprintable() for line in (out + err).split("\n"))


def test_variables_cannot_multiply(run):
    env = [{"name": f"V{n + 1}", "value": f"$(V{n})" * 10} for n in range(50)]
    code, _, err = run(pod(args=[f"{LEASE}=$(V50)"], env=[{"name": "V0", "value": "1s"}, *env]))
    assert code == 2
    assert "variable" in err


def test_a_missing_file(tmp_path, capsys):
    assert main(["import", str(tmp_path / "none.yaml")]) == 2
    assert "cannot be read" in capsys.readouterr().err
