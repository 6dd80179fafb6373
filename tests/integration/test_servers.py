import os
import subprocess
import sys

import psutil
import psycopg
import pytest
import redis

from leaseproof_proofs.servers import MissingProgramError, Redis, ServerError
from support import eventually


def test_a_server_comes_back_with_its_data_kept_restored_or_wiped(start_server):
    server = start_server("postgresql")

    def ask(statement):
        with psycopg.connect(server.url) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    ask("CREATE TABLE t AS SELECT 1 AS n")
    server.back_up()
    ask("UPDATE t SET n = 2")
    server.start("kept")
    assert ask("TABLE t") == [(2,)]
    server.start("restored")
    assert ask("TABLE t") == [(1,)]
    server.start("wiped")
    assert ask("SELECT to_regclass('t')") == [(None,)]


def test_a_pooler_leads_to_its_server(start_server, postgres_server):
    with psycopg.connect(start_server("pgbouncer", postgres_server).url) as connection:
        assert connection.execute("SHOW port").fetchone() == (str(postgres_server.port),)


def test_a_frozen_server_is_silent_until_it_thaws(start_server):
    server = start_server("redis")
    with server.frozen(), pytest.raises(redis.TimeoutError):
        redis.from_url(server.url, socket_timeout=0.05, retry=None).ping()
    assert redis.from_url(server.url).ping()


def test_another_node_leads_when_the_leader_is_frozen(start_server):
    cluster = start_server("etcd", nodes=3)
    first = cluster.leader()
    first.freeze()
    eventually(lambda: cluster.leader() not in (None, first), within_s=60)


@pytest.mark.usefixtures("redis_server")
def test_even_a_frozen_server_ends_with_its_parent(tmp_path):
    code = """if True:
        from leaseproof_proofs.servers import Redis
        with Redis() as server, server.frozen():
            print(server.processes[0].pid, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) as parent:
        server = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    eventually(lambda: not server.is_running())


def test_a_server_that_cannot_start_says_why(start_server):
    with pytest.raises(ServerError, match="no-such-option"):
        start_server("redis", "--no-such-option", "1")


def test_a_missing_program_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingProgramError, match="apt-get install redis-server"), Redis():
        pass
