"""What is particular to Redis: addresses, durability, lost replies, fencing, replication and Cluster."""

import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
import redis
from harness import eventually, free_port, program, run
from redis.crc import key_slot
from redises import LossyProxy, RedisServer, Sentinel

from nextedge.storage.errors import ConflictError, FormatError, InputError, NextedgeError, UnavailableError
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.store import DivergedError, entries


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def start(stack, tmp_path):
    def started(*arguments, kind=RedisServer, **settings):
        return stack.enter_context(kind(tmp_path / str(free_port()), *arguments, **settings))

    return started


@pytest.fixture
def connect(stack):
    return lambda url: stack.enter_context(closing(open_store(url)))


def payloads(store):
    return [payload for _, payload in entries(store)]


def test_a_folder_store_does_not_import_redis(tmp_path):
    code = "import sys; from nextedge.storage.log.locations import open_store; open_store(sys.argv[1])"
    code += "; print('redis' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]) == b"False\n"


@pytest.mark.parametrize(
    "setting",
    ["appendonly no", "appendfsync everysec", "no-appendfsync-on-rewrite yes", "maxmemory-policy volatile-lru"],
)
def test_a_redis_that_could_lose_data_is_refused_by_name(start, connect, setting):
    name, value = setting.split()
    server = start(**{name: value})
    with pytest.raises(InputError, match=rf"set {name} \w+ \(it is {value}\)"):
        connect(server.url)
    assert connect(f"{server.url}?durability=unchecked").append(b"a").position.offset == 1


def test_a_redis_that_hides_its_settings_is_refused(start, connect):
    server = start(rename_command=['CONFIG ""', 'BGREWRITEAOF ""'])
    with pytest.raises(InputError, match="CONFIG GET"):
        connect(server.url)
    connect(f"{server.url}?durability=unchecked").scrub()


def test_writes_stop_when_durability_is_turned_off_later(start, connect):
    server = start()
    store = connect(f"{server.url}?timeout=0.5")
    server.client.config_set("appendfsync", "no")
    with pytest.raises(UnavailableError, match="appendfsync always"):
        eventually(lambda: not store.append(b"a"), 30)


def test_prefixes_and_databases_keep_stores_apart(start, connect):
    url = start().url
    stores = [connect(url), connect(f"{url}?prefix=other"), connect(f"{url}/1")]
    assert [store.append(b"a").position.offset for store in stores] == [1, 1, 1]


def test_a_newer_format_is_refused(start, connect):
    server = start()
    server.client.hset("{nextedge}:meta", "format", 2)
    with pytest.raises(FormatError, match="format 2"):
        connect(server.url)


def test_a_password_works_and_is_never_shown(start, connect):
    host = start(requirepass="p@ss/hunter2").host
    assert connect(f"redis://:p%40ss%2Fhunter2@{host}").append(b"a").position.offset == 1
    mistakes = [
        *(f"redis://{credentials}@{host}" for credentials in (":hunter2", ":p@ss/hunter2", "me:hunter2#", ":hunter2?")),
        *(
            f"redis://:hunter2@{rest}"
            for rest in (f"127.0.0.1:{free_port()}?timeout=0.1", f"{host}/x", f"{host}?hunter2", "")
        ),
        f"redis://{host}?password=hunter2",
        f"redis:/:hunter2@{host}",
        f"reddis://:hunter2@{host}",
    ]
    for url in mistakes:
        with pytest.raises(NextedgeError) as refusal:
            connect(url)
        assert "hunter2" not in str(refusal.value)
    shown = run("trainer", store=mistakes[0], check=False).stderr
    assert shown.startswith("error: Redis at") and "hunter2" not in shown


