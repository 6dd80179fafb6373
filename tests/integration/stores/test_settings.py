"""URLs, the settings that are refused, and `doctor`."""

import json
import subprocess
import sys

import psycopg
import pytest
import redis

import leaseproof
from leaseproof import StoreError, UnsafeStoreError
from leaseproof.ops.cli.main import main
from support import ROOT, cli, cli_json, eventually


@pytest.mark.parametrize(
    "login", ["me:hunter2", "me:hunter2/x", "me:1/hunter2", "me:x@hunter2", "me:hunter2%zz#"]
)
def test_a_password_reaches_no_output(server, login, capsys):
    scheme, place = server.url.split("://")
    url = f"{scheme}://{login}@{place.split('@')[-1]}"
    for wrong in (
        url,
        f"{url}?nonsense=hunter2&password=hunter2",
        f"{scheme}://me:hunter2",
        f"{server.url}&password=hunter2",
    ):
        assert main(["status", "--store", wrong]) == 2
    with pytest.raises(SystemExit):
        main(["status", "--store", "memory://", url])
    assert "hunter2" not in "".join(capsys.readouterr())


def test_a_password_with_odd_characters_works(start_server):
    server = start_server("redis", "--requirepass", "p@ss/w:rd+%")
    url = server.url.replace("//", "//:p%40ss%2Fw:rd+%25@").replace("redis:", " Valkey:")
    assert leaseproof.connect(url).read("job").token == 0


def test_eviction_is_refused_and_doctor_says_why(start_server):
    url = start_server("redis", "--maxmemory-policy", "allkeys-lru").url
    with pytest.raises(UnsafeStoreError, match="noeviction"):
        leaseproof.connect(url)
    code, out, _ = cli("doctor", "--store", url)
    assert code == 1 and "failed: maxmemory-policy" in out


def test_a_redis_with_a_replica_is_refused_unless_failover_is_fenced(start_server):
    primary = start_server("redis")
    replica = start_server("redis", "--replicaof", "127.0.0.1", str(primary.port))
    eventually(lambda: redis.Redis.from_url(primary.url).info()["connected_slaves"])
    with pytest.raises(UnsafeStoreError, match="asynchronous failover"):
        leaseproof.connect(primary.url)
    with pytest.raises(UnsafeStoreError, match="must be the primary"):
        leaseproof.connect(replica.url + "?failover=fenced")
    assert leaseproof.connect(primary.url + "?failover=fenced").read("job").token == 0


def test_a_postgres_with_an_asynchronous_standby_is_refused(start_server):
    server = start_server("postgresql")
    with psycopg.connect(server.url, replication="true", autocommit=True):
        with pytest.raises(UnsafeStoreError, match="asynchronous failover"):
            leaseproof.connect(server.url)
        assert leaseproof.connect(server.url + "?failover=fenced").read("job").token == 0


def test_a_role_with_a_schema_of_its_own_gets_no_second_store(start_server):
    server = start_server("postgresql")
    with psycopg.connect(server.url) as admin:
        for role in ("web", "cron"):
            admin.execute(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA AUTHORIZATION {role}")
    web, cron = (server.url.replace("postgres@", f"{role}@") for role in ("web", "cron"))
    leaseproof.connect(web)
    with pytest.raises(UnsafeStoreError, match="the schema web"):
        leaseproof.connect(cron)
    assert leaseproof.connect(f"{cron}?options=-csearch_path%3Dcron").read("job").token == 0


def test_status_makes_no_store(server, capsys):
    for _ in range(2):
        assert main(["status", "--store", f"{server.url}?namespace=mistyped"]) == 2
        assert "there is no lease store" in capsys.readouterr().err


def test_doctor_holds_what_it_measures_against_the_file(redis_server, client, timing_file):
    store = client(redis_server)

    def failures(**changes):
        words = ["--store", store.url, "--duration", "100ms"]
        code, report, _ = cli_json("doctor", timing_file(**changes), *words)
        failed = [c["subject"] for c in report["checks"] if c["status"] == "failed"]
        assert code == bool(failed)
        return failed

    assert failures(assume={"pause": "20s", "store_latency": "20s"}) == []
    assert failures(assume={"pause": "0s", "store_latency": "0s"}) == ["store_latency", "pause"]
    assert failures(heartbeat={"lease": "31s"}) == ["max_lease"]
    assert not redis.Redis.from_url(redis_server.url).keys("leaseproof:doctor*")


def test_doctor_wants_etcds_slack_in_the_file(etcd_server, client, timing_file):
    code, out, _ = cli("doctor", timing_file(), "--store", client(etcd_server).url)
    assert code == 1 and 'store_slack = "2000ms"' in out


def test_run_takes_a_server_that_is_down_for_a_lease_not_acquired(start_server, timing_file):
    server = start_server("redis")
    server.kill()
    with pytest.raises(StoreError, match="cannot use redis:"):
        leaseproof.connect(server.url)
    words = ["--file", timing_file(), "--store", server.url, "--lease", "job", "--", "true"]
    assert subprocess.run([sys.executable, "-m", "leaseproof", "run", *words]).returncode == 75


def test_format_1_opens(redis_server):
    fields = json.loads((ROOT / "tests/formats/redis-1.json").read_text())
    redis.Redis.from_url(redis_server.url).hset("leaseproof:format-1", mapping=fields)
    status = leaseproof.connect(f"{redis_server.url}?namespace=format-1").read("job")
    assert (status.token, status.value, status.stamp) == (41, "page 3", "a stamp")


def test_a_later_format_is_refused(redis_server):
    redis.Redis.from_url(redis_server.url).hset("leaseproof:later", "l", '1 {"format":2}')
    with pytest.raises(StoreError, match="upgrade leaseproof"):
        leaseproof.connect(f"{redis_server.url}?namespace=later")
