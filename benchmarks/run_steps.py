"""The time and storage of a durable step, beside DBOS and LangGraph on the same PostgreSQL.

Each contender is called in its own process, and is timed from accepting a run to having stored its end.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import psycopg

from benchmarks import rig

# Steps in a run, and how many runs are timed after one to warm up.
LENGTHS = {10: 60, 100: 10, 1000: 3}
_STORED = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"


def hypha_seconds(alias, times):
    """In a process of its own, with no worker on its queue."""
    import django

    django.setup()
    from django.core.management import call_command

    from access.principals import Principal
    from domainpacks import compiler, publishing
    from runs import driver, submitting
    from runs.models import Run

    call_command("migrate", verbosity=0)
    owner, seconds = Principal.system("default"), []
    publishing.publish(owner, compiler.compile_document(rig.pack(alias)))
    for _ in range(times):
        session = submitting.open_session(owner, alias, "bench")
        started = time.perf_counter()
        driver.drive(submitting.submit(owner, session.id, "Go"))
        seconds.append(time.perf_counter() - started)
    assert Run.objects.exclude(status="completed").count() == 0
    return seconds


def measure(hypha, command, steps, times):
    """Milliseconds and kilobytes a step. An empty database's own size is taken off."""
    url = rig.new_database(hypha)
    environment = hypha.env | rig.PEERS_ENVIRONMENT | {"HYPHA_HOME": str(hypha.home), "DATABASE_URL": url}
    environment |= {"REDIS_URL": hypha.servers()["REDIS_URL"][:-1] + "1"}
    sizes = []
    for count in (0, times + 1):
        printed = subprocess.run(command(url, count), env=environment, check=True, stdout=subprocess.PIPE).stdout
        with psycopg.connect(url) as database:
            sizes.append(int(database.execute(_STORED).fetchone()[0]))
    seconds = json.loads(printed.splitlines()[-1])[1:]
    return 1000 * statistics.median(seconds) / steps, (sizes[1] - sizes[0]) / 1024 / steps / (times + 1)


def contenders(peers, steps, langgraph):
    def ours(tool):
        return lambda url, times: [sys.executable, "-m", __spec__.name, "--inside", f"{tool}{steps}", str(times)]

    def peer(name):
        return lambda url, times: [peers, rig.HERE / f"peer_{name}.py", url, "time", str(steps), str(times)]

    found = {"Hypha, read": ours("lookup"), "Hypha, write": ours("record"), "DBOS": peer("dbos")}
    return found | ({"LangGraph": peer("langgraph")} if steps <= langgraph else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has run-peers.txt installed")
    parser.add_argument("--langgraph", type=int, default=100, help="its longest run; 1,000 steps store gigabytes")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        os.environ["DJANGO_SETTINGS_MODULE"] = "hypha_site.settings"
        print(json.dumps(hypha_seconds(options.inside[0], int(options.inside[1]))))
        return
    with rig.installation({f"{tool}{steps}": (tool, steps, 0) for tool in rig.TOOLS for steps in LENGTHS}) as hypha:
        for steps, times in LENGTHS.items():
            for name, command in contenders(options.peers, steps, options.langgraph).items():
                milliseconds, kilobytes = measure(hypha, command, steps, times)
                print(f"{steps:>5} steps  {name:<13} {milliseconds:6.2f} ms  {kilobytes:6.1f} KB a step", flush=True)


if __name__ == "__main__":
    main()
