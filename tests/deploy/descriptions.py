"""Reads the Dockerfile, the compose files and the manifests, with their own tools where it can."""

import base64
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534


def output(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dockerfile_stages():
    """Each stage's instructions, as pairs of a keyword and the rest."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    stages = re.split(r"^FROM .*", text, flags=re.M)[1:]
    return [re.findall(r"^([A-Z]+) (.*)", stage, re.M) for stage in stages]


@dataclass
class Container:
    name: str
    words: list
    user: int
    env: dict
    folder: str = "/"
    mounts: dict = field(default_factory=dict)  # To a folder of this host, and whether read-only.
    read_only: bool = False
    grace: float = 10


def from_image(name, image, words):
    """`words` follow the image's entry point."""
    if image.startswith("prom/prometheus:"):
        return Container(name, ["/opt/tools/bin/prometheus", *words], NOBODY, {})
    assert image.startswith("millrace:")
    stage = dockerfile_stages()[-1]
    env = dict(rest.split("=", 1) for keyword, rest in stage if keyword == "ENV")
    last = dict(stage)
    return Container(name, words, int(last["USER"].split(":")[0]), env, last["WORKDIR"])


def new_folder(path, user=0, group=0, mode=0o755):
    if not path.exists():
        path.mkdir(parents=True)
        os.chown(path, user, group)
        path.chmod(mode)
    return path


def compose_services(deploy, *files, data="/data"):
    flags = [f"--file={deploy}/compose/{name}" for name in ("compose.yaml", *files)]
    env = os.environ | {"MILLRACE_DATA": str(data)}
    text = output("docker-compose", *flags, "--profile=scoring", "config", "--format=json", env=env)
    return json.loads(text.replace("$$", "$"))["services"]


def from_compose(name, service, volumes):
    container = from_image(name, service["image"], service["command"])
    container.env |= service.get("environment", {})
    container.read_only = service.get("read_only", False)
    if grace := re.fullmatch(r"(?:(\d+)m)?(\d+)s", service.get("stop_grace_period", "")):
        container.grace = 60 * int(grace[1] or 0) + int(grace[2])
    owned = [*dict(dockerfile_stages()[-1])["RUN"].split("install -d")[1].split(), "/prometheus"]
    for volume in service["volumes"]:
        source = Path(volume.get("source", f"{name}-anonymous"))
        if volume["type"] == "volume":
            source = new_folder(
                volumes / source, container.user if volume["target"] in owned else 0
            )
        container.mounts[volume["target"]] = source, volume.get("read_only", False)
    for target in [*service.get("tmpfs", []), "/dev/shm"]:
        container.mounts[target] = new_folder(volumes / f"{name}{target}", mode=0o1777), False
    return container


def kustomized(*folders):
    """The objects, by kind and name."""
    texts = [output("kubectl", "kustomize", folder) for folder in folders]
    objects = [each for text in texts for each in yaml.safe_load_all(text)]
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def pod_volume(objects, volume, folder, group, data):
    if "persistentVolumeClaim" in volume:
        assert ("PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"]) in objects
        return data
    new_folder(folder, group=group, mode=0o2775)
    files, mode = {}, 0o644
    if secret := volume.get("secret"):
        encoded = objects["Secret", secret["secretName"]]["data"]
        files = {name: base64.b64decode(text).decode() for name, text in encoded.items()}
        mode = secret["defaultMode"]
    elif config := volume.get("configMap"):
        files = objects["ConfigMap", config["name"]]["data"]
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(mode)
    return folder


def from_workload(name, address, workload, objects, volumes, data):
    pod = workload["spec"]["template"]["spec"]
    (spec,) = pod["containers"]
    fields = {"status.podIP": address}
    env = {
        each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        for each in spec.get("env", [])
    }
    words = [*spec.get("command", []), *spec["args"]]
    words = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], word) for word in words]
    container = from_image(name, spec["image"], words)
    container.env |= env
    container.user = pod["securityContext"]["runAsUser"]
    container.read_only = spec["securityContext"]["readOnlyRootFilesystem"]
    container.grace = pod.get("terminationGracePeriodSeconds", 30)
    claims = [claim["metadata"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
    known = {volume["name"]: volume for volume in pod["volumes"] + claims}
    for mount in spec["volumeMounts"]:
        folder, group = volumes / name / mount["name"], pod["securityContext"]["fsGroup"]
        source = pod_volume(objects, known[mount["name"]], folder, group, data)
        container.mounts[mount["mountPath"]] = source, mount.get("readOnly", False)
    return container


def probe_urls(workload, address):
    (spec,) = workload["spec"]["template"]["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
    probes = {key: spec[key]["httpGet"] for key in spec if key.endswith("Probe")}
    return {
        key: f"http://{address}:{ports[get['port']]}{get['path']}" for key, get in probes.items()
    }
