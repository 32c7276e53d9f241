"""Recall and speed of Hypha through REST, beside Mem0 in process, on one PostgreSQL. One turn is one memory.

    python -m benchmarks.memory_recall conversations.json --peers .peers/bin/python

The file is a list of `{id, turns: [{session, at, speaker, text}], questions: [{question, evidence: [turn numbers]}]}`.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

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
    return {"writing": writing, "searches": searches}


def measure_mem0(hypha, python, data):
    with hypha.database() as database:
        database.execute("CREATE DATABASE mem0")
    url = hypha.servers()["DATABASE_URL"].rpartition("/")[0] + "/mem0"
    command = [python, Path(__file__).with_name("memory_mem0.py"), data, url]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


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
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", help="the Python of an environment with benchmarks/memory-peers.txt")
    options = parser.parse_args()
    conversations = json.loads(options.data.read_text())
    with Installation() as hypha:
        rows = {"Hypha": summary(measure_hypha(hypha, conversations), conversations)}
        if options.peers:
            rows["Mem0"] = summary(measure_mem0(hypha, options.peers, options.data), conversations)
            rows["ratio"] = {name: value / rows["Mem0"][name] for name, value in rows["Hypha"].items()}
    print(" " * 6, *(f"{name:>10}" for name in rows["Hypha"]))
    for system, figures in rows.items():
        print(f"{system:<6}", *(f"{value:>10.3f}" for value in figures.values()))


if __name__ == "__main__":
    main()
