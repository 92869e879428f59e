"""A TCP relay to a server on loopback, which can fail as a network does."""

import asyncio


class Relay:
    """`fault` strikes the next message from a client that holds `trigger`:

    - `lose request`: the connection breaks, and the server never sees the message
    - `lose reply`: the server gets it, and the connection breaks in place of the answer
    - `stall`: the server gets its first half and then nothing, as if the client had frozen
    - `stall at the end`: the same, but only the last five bytes, which ask for the commit, are missing
    - `deafen`: the server gets it, and its answer never arrives
    - `delay`: the connection breaks, and the server gets the message at `deliver_late`
    """

    def __init__(self, port):
        self._target = port
        self._writers = []
        self._late = None
        self.fault = self.trigger = None
        self.struck = asyncio.Event()
        self.bytes_sent = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    def arm(self, fault, trigger):
        self.fault, self.trigger = fault, trigger
        self.struck.clear()

    async def deliver_late(self):
        data, reader, writer = self._late
        writer.write(data)
        await reader.read(2**16)

    async def _serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
        self._writers += [to_client, to_server]

        async def pass_replies():
            while data := await from_server.read(2**16):
                to_client.write(data)
            to_client.close()

        replies = asyncio.create_task(pass_replies())
        while data := await from_client.read(2**16):
            if self.fault and self.trigger in data:
                break
            self.bytes_sent += len(data)
            to_server.write(data)
        replies.cancel()
        await asyncio.wait([replies])
        if not data:
            to_server.close()
            return
        fault, self.fault = self.fault, None
        if fault == "stall":
            to_server.write(data[: len(data) // 2])
        elif fault == "stall at the end":
            to_server.write(data[:-5])
        elif fault == "delay":
            self._late = data, from_server, to_server
        elif fault != "lose request":
            to_server.write(data)
            await from_server.read(2**16)
        if not fault.startswith(("stall", "deafen")):
            to_client.close()
        self.struck.set()
