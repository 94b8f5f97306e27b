"""An MQTT 3.1.1 broker inside this process. It admits anyone, so it listens on loopback alone."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

_LOOPBACK = "127.0.0.1"
_TIMEOUT = 30


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[str]:
    """Yields its URL: on `port`, or on any other if that is taken."""
    try:
        probe = socket.create_server((_LOOPBACK, port))
    except OSError:
        probe = socket.create_server((_LOOPBACK, 0))
    with probe:
        port = probe.getsockname()[1]
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs each hang-up as an error
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{_LOOPBACK}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
    thread.start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result(_TIMEOUT)
        try:
            yield f"mqtt://{_LOOPBACK}:{port}"
        finally:
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_TIMEOUT)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
