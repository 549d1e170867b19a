"""A kit's network namespace, and the only cable to it, which loses, delays and resets what it carries on request.

The cable is a pair of TUN devices with a thread in between, so it needs no kernel module and sees every packet.
"""
import fcntl
import heapq
import os
import random
import select
import struct
import subprocess
import threading
import time

WORKSTATION_IP, KIT_IP = "192.0.2.1", "192.0.2.2"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
MTU, TCP, FLAG_RESET, FLAG_ACK = 1500, 6, 0x04, 0x10


def open_device(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
    return device


def checksum(data: bytes) -> bytes:
    """The Internet's, of an even number of bytes that are not all zero."""
    return (-int.from_bytes(data, "big") % 0xFFFF).to_bytes(2, "big")


def as_reset(packet: bytes) -> bytes:
    """The reset that a router sends in place of this TCP packet."""
    addresses, ports_and_numbers = packet[12:20], packet[(packet[0] & 15) * 4:][:12]
    tcp = ports_and_numbers + struct.pack("!BBH", 5 << 4, FLAG_RESET | FLAG_ACK, 0)
    tcp += checksum(addresses + struct.pack("!HH", TCP, 20) + tcp) + bytes(2)
    ip = struct.pack("!BBHIBB", 0x45, 0, 40, 0, 64, TCP)
    return ip + checksum(ip + addresses) + addresses + tcp


class Cable:
    """This process must have a network namespace of its own, which becomes the workstation's."""

    def __init__(self, seed: int, secrets: list[bytes]) -> None:
        self.loss, self.delay_s = 0.0, 0.0  # The share of packets that is lost, and the longest that one takes.
        self.resets_due = 0  # So many of the next packets become resets.
        self.packet_count = self.lost_count = self.reset_count = self.byte_count = 0
        self.secrets = secrets
        self.secrets_seen: set[bytes] = set()
        self.dice = random.Random(seed)

        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo && exec cat"], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE)
        assert self.holder.stdout and self.holder.stdout.readline(), "cannot make the kit's network namespace"
        self.on_kit = ["nsenter", "--target", str(self.holder.pid), "--net"]
        near, far = open_device("near"), open_device("far")
        self.other_end = {near: far, far: near}
        subprocess.run(["ip", "link", "set", "far", "netns", str(self.holder.pid)], check=True)
        for host, device, address in [(list[str](), "near", WORKSTATION_IP), (self.on_kit, "far", KIT_IP)]:
            steps = f"address add {address}/30 dev {device}\nlink set {device} up mtu {MTU}\nlink set lo up\n"
            subprocess.run([*host, "ip", "-batch", "-"], input=steps, text=True, check=True)
        threading.Thread(target=self.carry, daemon=True).start()

    def alter(self, packet: bytes) -> bytes | None:
        self.packet_count += 1
        self.byte_count += len(packet)
        self.secrets_seen.update(secret for secret in self.secrets if secret in packet)
        if self.dice.random() < self.loss:
            self.lost_count += 1
            return None
        if self.resets_due and packet[0] >> 4 == 4 and packet[9] == TCP:
            self.resets_due -= 1
            self.reset_count += 1
            return as_reset(packet)
        return packet

    def carry(self) -> None:
        under_way: list[tuple[float, int, bytes]] = []
        while True:
            timeout_s = max(0, under_way[0][0] - time.monotonic()) if under_way else None
            for end in select.select(list(self.other_end), [], [], timeout_s)[0]:
                if packet := self.alter(os.read(end, MTU)):
                    arrival = time.monotonic() + self.delay_s * self.dice.uniform(0.8, 1)
                    heapq.heappush(under_way, (arrival, self.other_end[end], packet))
            while under_way and under_way[0][0] <= time.monotonic():
                _, end, packet = heapq.heappop(under_way)
                os.write(end, packet)
