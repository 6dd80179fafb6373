"""What the engine does for a section that the runtime does not implement."""

import pkgutil

import pytest

import leaseproof
from leaseproof.timing.file.schema import OTHER_SYSTEMS, SECTIONS
from leaseproof_proofs.sources import sections as protocols
from support import SAFE, cli, cli_json, timing_text

ASSUME = timing_text(assume={"pause": "100ms", "stop": "100ms"}).partition("[heartbeat]")[0]


@pytest.fixture
def kubernetes(tmp_path):
    def write(name, keys=""):
        path = tmp_path / name
        path.write_text(ASSUME.replace('store_outage = "5s"', "") + f"[kubernetes]\n{keys}")
        return path

    return write


def test_every_section_has_its_protocol():
    found = {module.name for module in pkgutil.iter_modules(protocols.__path__)}
    assert found == SECTIONS.keys() - {"assume", "require"}
    assert {name for name in found if not protocols.protocol_of(name).has_runtime} == set(
        OTHER_SYSTEMS
    )


@pytest.mark.parametrize("name", OTHER_SYSTEMS)
def test_the_runtime_loads_it_and_rejects_a_misspelling(timing_file, name):
    assert leaseproof.load_timing(timing_file(**{name: {}})).lease_duration_ms == 30_000
    with pytest.raises(leaseproof.TimingFileError, match=rf"did you mean \[{name}\]"):
        leaseproof.load_timing(timing_file(**{name[:-1]: SAFE["heartbeat"]}))
    with pytest.raises(leaseproof.TimingFileError, match="unknown key"):
        leaseproof.load_timing(timing_file(**{name: {"nonsense": "1s"}}))


def test_a_violation_has_notes_figures_and_a_repair_but_no_replay(kubernetes, tmp_path):
    path, trace = kubernetes("k.toml", "release_on_cancel = true"), tmp_path / "trace.json"
    code, report, properties = cli_json("check", path, "--save-trace", trace)
    assert (code, properties["kubernetes.no-two-leaders"]["replayed"]) == (1, False)
    assert [(x["setting"], x["value"]) for x in report["repair"]] == [
        ("kubernetes.release_on_cancel", False)
    ]
    assert "client-go" in report["notes"][0]["note"]
    assert "kubernetes.takeover" in {each["name"] for each in report["figures"]}
    code, out, _ = cli("replay", trace)
    assert (code, "no code to run" in out) == (3, True)


def test_prove_does_not_pass_an_overlap_that_has_no_theorem(tmp_path):
    path = tmp_path / "patroni.toml"
    path.write_text(ASSUME + '[patroni]\nttl = "5m"\n')
    code, _, properties = cli_json("prove", path)
    assert (code, properties["patroni.no-two-primaries"]["verdict"]) == (1, "proved")


def test_suggest_moves_a_setting_only_to_keep_a_margin(kubernetes):
    old, new = kubernetes("old.toml"), kubernetes("new.toml", 'lease_duration = "14s"')
    code, report, _ = cli_json("suggest", new)
    assert (code, report["left_alone"]) == (0, ["kubernetes"])
    code, out, _ = cli("suggest", new, "--old", old)
    new.write_text(new.read_text().partition("[kubernetes]")[0] + out)
    assert (code, cli("diff", old, new)[0]) == (0, 0)


@pytest.mark.parametrize(
    "keys", ["", 'watchdog = "required"\nsafety_margin = "1m"\nfailsafe_mode = true\n']
)
def test_prove_judges_each_exclusion_as_check_does(tmp_path, keys):
    path = tmp_path / "patroni.toml"
    path.write_text(ASSUME + '[patroni]\nttl = "5m"\n' + keys)
    (code, _, proved), (_, _, checked) = cli_json("prove", path), cli_json("check", path)
    assert code == (3 if keys else 1)
    for name in ("patroni.no-two-primaries", "patroni.no-orphan-primary"):
        assert [proved[name][x] for x in ("verdict", "reason")] == [
            checked[name][x] for x in ("verdict", "reason")
        ]


def test_an_unsafe_rollout_gets_only_advice_that_applies(kubernetes):
    own = 'lease_from = "own-setting"\n'
    slow = own + 'lease_duration = "140s"\nrenew_deadline = "107s"\nretry_period = "26s"'
    code, out, _ = cli("diff", kubernetes("old.toml", own), kubernetes("new.toml", slow))
    assert (code, "Roll out in steps" in out, "not safe side by side" in out) == (1, True, True)
    assert "leaseproof suggest" not in out and "one role's" not in out


def test_conform_skips_a_section_that_has_no_runtime(kubernetes, timing_file):
    code, _, err = cli("conform", kubernetes("k.toml"))
    assert (code, "nothing to test" in err) == (2, True)
    _, report, _ = cli_json("conform", timing_file(kubernetes={}), "--runs", "1")
    assert {suite["section"] for suite in report["suites"]} == {"heartbeat"}


def test_what_import_and_prepare_print_is_in_the_schema(tmp_path):
    (tmp_path / "patroni.yml").write_text("ttl: 30\nloop_wait: 10\nretry_timeout: 10\n")
    assert cli_json("import", tmp_path / "patroni.yml")[0] == 0
    assert cli_json("prepare", "--store", f"sqlite:///{tmp_path}/leases.db")[0] == 0
