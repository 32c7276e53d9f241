"""Mem0's side of `memory_recall`, run by the peers' Python: in process, on pgvector, with Hypha's default model.

Takes the data file and a database URL, and prints its measurements as JSON.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

MODEL = "Xenova/all-MiniLM-L6-v2"


def open_store(database_url, folder):
    # These are read as the libraries load. Mem0 wants a language model's key, though `infer=False` calls none.
    os.environ.update(MEM0_TELEMETRY="False", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(MEM0_DIR=folder, OPENAI_API_KEY="unused")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory

    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384, model_file="onnx/model_quantized.onnx"
    )
    vectors = {"connection_string": database_url, "embedding_model_dims": 384}
    return Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": 384}},
            "vector_store": {"provider": "pgvector", "config": vectors},
        }
    )


def measure(store, conversations):
    started = time.perf_counter()
    for conversation in conversations:
        for position, turn in enumerate(conversation["turns"]):
            store.add(turn["text"], user_id=conversation["id"], metadata={"position": position}, infer=False)
    writing, searches = time.perf_counter() - started, []
    for conversation in conversations:
        for question in conversation["questions"]:
            started = time.perf_counter()
            hits = store.search(question["question"], top_k=10, filters={"user_id": conversation["id"]})["results"]
            searches.append([time.perf_counter() - started, [hit["metadata"]["position"] for hit in hits]])
    return {"writing": writing, "searches": searches, "resident": psutil.Process().memory_info().rss}


if __name__ == "__main__":
    data, url = sys.argv[1:]
    with tempfile.TemporaryDirectory() as home:
        print(json.dumps(measure(open_store(url, home), json.loads(Path(data).read_text()))))
