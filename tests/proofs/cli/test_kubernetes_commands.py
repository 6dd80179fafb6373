import json
from pathlib import Path

import pytest

from leaseproof.ops.cli.main import main

EXAMPLES = Path(__file__).parents[3] / "examples"
ASSUME = '[assume]\npause = "0s"\nstop = "0s"\nclock_drift = "0ppm"\nstore_latency = "0s"\n'
EXCLUSION = "kubernetes.no-two-leaders"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        code = main(list(map(str, words)))
        out, err = capsys.readouterr()
        return code, json.loads(out) if "json" in words else out + err * (code == 2)

    return command


def write(name="leaseproof.toml", more="", assume="", **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    Path(name).write_text(f"{ASSUME}{assume}\n[kubernetes]\n{lines}{more}")
    return name


def verdicts(result):
    return {each["id"]: each["verdict"] for each in result["properties"]}


@pytest.mark.parametrize(
    ("example", "program", "code", "repair"),
    [
        ("kube-scheduler", "kube-scheduler", 1, {"kubernetes.release_on_cancel": False}),
        ("kube-scheduler", "kube-controller-manager", 0, {}),
        ("operator", "", 1, {"kubernetes.lease_duration": "15s"}),
    ],
)
def test_two_commands_give_the_verdict(run, example, program, code, repair):
    manifest = (EXAMPLES / f"{example}.yaml").read_text().replace("kube-scheduler", program)
    Path("pod.yaml").write_text(manifest)
    Path("leaseproof.toml").write_text(run("import", "pod.yaml")[1])
    exit_code, result = run("check", "--format", "json")
    assert (exit_code, verdicts(result)[EXCLUSION]) == (code, "violated" if code else "proved")
    assert {each["setting"]: each["value"] for each in result["repair"]} == repair


def test_check_gives_the_margin_and_says_what_the_verdict_rests_on(run):
    code, text = run("check", write())
    words = " ".join(text.split())
    assert code == 0
    for phrase in (
        "margin 3 s:",
        "leans on store_latency",
        "an outage of 4.999 s",
        "leads within 23.8 s",
        "client-go v0.34",
        "not conformance-tested",
    ):
        assert phrase in words
    assert "never fire" not in words
    assert "-2 s even if the release never lands" in run("check", write(release_on_cancel=True))[1]


def test_a_stated_outage_and_takeover_can_fail(run):
    file = write(assume='store_outage = "5s"', more='[require]\ntakeover = "17s"')
    code, result = run("check", file, "--format", "json")
    assert (code, list(verdicts(result).values())) == (1, ["proved", "violated", "violated"])


def test_prove_does_not_pass_a_release(run):
    assert run("prove", write(lease_duration="1m"))[0] == 0
    assert run("prove", write(lease_duration="1m", release_on_cancel=True))[0] == 1


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"lease_duration": "10s"}, "above renew_deadline"),
        ({"renew_deadline": "2.4s"}, "above 1.2 times retry_period"),
        ({"retry_period": "0s"}, "above 0"),
    ],
)
def test_timings_that_client_go_refuses_are_bad_input(run, keys, problem):
    code, text = run("check", write(**keys))
    assert code == 2
    assert problem in text


def test_limits(run):
    code, result = run("limits", write(assume='store_outage = "1s"'), "--format", "json")
    found = {(x["property"], x["setting"]): (x["min_ms"], x["max_ms"]) for x in result["limits"]}
    assert code == 0
    assert found[EXCLUSION, "assume.store_latency"] == (None, 2999)
    assert found[EXCLUSION, "assume.pause"] == (None, 999)
    assert found[EXCLUSION, "kubernetes.lease_duration"] == (13_000, None)
    assert found["kubernetes.no-false-loss", "assume.store_outage"] == (None, 4999)


@pytest.mark.parametrize(("lease_from", "code"), [("record", 0), ("own-setting", 1)])
def test_a_longer_lease_is_a_safe_rollout_only_if_followers_read_it(run, lease_from, code):
    longer = {"lease_duration": "137s", "renew_deadline": "107s", "retry_period": "26s"}
    old, new = write("old", lease_from=lease_from), write("new", lease_from=lease_from, **longer)
    exit_code, text = run("diff", old, new)
    assert exit_code == code
    assert ("the leader has the new settings" in " ".join(text.split())) == bool(code)


def test_diff_fails_when_release_is_turned_on_and_not_when_it_is_turned_off(run):
    plain, releasing = write("plain"), write("releasing", release_on_cancel=True)
    assert run("diff", plain, releasing)[0] == 1
    assert run("diff", releasing, plain)[0] == 0


def test_report(run):
    code, page = run("report", write(release_on_cancel=True), "--format", "html")
    assert code == 1
    for phrase in ("not conformance-tested", "store_latency: client-go counts", "A pod", "<svg"):
        assert phrase in page
