import tomllib

import pytest

from support import ROOT, cli, cli_json

EXAMPLE = ROOT / "examples/patroni.yml"
SHOWN = ROOT / "examples/patroni-show-config.yml"
MEMBER = "scope: orders\nname: db1\netcd3: {host: 'etcd:2379', password: hunter2}\n"
SAFE = MEMBER + "watchdog: {mode: required, safety_margin: 35}\nbootstrap: {dcs: {ttl: 70%s}}\n"


@pytest.fixture
def run_import(tmp_path):
    def run(text):
        (tmp_path / "patroni.yml").write_text(text)
        code, out, err = cli("import", tmp_path / "patroni.yml")
        (tmp_path / "leaseproof.toml").write_text(out)
        assert "hunter2" not in out + err
        return code, out, err

    return run


def prose(text):
    return " ".join(text.replace("# ", "").split())


def test_the_example_is_violated_and_its_repair_is_safe(run_import, tmp_path):
    code, out, _ = run_import(f"{EXAMPLE.read_text()}---\n{SHOWN.read_text()}")
    assert (code, "example-password" in out) == (0, False)
    assert 'loop_wait = "10s" Patroni\'s default' in prose(out)
    code, out, _ = cli("check", tmp_path / "leaseproof.toml")
    assert code == 1
    assert "patroni.no-two-primaries: VIOLATED" in out
    assert "Patroni 4.1.6" in out and "not conformance-tested" in prose(out)
    assert 'checked safe: [patroni] ttl = "58s" safety_margin = "32s"' in prose(out)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("loop_wait: 5\nttl: '45'\n", {"ttl": "45s", "loop_wait": "5s", "retry_timeout": "10s"}),
        ("ttl: 45.9\npostgresql: {use_slots: true}\n", {"ttl": "45s", "watchdog": "automatic"}),
        (MEMBER + "ttl: 90\n---\nloop_wait: 5\n", {"ttl": "30s"}),
        (SAFE % "" + "---\nttl: 60\nslots: {a: {type: physical}}\n", {"ttl": "60s"}),
        (SAFE % "" + "---\nslots: {}\nttl: 80\nwatchdog: {mode: off}\n", {"watchdog": "required"}),
        (MEMBER + "bootstrap: {dcs: {ttl: 70}}\n---\npostgresql: {}\n", {"ttl": "30s"}),
        ("ttl: 120\nwatchdog: {mode: required}\n", {"ttl": "120s", "watchdog": "automatic"}),
        ("watchdog: {mode: required}\n---\nttl: 40\n", {"ttl": "40s", "watchdog": "required"}),
        (MEMBER + "watchdog: {mode: off}\n", {"watchdog": "off"}),
        (MEMBER + "watchdog: {mode: on}\n", {"watchdog": "off"}),
        (MEMBER + "watchdog: {mode: Require}\n", {"watchdog": "required", "safety_margin": "5s"}),
        (MEMBER + "watchdog: {mode: required, driver: testing}\n", {"watchdog": "off"}),
        (MEMBER + "watchdog: {safety_margin: -1}\n", {"safety_margin": "half-ttl"}),
        (MEMBER + "bootstrap: {dcs: {watchdog: {mode: required}}}\n", {"watchdog": "automatic"}),
        ("etcd3: {use_proxies: true}\n", {"use_proxies": True}),
        (
            SAFE % ", loop_wait: 2" + "---\nloop_wait: 4\nttl: 80\n",
            {"ttl": "80s", "loop_wait": "4s"},
        ),
        (SAFE % "" + "---\nloop_wait: 4\nttl: 80\n", {"watchdog": "required"}),
    ],
)
def test_settings_are_read_as_patroni_reads_them(run_import, text, expected):
    code, out, _ = run_import(text)
    assert code == 0
    assert expected.items() <= tomllib.loads(out)["patroni"].items()


def test_what_patroni_ignores_or_rewrites_is_said(run_import, tmp_path):
    _, out, err = run_import(MEMBER + "ttl: 90\n---\nretry_timeout: 20\n")
    assert "top-level ttl is left out" in err
    rewritten = "loop_wait = 10 s runs as 1 s, retry_timeout = 20 s runs as 14 s"
    assert "top-level ttl is left out" in prose(out)
    assert rewritten in prose(out)
    assert rewritten in prose(cli("check", tmp_path / "leaseproof.toml")[1])


