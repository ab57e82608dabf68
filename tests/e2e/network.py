"""Hosts of their own, as network namespaces on a bridge that leads nowhere else."""

import json
import os
import shutil
import signal
import subprocess
import uuid

import harness
from harness import millrace, wait_for

SERVER = "10.99.0.1:7470"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


def is_possible():
    probe = ["unshare", "--net", "--ipc", "true"]
    return shutil.which("ip") and subprocess.run(probe, capture_output=True).returncode == 0


class Network:
    """A coordinator on the bridge, and nodes that each have a link to it and their own graph."""

    def __init__(self, folder, graph):
        self.folder, self.graph = folder, graph
        self.prefix = f"millrace-{uuid.uuid4().hex[:8]}-"
        self.env = harness.ENV | {"MILLRACE_TOKEN": uuid.uuid4().hex, "MILLRACE_SERVER": SERVER}
        self.env["MILLRACE_PLAINTEXT"] = "1"
        self.hosts, self.processes = [], {}

    def start_coordinator(self, *flags):
        self.add_host("hub")
        for words in (
            "link add br0 type bridge",
            "addr add 10.99.0.1/24 dev br0",
            "link set br0 up",
        ):
            ip(f"-n {self.prefix}hub {words}")
        self.start("hub", "millrace-coordinator", "serving jobs", "--listen", SERVER, *flags)

    def add_host(self, name):
        ip(f"netns add {self.prefix}{name}")
        self.hosts.append(name)
        ip(f"-n {self.prefix}{name} link set lo up")
        shutil.copytree(self.graph, self.folder / name / "data" / "graph")

    def add_node(self, name):
        """Its trainers have a second link, so that a test can cut theirs alone."""
        self.add_host(name)
        hub, host = f"{self.prefix}hub", f"{self.prefix}{name}"
        for net, link in enumerate(("control", "sums")):
            ip(f"-n {hub} link add {name}-{link} type veth peer name {link} netns {host}")
            ip(f"-n {hub} link set {name}-{link} master br0 up")
            ip(f"-n {host} addr add 10.99.{net}.{len(self.hosts)}/24 dev {link}")
            ip(f"-n {host} link set {link} arp on up")
        # Else either link would answer for the other's address.
        sysctl = "echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore"
        subprocess.run([*self.inside(name), "sh", "-c", sysctl], check=True)
        self.start_node(name)

    def start_node(self, name):
        flags = ["--coordinator", SERVER, "--node-name", name, "--cores", "1"]
        self.start(name, "millrace-node", "joined as", *flags, "--collective-interface", "sums")

    def inside(self, name):
        # Without System V memory in common, the trainers must use the link.
        return [shutil.which("ip"), "netns", "exec", self.prefix + name, "unshare", "--ipc"]

    def start(self, name, program, sign, *flags):
        home = self.folder / name
        words = [harness.MILLRACE.with_name(program), *flags, "--data-root", "data"]
        with (home / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*self.inside(name), *map(str, words)],
                stderr=log,
                env=self.env,
                cwd=home,
                start_new_session=True,
            )
        wait_for(lambda: sign in (home / "log").read_text())

    def set_links(self, name, links, state):
        for link in links:
            ip(f"-n {self.prefix}hub link set {name}-{link} {state}")

    def bytes_sent(self, name):
        words = ["ip", "-n", self.prefix + name, "-json", "-stats", "link", "show", "sums"]
        return json.loads(subprocess.check_output(words))[0]["stats64"]["tx"]["bytes"]

    def run(self, *args, **options):
        return millrace(*args, wrapper=self.inside("hub"), env=self.env, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def kill(self, name):
        process = self.processes.pop(name)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for name in list(self.processes):
            self.kill(name)
        for name in self.hosts:
            ip(f"netns del {self.prefix}{name}")
