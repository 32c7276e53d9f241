import os
import signal
import socket
import sys
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from hypha_site.embedded.child import family_of, is_alive
from tests.hypha_site import errand
from tests.installation import Installation, until

CHILDREN = {"postgres", "valkey", "web", "runs", "indexing"}


@pytest.fixture(scope="module")
def hypha():
    """These tests kill things, so they do not share the session's installation."""
    with Installation(errand.FILES) as installation:
        yield installation


def refusal(finished):
    [sentence] = finished.stderr.splitlines()
    assert finished.returncode == 1
    return sentence


def keys_in(hypha):
    with hypha.database() as database:
        return database.execute("SELECT count(*) FROM access_apikey").fetchone()[0]


def test_the_first_start_says_where_and_how_to_sign_in(hypha):
    assert f"Sign in at {hypha.url}" in hypha.output
    assert len(hypha.owner_password) >= 16
    assert hypha.client().get("/ready").status_code == 200


def test_everything_descends_from_up_and_listens_on_loopback_only(hypha):
    assert {name: child.ppid() for name, child in hypha.children.items()} == dict.fromkeys(CHILDREN, hypha.up.pid)
    links = [link for child in hypha.children.values() for link in child.net_connections()]
    assert [link.laddr.ip for link in links if link.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 3


def test_the_servers_need_passwords_and_never_run_as_root(hypha):
    ports = {name: urlsplit(url).port for name, url in hypha.servers().items()}
    assert hypha.redis().ping()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", ports["REDIS_URL"], retry=None).ping()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(host="127.0.0.1", port=ports["DATABASE_URL"], user="hypha", password="wrong")
    assert 0 not in {hypha.child(name).uids().real for name in ("postgres", "valkey")}
    assert hypha.home.stat().st_mode & 0o777 == 0o700


def test_the_database_is_durable_and_its_role_may_create_others(hypha):
    with hypha.database() as database:
        shown = {name: database.execute(f"SHOW {name}").fetchone()[0] for name in ("fsync", "jit", "server_encoding")}
        database.execute("CREATE DATABASE scratch")
    assert shown == {"fsync": "on", "jit": "off", "server_encoding": "UTF8"}


def test_indexing_yields_to_live_work(hypha):
    until(lambda: hypha.child("indexing").nice() == min(os.nice(0) + 10, 19))
    assert hypha.child("runs").nice() == os.nice(0)


def test_a_second_up_is_refused_and_disturbs_nothing(hypha):
    before = hypha.children
    assert f"already running from {hypha.home}, at {hypha.url}:" in refusal(hypha.run("up"))
    assert hypha.children == before


@pytest.mark.parametrize("name", sorted(CHILDREN))
def test_a_child_that_dies_is_started_again(hypha, name):
    before = hypha.children
    hypha.restart(name)
    assert {other for other, child in hypha.children.items() if child != before[other]} == {name}
    assert f"{name} ended (signal 9); starting it again." in hypha.output


def test_it_starts_again_after_everything_was_killed_and_its_port_and_pid_were_taken(hypha):
    hypha.key("app")
    keys, port = keys_in(hypha), urlsplit(hypha.servers()["DATABASE_URL"]).port
    hypha.crash()
    pid_file = hypha.home / "postgres" / "postmaster.pid"
    pid_file.write_text(f"{os.getpid()}\n" + pid_file.read_text().partition("\n")[2])
    with socket.create_server(("127.0.0.1", port)):
        hypha.start()
    assert keys_in(hypha) == keys > 0
    assert hypha.output.count(hypha.owner_password) == 1


def test_it_starts_again_after_only_up_was_killed_with_the_database_stuck(hypha):
    old = family_of(hypha.up.pid)
    with hypha.frozen("postgres"):
        hypha.up.kill()
        hypha.up.wait()
        until(lambda: set(hypha.children) == {"postgres"} or sys.platform != "linux", "the others to follow `up`")
        hypha.start()
        assert not any(map(is_alive, old))
    assert set(hypha.children) == CHILDREN


def test_a_stop_lets_the_worker_save_the_call_that_it_is_making(hypha):
    run = errand.send(hypha.client("owner"))
    until(lambda: errand.calls_in(hypha), "the tool to be called")
    hypha.up.terminate()
    until(lambda: "indexing" not in hypha.children, "the idle worker to stop")
    hypha.up.terminate()
    assert set(hypha.children) == CHILDREN - {"indexing"}
    hypha.write("go", "")
    assert hypha.up.wait(60) == 0
    assert errand.outcome(hypha.start().client("owner"), run) == "Delivered."
    assert errand.calls_in(hypha) == 1


def test_ctrl_c_stops_everything_cleanly(hypha):
    family = family_of(hypha.up.pid)
    assert hypha.stop(by=signal.SIGINT) == 0
    assert not any(map(is_alive, family))
    assert not (hypha.home / "postgres" / "postmaster.pid").exists()


def test_a_taken_port_is_one_sentence(install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal(install().run("up", "--port", str(port))).startswith(f"Port {port} is taken")


@pytest.mark.parametrize(("text", "cause"), [("[models\n", "line 1"), ("[rate_limit]\n", "rate_limit")])
def test_a_bad_deployment_file_is_one_sentence(install, text, cause):
    hypha = install({"hypha.toml": text})
    sentence = refusal(hypha.run("up", "--port", str(hypha.port)))
    assert sentence.startswith(str(hypha.home / "hypha.toml"))
    assert cause in sentence


def test_an_external_redis_that_does_not_answer_is_one_sentence(install):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hypha = install(env={"REDIS_URL": f"redis://127.0.0.1:{deaf.getsockname()[1]}"})
        assert refusal(hypha.run("up", "--port", str(hypha.port))).startswith("Redis does not answer")


def test_no_network_on_the_first_start_is_one_sentence(install, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        channel = f"http://127.0.0.1:{deaf.getsockname()[1]}/channel"
        hypha = install(env={"HYPHA_CACHE": str(tmp_path), "HYPHA_CONDA_CHANNEL": channel})
        sentence = refusal(hypha.run("up", "--port", str(hypha.port)))
    assert sentence.startswith("The first start downloads PostgreSQL and Valkey, and that failed")
    assert hypha.children == {}