def test_several_files_are_read_together(tmp_path):
    local, shown = tmp_path / "patroni.yml", tmp_path / "shown.yml"
    local.write_text((SAFE % "").rstrip())
    shown.write_text("ttl: 50\n")
    section = tomllib.loads(cli("import", local, shown)[1])["patroni"]
    assert (section["ttl"], section["watchdog"], "guessed" in section) == ("50s", "required", False)
    shown.write_text("")
    code, _, err = cli("import", local, shown)
    assert code == 2 and "shown.yml: it is empty" in err


def test_check_says_that_bootstrap_timings_are_a_guess(run_import, tmp_path):
    run_import(SAFE % "")
    code, out, _ = cli("check", tmp_path / "leaseproof.toml")
    assert code == 3
    assert "For ttl, loop_wait, retry_timeout, look at `patronictl show-config`" in prose(out)


def test_no_guessed_timing_excuses_a_missing_watchdog(run_import, tmp_path):
    run_import(MEMBER)
    found = cli_json("check", tmp_path / "leaseproof.toml")[2]
    assert found["patroni.no-orphan-primary"]["verdict"] == "violated"
    assert found["patroni.no-two-primaries"]["verdict"] == "unknown"


def test_timings_that_suggest_chooses_are_no_longer_guesses(run_import, tmp_path):
    run_import(EXAMPLE.read_text())
    code, result, _ = cli_json("suggest", tmp_path / "leaseproof.toml")
    assert (code, result["settings"]["patroni.guessed"]) == (0, [])


def test_a_guess_at_the_store_is_a_warning(run_import):
    _, out, err = run_import("loop_wait: 5\n")
    assert "etcd3" in err
    assert tomllib.loads(out)["patroni"]["guessed"] == ["watchdog", "use_proxies", "store"]
    assert "etcd3" not in run_import(MEMBER)[2]


@pytest.mark.parametrize(("more", "verdict"), [("", "safe"), (", failsafe_mode: on", "unknown")])
def test_failsafe_mode_turns_safe_into_unknown(run_import, tmp_path, more, verdict):
    run_import(SAFE % "" + f"---\n{{ttl: 70{more}}}\n")
    assert cli_json("check", tmp_path / "leaseproof.toml")[1]["verdict"] == verdict


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MEMBER + "bootstrap: {dcs: {ttl: 30s}}\n", "bootstrap.dcs.ttl is not a whole number"),
        ("loop_wait: hunter2\n", "loop_wait is not a whole number"),
        ("loop_wait: .inf\n", "loop_wait is not a whole number"),
        ("loop_wait: 1000000000000\n", "longer than the limit"),
        (MEMBER + "bootstrap: {dcs: {ttl: '{{ hunter2 }}'}}\n", "unrendered template"),
        (SAFE % ", failsafe_mode: '${FAILSAFE}'", "unrendered template"),
        (MEMBER + "bootstrap: {dcs: [hunter2]}\n", "must be a block"),
        (MEMBER + "watchdog: {safety_margin: '5'}\n", "no quotes or unit"),
        (MEMBER + "watchdog: {safety_margin: -2}\n", "must be -1 or"),
        (MEMBER + "watchdog: {mode: required, safety_margin: 25}\n", "promotes no member"),
        ("scope: orders\nconsul: {token: hunter2}\n", "`consul`"),
        ("loop_wait: 10\npause: true\n", "paused"),
        ("loop_wait: 10\nstandby_cluster: {host: hunter2}\n", "standby cluster"),
        (SAFE % "" + "---\npause: true\npostgresql: {}\n", "paused"),
        (SAFE % "" + "tags:\n  nosync: false---\nloop_wait: 10\nttl: 30\n", "at its top level"),
        (MEMBER + "postgresql: {}\n# end---\npostgresql: {}\n", "repeats a top-level key"),
        (SAFE % "" + "---\nError: hunter2\n", "document 2 is neither"),
        (MEMBER + "citus: {group: 0}\n", "Citus"),
        (MEMBER + "---\nloop_wait: 1\n---\nloop_wait: 2\n", "a cluster at a time"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_its_cause(run_import, text, cause):
    code, out, err = run_import(text)
    assert (code, out) == (2, "")
    assert cause in prose(err)


def test_limits_and_report_cover_the_section(run_import, tmp_path):
    run_import(SAFE % "" + "---\nttl: 70\n")
    file = tmp_path / "leaseproof.toml"
    limits = {(x["property"], x["setting"]): x for x in cli_json("limits", file)[1]["limits"]}
    assert limits["patroni.no-two-primaries", "patroni.safety_margin"]["min_ms"] == 32_000
    assert cli("report", file, "-o", tmp_path / "report.html")[0] == 0
    assert "the worst takeover" in (tmp_path / "report.html").read_text().lower()
