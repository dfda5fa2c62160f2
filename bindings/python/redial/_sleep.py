"""A call's wait, which ends when its time is up, its turn comes early, or it is cancelled."""

import asyncio
import queue
from contextlib import suppress

from ._core import Call


def sleep(call: Call) -> None:
    woken: queue.SimpleQueue[None] = queue.SimpleQueue()
    call.wake_with(woken.put)
    with suppress(queue.Empty):
        woken.get(timeout=call.seconds)


async def sleep_async(call: Call) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: None) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(woken.set)

    call.wake_with(wake)
    timer = loop.call_later(call.seconds, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()


async def take_turn(turns: asyncio.Semaphore, call: Call) -> bool:
    """False if the call's deadline comes first."""
    if not turns.locked():
        return await turns.acquire()
    try:
        return await asyncio.wait_for(turns.acquire(), call.until_deadline())
    except asyncio.TimeoutError:
        return False
