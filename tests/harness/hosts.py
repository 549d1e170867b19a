"""Two hosts for a test, as network namespaces."""
import os
import subprocess

import pytest

WORKSTATION_IP, KIT_IP = "192.0.2.1", "192.0.2.2"


def make_hosts(spawn):
    """The command prefixes that run a program on the workstation and on the kit. Only a cable joins the two."""
    as_root = os.geteuid() == 0

    def make_host(*unshare):
        holder = spawn(*unshare, "sh", "-c", "echo ready && exec cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                       stderr=subprocess.PIPE, text=True)
        if holder.stdout.readline() != "ready\n":
            pytest.skip(f"cannot make a network namespace: {holder.stderr.read().strip()}")
        user = () if as_root else ("--user", "--preserve-credentials")
        return holder.pid, ("nsenter", "--target", str(holder.pid), "--net", *user)

    def ip(host, *commands):
        return subprocess.run([*host, "ip", "-batch", "-"], input="\n".join(commands), capture_output=True, text=True)

    _, workstation = make_host("unshare", "--net", *(() if as_root else ("--map-root-user",)))
    kit_pid, kit = make_host(*workstation, "unshare", "--net")
    cable = ip(workstation, f"link add eth0 type veth peer name eth0 netns {kit_pid}")
    if cable.returncode != 0:
        pytest.skip(f"cannot join two network namespaces: {cable.stderr.strip()}")
    for host, address in (workstation, WORKSTATION_IP), (kit, KIT_IP):
        ip(host, f"address add {address}/30 dev eth0", "link set eth0 up", "link set lo up").check_returncode()
    return workstation, kit
