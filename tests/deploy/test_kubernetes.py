import json
import os
import re
import socket
import subprocess
from contextlib import ExitStack

import pytest
from descriptions import from_workload, kustomized, output, probe_urls
from harness import FOREVER, SMALL, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Talks to a kube-apiserver of its own, on loopback. A warning is an error."""
    folder, token = tmp_path_factory.mktemp("cluster"), os.urandom(16).hex()
    store, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    output("openssl", "genrsa", "-out", folder / "key", 2048)
    commands = [
        f"etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peer}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
        "--token-auth-file=tokens --authorization-mode=RBAC "
        "--service-cluster-ip-range=10.97.0.0/24 "
        "--service-account-issuer=test --service-account-key-file=key "
        "--service-account-signing-key-file=key --disable-admission-plugins=ServiceAccount",
    ]

    def run(*words, **options):
        flags = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--kubeconfig=/dev/null"]
        flags += [f"--certificate-authority={folder}/apiserver.crt", f"--cache-dir={folder}"]
        words = ["kubectl", *flags, "--warnings-as-errors", *map(str, words)]
        return subprocess.run(words, capture_output=True, text=True, **options)

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in commands:
            process = subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
        wait_for(lambda: run("get", "--raw=/readyz").returncode == 0)
        yield run


def test_the_api_server_accepts_the_manifests_and_their_pods_as_restricted(kubectl, deploy):
    def create(pod):
        flags = ["--dry-run=server", "--validate=strict", "--filename=-"]
        metadata = {"name": "probe", "namespace": "millrace"}
        text = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
        return kubectl("create", *flags, input=text)

    for name in ("kubernetes/cpu", "kubernetes/scoring", "kubernetes/gpu", "monitoring"):
        done = kubectl("apply", "--validate=strict", "--kustomize", deploy / name)
        assert done.returncode == 0, done.stderr
        objects = kustomized(deploy / name)
        workloads = [
            each["spec"] for each in objects.values() if "template" in each.get("spec", {})
        ]
        assert workloads
        for workload in workloads:
            pod = workload["template"]["spec"]
            claims = [
                claim["metadata"]["name"] for claim in workload.get("volumeClaimTemplates", [])
            ]
            pod["volumes"] += [{"name": claim, "emptyDir": {}} for claim in claims]
            assert create(pod).stderr == ""
            assert {"cpu", "memory"} <= set(pod["containers"][0]["resources"]["limits"])

    assert "violates PodSecurity" in create(pod | {"securityContext": {}}).stderr
    assert "unknown field" in create(pod | {"replica": 2}).stderr
    for name in ("deployment/node", "deployment/scorer"):
        assert kubectl("scale", "--namespace=millrace", name, "--replicas=3").returncode == 0
    node = json.loads(kubectl("get", "--namespace=millrace", "deployment/node", "-ojson").stdout)
    (container,) = node["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert container["image"].endswith("-cuda")


def ports_open_to(policy, labels):
    rules = [
        rule
        for rule in policy["spec"]["ingress"]
        if any(peer.get("podSelector") == {"matchLabels": labels} for peer in rule["from"])
    ]
    spans = [span for rule in rules for span in rule["ports"]]
    return {
        port
        for each in spans
        for port in range(each["port"], each.get("endPort", each["port"]) + 1)
    }


def test_the_pods_pass_their_probes_and_run_a_job_on_two_nodes(site, deploy, data, tmp_path):
    objects = kustomized(deploy / "kubernetes/cpu", deploy / "monitoring")

    def start(name, kind):
        workload, address = objects[kind, name.split("-")[0]], site.address(name)
        container = from_workload(name, address, workload, objects, tmp_path / "volumes", data)
        site.start(container)
        return container, probe_urls(workload, address)

    site.address("coordinator")
    first, probes = start("node-a", "Deployment")
    wait_for(lambda: site.get(probes["startupProbe"]))
    assert (bool(site.get(probes["livenessProbe"])), site.get(probes["readinessProbe"])) == (
        True,
        None,
    )
    pods = {"node-a": (first, probes), "node-b": start("node-b", "Deployment")}
    pods |= {name: start(name, "StatefulSet") for name in ("coordinator", "prometheus")}
    for _, urls in pods.values():
        wait_for(lambda urls=urls: all(map(site.get, urls.values())))

    coordinator = pods["coordinator"][0]
    flags = ["submit", "graph", *SMALL, "--hosts", 2, "--threads", 1, "--samplers", 1]
    result = site.millrace(coordinator, *flags, "--epochs", 5, "--wait")
    assert (sorted(result["nodes"]), result["test_accuracy"] > 0.8) == (["node-a", "node-b"], True)

    job = site.millrace(coordinator, *flags, *FOREVER)["job_id"]
    counts = {"coordinator": 1, "node": 2, "sampler": 2, "trainer": 2}
    wait_for(lambda: {name: len(urls) for name, urls in site.scraped().items()} == counts)
    scraper = objects["StatefulSet", "prometheus"]["spec"]["template"]["metadata"]["labels"]
    for name, urls in site.scraped().items():
        policy = objects["NetworkPolicy", "coordinator" if name == "coordinator" else "node"]
        ports = {int(re.search(r":(\d+)/", url)[1]) for url in urls}
        assert ports <= ports_open_to(policy, scraper)

    before = site.millrace(coordinator, "status", job)["steps"]
    assert site.stop(coordinator) == 0
    wait_for(lambda: not site.get(probes["readinessProbe"]))
    assert [site.stop(pods[name][0]) for name in ("node-a", "node-b")] == [0, 0]
    start("coordinator", "StatefulSet")
    wait_for(lambda: site.get(pods["coordinator"][1]["readinessProbe"]))
    assert site.millrace(coordinator, "status", job)["checkpoint_step"] >= before
    for container in (coordinator, first):
        assert len([json.loads(line) for line in site.log(container).splitlines()]) > 3


def test_replicas_of_the_scorer_agree_and_are_each_scraped(site, deploy, data, tmp_path):
    objects = kustomized(deploy / "kubernetes/scoring", deploy / "monitoring")
    replicas, secrets = ["scorer-a", "scorer-b"], deploy / "kubernetes/base"
    site.address("coordinator")
    site.name(objects["Service", "scorer-replicas"]["metadata"]["name"], *replicas)
    pods = {name: objects["Deployment", "scorer"] for name in replicas}
    pods["prometheus"] = objects["StatefulSet", "prometheus"]
    made = {}
    for name, workload in pods.items():
        address = site.address(name)
        made[name] = from_workload(name, address, workload, objects, tmp_path / "volumes", data)
        site.start(made[name])
        urls = probe_urls(workload, address).values()
        wait_for(lambda urls=urls: all(map(site.get, urls)))
    first, second = (
        site.score(
            "https://scorer.millrace.svc:7481",
            (secrets / "token").read_text(),
            *["--cacert", secrets / "tls.crt", "--connect-to", f"::{site.address(name)}:"],
        )
        for name in replicas
    )
    assert first == second != []
    wait_for(lambda: len(site.scraped().get("scorer", [])) == 2)
    scraper = pods["prometheus"]["spec"]["template"]["metadata"]["labels"]
    assert ports_open_to(objects["NetworkPolicy", "scorer"], scraper) == {7482}
    assert [site.stop(made[name]) for name in replicas] == [0, 0]
