"""A TCP proxy on loopback that misbehaves on request."""

import select
import socket
import struct
import threading
from contextlib import suppress


def reserve_port():
    """A bound socket that keeps other programs off its port, yet lets a listener take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Proxy:
    """Drops a link that is silent for `idle` seconds. Calls `on_traffic(count)` before passing
    bytes on, with the count that this link has carried from its dialer."""

    def __init__(self, target, idle=None, on_traffic=lambda count: None):
        self.target, self.idle, self.on_traffic = target, idle, on_traffic
        self.carried = self.dropped = 0
        self._fault, self._closed = None, threading.Event()
        self._door = socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        self._fault = "reset"

    def black_hole(self):
        self._fault = "black hole"

    def close(self):
        self._closed.set()

    def _accept(self):
        with self._door:
            while not self._closed.is_set():
                if select.select([self._door], [], [], 0.2)[0]:
                    link = self._door.accept()[0]
                    threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as far:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pump(near, far)
            if self._fault == "black hole":
                self._closed.wait()
            if self._fault == "reset":
                for end in near, far:
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _pump(self, near, far):
        count = silent = 0
        while not (self._fault or self._closed.is_set()):
            ready = select.select([near, far], [], [], 0.1)[0]
            silent = 0 if ready else silent + 0.1
            if self.idle and silent > self.idle:
                self.dropped += 1
                return
            for source in ready:
                if not (data := source.recv(1 << 14)):
                    return
                self.carried += len(data)
                count += len(data) * (source is near)
                self.on_traffic(count)
                if not self._fault:
                    (far if source is near else near).sendall(data)
