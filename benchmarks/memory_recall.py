"""Recall and speed of Hypha through REST, beside Mem0 in process and Hindsight over REST, on one PostgreSQL.

    python -m benchmarks.memory_recall conversations.json --peers .peers/bin/python --hindsight .hindsight/bin/python

The file is a list of `{id, turns: [{session, at, speaker, text}], questions: [{question, evidence: [turn numbers]}]}`.
One turn is one memory.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks import memory_hindsight
from benchmarks.rig import new_database
from hypha_site.embedded.child import family_of
from tests.installation import Installation, until

BATCH = 200


def memory(conversation, position, turn):
    kind = "assistant_message" if turn["speaker"] == "assistant" else "user_message"
    return {
        "scope": {"userId": conversation["id"]},
        "type": "episodic",
        "content": turn["text"],
        "occurredAt": turn["at"],
        "source": {"type": kind, "sourceId": str(turn["session"]), "position": position, "speaker": turn["speaker"]},
    }


def write(app, items):
    for start in range(0, len(items), BATCH):
        app.post("/memories/batch", json={"items": items[start : start + BATCH]}).raise_for_status()


def search(app, user, query):
    """The seconds that it took, and the turns that it found."""
    started = time.perf_counter()
    answer = app.post("/retrievals", json={"scope": {"userId": user}, "query": query}).raise_for_status().json()
    return time.perf_counter() - started, [hit["memory"]["source"]["position"] for hit in answer["results"]]


def measure_hypha(hypha, conversations):
    app, started = hypha.client("app"), time.perf_counter()
    write(app, [memory(each, *turn) for each in conversations for turn in enumerate(each["turns"])])
    until(lambda: time.sleep(0.1) or not app.get("/memory-index").json()["pending"], "indexing", 3600)
    writing = time.perf_counter() - started
    searches = [search(app, each["id"], asked["question"]) for each in conversations for asked in each["questions"]]
    servers = {each for name in ("postgres", "valkey") for each in family_of(hypha.child(name).pid)}
    ours = set(family_of(hypha.up.pid)) - servers
    return {"writing": writing, "searches": searches, "resident": resident(ours)}


def resident(processes):
    """Bytes, after the import and the searches. A library that several processes share counts in each."""
    return sum(process.memory_info().rss for process in processes)


def measure_mem0(hypha, python, data):
    command = [python, Path(__file__).with_name("memory_mem0.py"), data, new_database(hypha)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def measure_hindsight(hypha, python, conversations):
    with memory_hindsight.serving(python, new_database(hypha)) as (url, server), memory_hindsight.client(url) as banks:
        started = time.perf_counter()
        for each in conversations:
            memory_hindsight.write(banks, each)
        writing = time.perf_counter() - started
        asked = [(each["id"], question["question"]) for each in conversations for question in each["questions"]]
        searches = [memory_hindsight.search(banks, *each) for each in asked]
        return {"writing": writing, "searches": searches, "resident": resident(family_of(server.pid))}


def summary(measured, conversations):
    evidence = [set(asked["evidence"]) for each in conversations for asked in each["questions"]]
    seconds, found = zip(*measured["searches"], strict=True)
    cuts = statistics.quantiles(seconds, n=20)
    return {
        "recall@10": statistics.mean(
            len(want & set(got)) / len(want) for want, got in zip(evidence, found, strict=True)
        ),
        "p50 ms": cuts[9] * 1000,
        "p95 ms": cuts[18] * 1000,
        "indexed/s": sum(len(each["turns"]) for each in conversations) / measured["writing"],
        "RSS MB": measured["resident"] / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", help="the Python of an environment with benchmarks/memory-peers.txt")
    parser.add_argument("--hindsight", help="the Python of an environment with benchmarks/memory-hindsight.txt")
    options = parser.parse_args()
    conversations = json.loads(options.data.read_text())
    with Installation() as hypha:
        rows = {"Hypha": summary(measure_hypha(hypha, conversations), conversations)}
        if options.peers:
            rows["Mem0"] = summary(measure_mem0(hypha, options.peers, options.data), conversations)
        if options.hindsight:
            rows["Hindsight"] = summary(measure_hindsight(hypha, options.hindsight, conversations), conversations)
    for peer in list(rows)[1:]:
        rows[f"Hypha/{peer}"] = {name: value / rows[peer][name] for name, value in rows["Hypha"].items()}
    print(" " * 15, *(f"{name:>10}" for name in rows["Hypha"]))
    for system, figures in rows.items():
        print(f"{system:<15}", *(f"{value:>10.3f}" for value in figures.values()))


if __name__ == "__main__":
    main()