def test_tls_checks_the_certificate(start, connect, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    start(tls_port=port, tls_cert_file=certificate, tls_key_file=key, tls_ca_cert_file=certificate)
    url = f"rediss://127.0.0.1:{port}?ssl_certfile={certificate}&ssl_keyfile={key}"
    assert connect(f"{url}&ssl_ca_certs={certificate}").append(b"a").position.offset == 1
    with pytest.raises(UnavailableError, match="certificate"):
        connect(f"{url}&timeout=1")


def test_a_write_whose_reply_is_lost_is_applied_once(start, connect, stack):
    server = start()
    proxy = stack.enter_context(LossyProxy(server.port))
    store, other = connect(proxy.url), connect(server.url)
    proxy.lose_reply(b"mine", meanwhile=lambda: other.append(b"theirs"))
    previous, position = store.append(b"mine")
    assert (proxy.lost, previous.offset, position) == (1, 0, store.read(0)[0].position)
    assert payloads(store) == [b"mine", b"theirs"]


def test_a_lease_is_renewed_and_a_paused_holder_is_fenced(start, connect):
    url = f"{start().url}?timeout=0.5"
    holder = (
        "import sys; from nextedge.storage.log.locations import open_store; store = open_store(sys.argv[1])\n"
        "with store.lease('jobs'): print(flush=True); input(); store.put('model', b'stale')"
    )
    store = connect(url)
    with subprocess.Popen([sys.executable, "-c", holder, url], stdin=-1, stdout=-1, stderr=-1) as process:
        process.stdout.readline()
        with pytest.raises(ConflictError), store.lease("jobs", 1.5):
            pass
        process.send_signal(signal.SIGSTOP)
        with store.lease("jobs", 60):
            process.send_signal(signal.SIGCONT)
        assert b"the jobs lease was lost" in process.communicate(b"\n")[1]
    assert store.get("model") is None


def test_a_restart_keeps_the_log_and_ends_leases(start, connect):
    server = start()
    store = connect(server.url)
    with store.lease("jobs"):
        store.append(b"a")
        server.kill()
        with pytest.raises(UnavailableError):
            store.last()
        server.start()
        with pytest.raises(UnavailableError, match="lease was lost"):
            store.rewrite({1: None})
    store.append(b"b")
    assert payloads(store) == [b"a", b"b"]


def test_a_remote_dump_and_a_first_replica_leave_a_lease_alone(start, connect, tmp_path):
    server = start(repl_backlog_ttl=1)
    store, other = connect(server.url), connect(server.url)

    def replication():
        return server.client.info("replication")

    def dump():
        command = [program("redis-cli"), "-p", str(server.port), "--rdb", tmp_path / "dump.rdb"]
        subprocess.run(command, check=True, capture_output=True)

    def drop_backlog():
        eventually(lambda: not replication()["repl_backlog_active"])

    with store.lease("jobs"):
        seen = {replication()["master_replid"]}
        for change in dump, drop_backlog, lambda: start().follow(server):
            change()
            seen.add(replication()["master_replid"])
            with pytest.raises(ConflictError), other.lease("jobs"):
                pass
            store.append(b"a")
    assert len(seen) == 4


def test_a_failover_ends_a_lease_even_if_the_old_primary_comes_back(start, connect):
    first, second = start(repl_backlog_ttl=1), start()
    second.follow(first)
    store = connect(f"{first.url}?replicas=0&timeout=600")  # too long for a renewal to come in between
    with store.lease("jobs"):
        eventually(lambda: second.client.hexists("{nextedge}:leases", "jobs"))
        second.client.replicaof("NO", "ONE")
        store.append(b"rewound")
        first.follow(second)
        first.client.replicaof("NO", "ONE")
        with pytest.raises(UnavailableError, match="lease was lost"):
            store.append(b"stale")
        eventually(lambda: not first.client.info("replication")["repl_backlog_active"])  # it forgets its promotion
        with pytest.raises(UnavailableError, match="lease was lost"):
            store.append(b"stale")
    assert payloads(store) == []


@pytest.mark.parametrize("fields", [5, 3], ids=["whole", "without the optional fields"])
def test_a_lease_from_a_clock_that_was_ahead_runs_out(start, connect, fields):
    server = start()
    store = connect(f"{server.url}?timeout=0.5")
    with store.lease("jobs"):
        words = server.client.hget("{nextedge}:leases", "jobs").split()
    words[2] = b"%d" % (int(words[2]) + 365 * 86_400_000)
    server.client.hset("{nextedge}:leases", "jobs", b" ".join(words[:fields]))
    with pytest.raises(ConflictError), store.lease("jobs"):  # its holder may be alive
        pass
    with store.lease("jobs", 20):
        store.append(b"a")


def test_a_lease_is_not_cut_short_by_a_process_with_a_shorter_timeout(start, connect):
    url = start().url
    holder, other = connect(f"{url}?timeout=600"), connect(f"{url}?timeout=0.5")
    with holder.lease("jobs"), pytest.raises(ConflictError), other.lease("jobs", 1.5):
        pass


def test_opening_waits_for_a_redis_that_is_starting(start, connect):
    server = start()
    server.kill()
    starting = threading.Timer(0.2, server.start)
    starting.start()
    assert connect(f"{server.url}?timeout=60").append(b"a").position.offset == 1
    starting.join()


def test_full_memory_refuses_appends_until_entries_are_removed(start, connect):
    server = start()
    store, used = connect(server.url), server.client.info("memory")["used_memory"]
    server.client.config_set("maxmemory", used + 4_000_000)
    with pytest.raises(UnavailableError, match="maxmemory"):
        for _ in range(200):
            last = store.append(bytes(50_000)).position
    assert store.last() == last
    with store.lease("jobs"):
        store.rewrite(dict.fromkeys(range(1, last.offset)))
    assert server.client.memory_usage("{nextedge}:payloads", samples=0) < 100_000
    assert store.append(b"a").previous == last


def test_replicas_acknowledge_each_write_and_are_scrubbed(start, connect):
    primary, replica = start(), start(rdbcompression="no")
    replica.follow(primary)
    store = connect(primary.url)
    store.append(b"secret")
    assert replica.client.hget("{nextedge}:payloads", 1) == b"secret"
    assert b"secret" in replica.files()
    store.rewrite({1: b"blank"})
    store.scrub()
    assert b"secret" not in replica.files()
    with pytest.raises(UnavailableError, match="not the primary"):
        connect(f"{replica.url}?timeout=0.4")
    replica.process.send_signal(signal.SIGSTOP)
    with pytest.raises(UnavailableError, match="only 0 of 1 replicas"):
        connect(f"{primary.url}?timeout=0.4").append(b"b")
    replica.kill()
    eventually(lambda: not primary.client.info("replication")["connected_slaves"])
    store.append(b"c")
    with pytest.raises(UnavailableError, match="only 0 of 1 replicas"):
        connect(f"{primary.url}?timeout=0.4&replicas=1").append(b"d")


def test_a_replica_with_no_append_only_file_counts_only_when_durability_is_unchecked(start, connect, monkeypatch):
    monkeypatch.setattr(
        "nextedge.storage.log.redis.topology._WAITAOF_SINCE", (7, 0)
    )  # so that 7.0 shows the choice too
    primary, replica = start(), start(appendonly="no")
    replica.follow(primary)
    connect(f"{primary.url}?durability=unchecked").append(b"a")
    assert replica.client.hget("{nextedge}:payloads", 1) == b"a"
    assert "cmdstat_wait" in primary.client.info("commandstats")
    if not primary.client.info("server")["redis_version"].startswith("7.0"):  # which has no WAITAOF
        with pytest.raises(UnavailableError, match=r"only 0 of 1 replicas.*appendonly yes"):
            connect(f"{primary.url}?timeout=0.4").append(b"b")


def test_a_failover_is_followed_and_a_rewind_is_noticed(start, connect):
    primary, replica = start(), start()
    replica.follow(primary)
    sentinel = start(primary, kind=Sentinel, requirepass="watch")
    hosts = f"127.0.0.1:{free_port()},{sentinel.host}"
    store = connect(f"redis://{hosts}?sentinel=main&sentinel_password=watch&timeout=30")
    store.append(b"kept")
    eventually(lambda: sentinel.can_promote(replica))
    primary.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
    primary.client.client_kill_filter(_type="replica")
    lost = connect(f"{primary.url}?replicas=0").append(b"lost").position
    primary.kill()
    assert store.append(b"new").position.offset == lost.offset
    assert payloads(store) == [b"kept", b"new"]
    with pytest.raises(DivergedError):
        store.read(*lost)


def test_a_cluster_is_followed_when_the_slot_moves_and_when_a_replica_takes_over(start, connect):
    bus = free_port()
    settings = {"cluster_enabled": "yes", "cluster_require_full_coverage": "no"}
    first, second = (start(cluster_port=port, **settings) for port in (bus, free_port()))
    slot = key_slot(b"nextedge")

    def cluster(node, *words):
        return node.client.execute_command("CLUSTER", *words)

    cluster(first, "ADDSLOTS", slot)
    cluster(second, "MEET", "127.0.0.1", first.port, bus)
    eventually(lambda: all(cluster(node, "SLOTS") and b"state:ok" in cluster(node, "INFO") for node in (first, second)))
    eventually(lambda: b"handshake" not in cluster(first, "NODES") and b"nodes:2" in cluster(first, "INFO"))
    store = connect(second.url)
    store.append(b"a"), store.put("blob", b"content")
    cluster(second, "SETSLOT", slot, "IMPORTING", cluster(first, "MYID"))
    cluster(first, "SETSLOT", slot, "MIGRATING", cluster(second, "MYID"))
    first.client.migrate("127.0.0.1", second.port, cluster(first, "GETKEYSINSLOT", slot, 100), 0, 30_000)
    cluster(second, "SETSLOT", slot, "NODE", cluster(second, "MYID"))
    store.append(b"b")
    assert (payloads(store), store.get("blob")) == ([b"a", b"b"], b"content")

    eventually(lambda: second.has_replica(first))  # as a node does when it has lost its last slot
    store = connect(f"{first.url}?replicas=1")
    store.append(b"c")
    second.kill()
    cluster(first, "FAILOVER", "TAKEOVER")
    eventually(lambda: b"state:ok" in cluster(first, "INFO"))
    assert payloads(store) == [b"a", b"b", b"c"]


def test_a_replica_that_is_counted_but_not_yet_listed_is_passed_over(start, connect, monkeypatch):
    info, server = redis.Redis.info, start()
    monkeypatch.setattr(redis.Redis, "info", lambda *asked: info(*asked) | {"connected_slaves": 1})
    assert connect(server.url).append(b"x").position.offset == 1
