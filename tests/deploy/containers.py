"""Runs containers' commands as plain processes, from an installed tree and without the checkout.

Each has its own user, mounts, process ids and address, on a bridge that leads nowhere else.
"""

import json
import os
import shutil
import signal
import subprocess
import urllib.parse
import uuid
from contextlib import suppress
from pathlib import Path

from descriptions import output
from network import ip

SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", "/etc/nsswitch.conf"]


class Site:
    def __init__(self, folder, installed):
        self.folder, self.installed = folder, installed
        self.prefix = f"millrace-{uuid.uuid4().hex[:8]}-"
        self.addresses, self.running = {}, {}
        ip(f"netns add {self.prefix}hub")
        for words in (
            "link add br0 type bridge",
            "addr add 10.98.0.254/24 dev br0",
            "link set br0 up",
        ):
            ip(f"-n {self.prefix}hub {words}")
        (folder / "resolv.conf").write_text("nameserver 10.98.0.254\nsearch millrace.test\n")

    def name(self, name, *hosts):
        """Serves a name with those hosts' addresses over DNS, as an engine or a cluster does."""
        records = "".join(f"{self.address(each)} {name}.millrace.test\n" for each in hosts)
        (self.folder / "records").write_text(records)
        (self.folder / "Corefile").write_text(". {\n  hosts records\n}\n")
        words = ["ip", "netns", "exec", f"{self.prefix}hub", "coredns", "-quiet"]
        self.running["dns"] = subprocess.Popen(words, cwd=self.folder, start_new_session=True)

    def address(self, name):
        """Of that host, which is made if it is new. Every host knows it by that name."""
        if name not in self.addresses:
            self.addresses[name] = f"10.98.0.{len(self.addresses) + 1}"
            hub, host = f"{self.prefix}hub", self.prefix + name
            ip(f"netns add {host}")
            ip(f"-n {hub} link add {name} type veth peer name eth0 netns {host}")
            ip(f"-n {hub} link set {name} master br0 up")
            ip(f"-n {host} addr add {self.addresses[name]}/24 dev eth0")
            for link in ("lo", "eth0"):
                ip(f"-n {host} link set {link} up")
            lines = [f"{address} {each}\n" for each, address in self.addresses.items()]
            (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        return self.addresses[name]

    def inside(self, container):
        self.address(container.name)
        tools = Path(shutil.which("prometheus")).parents[1]
        libraries = os.environ["MILLRACE_ENV"] + "/lib"
        mounts = {path: (path, True) for path in [*SYSTEM, libraries]} | {
            "/etc/hosts": (self.folder / "hosts", True),
            "/etc/resolv.conf": (self.folder / "resolv.conf", True),
            "/opt/millrace": (self.installed, True),
            "/opt/tools": (tools, True),
        }
        words = ["ip", "netns", "exec", self.prefix + container.name, "bwrap", "--clearenv"]
        words += ["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"]
        words += ["--hostname", container.name, "--proc", "/proc", "--dev", "/dev"]
        # Outer ones first, since the environment may be under a folder that the container mounts.
        for target, (source, read_only) in sorted((mounts | container.mounts).items()):
            for parent in reversed(Path(target).parents[:-1]):
                words += ["--dir", parent]
            words += ["--ro-bind" if read_only else "--bind", source, target]
        words += ["--dir", container.folder, "--chdir", container.folder]
        words += ["--remount-ro", "/"] * container.read_only
        for name, value in container.env.items():
            words += ["--setenv", name, value]
        assert container.user != 0
        ids = [f"--reuid={container.user}", f"--regid={container.user}", "--clear-groups"]
        return [*map(str, words), "/usr/bin/setpriv", *ids]

    def start(self, container):
        with (self.folder / f"{container.name}.log").open("a") as log:
            self.running[container.name] = subprocess.Popen(
                self.inside(container) + container.words,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.running[container.name]

    def log(self, container):
        return (self.folder / f"{container.name}.log").read_text()

    def stop(self, container):
        """As an engine does. Returns the exit status."""
        wrapper = self.running[container.name]
        first = Path(f"/proc/{wrapper.pid}/task/{wrapper.pid}/children").read_text()
        os.kill(int(first), signal.SIGTERM)
        return wrapper.wait(container.grace)

    def passes(self, container, words):
        assert self.running[container.name].poll() is None, self.log(container)
        return subprocess.run(self.inside(container) + words, capture_output=True).returncode == 0

    def millrace(self, container, *words):
        return json.loads(output(*self.inside(container), "millrace", *words, "--json"))

    def get(self, url, *flags):
        """From outside, as the kubelet does. Nothing unless it succeeds."""
        words = ["ip", "netns", "exec", f"{self.prefix}hub", "curl", "--noproxy", "*", "-fsm5", url]
        done = subprocess.run([*words, *flags], capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else None

    def score(self, url, token, *flags):
        """Enough new nodes for their drift to be known."""
        body = json.dumps({"nodes": [{"features": [0.5] * 20, "neighbors": [1, 2]}] * 200})
        headers = ["-H", f"Authorization: Bearer {token.strip()}"]
        return json.loads(self.get(f"{url}/v1/score", *headers, "-d", body, *flags))["results"]

    def ask_prometheus(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        text = self.get(f"http://{self.address('prometheus')}:9090/api/v1/{path}?{query}")
        return json.loads(text)["data"] if text else {}

    def scraped(self):
        """The URLs that Prometheus has found and scraped, by component."""
        found = {}
        for target in self.ask_prometheus("targets").get("activeTargets", []):
            if target["health"] == "up":
                url = target["scrapeUrl"].replace("coordinator", self.address("coordinator"))
                found.setdefault(target["labels"]["component"], []).append(url)
        return found

    def close(self):
        for process in self.running.values():
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for name in ["hub", *self.addresses]:
            ip(f"netns del {self.prefix}{name}")
