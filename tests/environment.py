"""A developer's own installation must never be what tests and benchmarks write to."""

SHARED = ("HYPHA_CACHE", "HYPHA_CONDA_CHANNEL")


def names_an_installation(variable):
    return variable in ("DATABASE_URL", "REDIS_URL") or (variable.startswith("HYPHA_") and variable not in SHARED)
