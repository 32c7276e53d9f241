"""Raw statements for hot paths, and database work from async code."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from django.db import OperationalError, connection

T = TypeVar("T")

_threads = ThreadPoolExecutor(4, thread_name_prefix="database")


def rows(statement: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[tuple[Any, ...]]:
    """Run one statement. It is prepared on the server once it has been used a few times."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.cursor.pgresult.nfields else []


def release() -> None:
    """Hand this thread's connection back to the pool, unless a transaction needs it."""
    if not connection.in_atomic_block:
        connection.close()


def start_afresh() -> None:
    """After a database error. If the server has restarted, every connection in the pool is as dead as this one."""
    release()
    cast(Any, connection).pool.check()


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    def run() -> T:
        try:
            return work(*arguments)
        except OperationalError:
            start_afresh()
            raise
        finally:
            release()

    return await asyncio.get_running_loop().run_in_executor(_threads, run)
