"""A slow link inside our own network namespace, for any program.

Packets between the two ENDS are routed into a TUN device and not over loopback. A relay hands each
back after its turn on the wire and half a round trip, so TCP's own windows apply. Each direction
has the whole rate. Nothing is lost, and frames are of 9,000 bytes, which keeps the relay cheap.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ENDS = ("10.77.0.1", "10.77.0.2")
BITS_A_SECOND, ROUND_TRIP = 100e6, 0.020
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_DEVICE = "slow0"
_ROUTES = f"""
link set {_DEVICE} mtu 9000 txqueuelen 10000 up
address add {ENDS[0]}/32 dev {_DEVICE}
address add {ENDS[1]}/32 dev {_DEVICE}
route add {ENDS[0]} dev {_DEVICE} src {ENDS[1]} table 77
route add {ENDS[1]} dev {_DEVICE} src {ENDS[0]} table 77
rule add pref 20 lookup local
rule del pref 0
rule add pref 10 iif lo lookup 77
"""


@contextmanager
def slow_link() -> Iterator[None]:
    with Path("/dev/net/tun").open("r+b", buffering=0) as device:
        fcntl.ioctl(
            device, _TUNSETIFF, struct.pack("16sH22x", _DEVICE.encode(), _TUN_WITHOUT_HEADER)
        )
        subprocess.run(["ip", "-batch", "-"], input=_ROUTES, text=True, check=True)
        for name, value in {
            "all/rp_filter": 0,
            f"{_DEVICE}/rp_filter": 0,
            f"{_DEVICE}/accept_local": 1,
        }.items():
            Path("/proc/sys/net/ipv4/conf", name).write_text(str(value))
        relay = subprocess.Popen([sys.executable, __file__], stdin=device)
        try:
            yield
        finally:
            relay.kill()
            relay.wait()
            undo = "rule add pref 0 lookup local\nrule del pref 10\nrule del pref 20\n"
            subprocess.run(["ip", "-batch", "-"], input=undo, text=True, check=True)


def _relay(device: int) -> None:
    os.set_blocking(device, False)
    queues, wire_free = (deque(), deque()), [0.0, 0.0]
    while True:
        due = [queue[0][0] for queue in queues if queue]
        select.select([device], [], [], max(min(due) - time.monotonic(), 0) if due else None)
        with suppress(BlockingIOError):
            while packet := os.read(device, 1 << 16):
                way = packet[19] & 1  # the last byte of the destination
                start = max(wire_free[way], time.monotonic())
                wire_free[way] = start + 8 * len(packet) / BITS_A_SECOND
                queues[way].append((wire_free[way] + ROUND_TRIP / 2, packet))
        for queue in queues:
            while queue and queue[0][0] <= time.monotonic():
                os.write(device, queue.popleft()[1])


if __name__ == "__main__":
    _relay(sys.stdin.fileno())
