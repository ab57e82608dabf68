"""`millrace serve-model` as a service: its APIs, refusals, reloads, security and metrics."""

import json
import re
import shutil
import signal
import ssl
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from accounts import accounts, import_table
from harness import ROOT, millrace, scrape, train, wait_for
from model_server import TOKEN
from service_api import HOME
from serving import certify

NEW = {"features": {"amount": 120.5, "country": "DE"}, "neighbors": ["acct-17", "acct-4"]}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        import_table(accounts(), "bank", "--labels", "nodes.csv", "--label-column", "label")
        for seed, name in enumerate(["first", "second"]):
            train("bank", "--epochs", 2, "--seed", seed, "--out", name)
    return folder


@pytest.fixture
def runs(made):
    for name in ("bank", "first", "second"):
        shutil.copytree(made / name, name)


@pytest.fixture
def server(runs, serve_model):
    return serve_model("first", "--dataset", "bank")


def grpcurl(server, method, request, token=TOKEN):
    command = ["grpcurl", "-plaintext", "-d", json.dumps(request)]
    command += ["-H", f"authorization: Bearer {token}", server.address, method]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stderr or json.loads(done.stdout)


def metric(server, name):
    return scrape(server.metrics).get(f"millrace_scorer_{name}")


def test_grpc_answers_as_http_does_and_has_health_and_reflection(server):
    request = {"nodes": [{"id": "acct-17"}, NEW]}
    score = "millrace.v1.ScoreService/Score"
    results = server.score(**request)
    assert grpcurl(server, score, request) == {"results": results, "columns": list(results[0])}
    assert grpcurl(server, "millrace.v1.ScoreService/GetModel", {}) == server.call("/v1/model")[1]
    health = {"service": "millrace.v1.ScoreService"}
    assert grpcurl(server, "grpc.health.v1.Health/Check", health, "") == {"status": "SERVING"}
    assert re.search(r'NotFound(?s:.*)"nobody"', grpcurl(server, score, {"nodes": ["nobody"]}))
    assert "InvalidArgument" in grpcurl(server, score, {"nodes": [{"features": {"x": 1}}]})
    for method in ("Score", "GetModel", "Reload"):
        assert "Unauthenticated" in grpcurl(server, f"millrace.v1.ScoreService/{method}", {}, "no")


def test_columns_are_read_as_import_reads_them(server):
    def scored(**features):
        return server.score(nodes=[{"features": features}])

    usual = scored(amount=1200.5, country="DE", opened="2020-03-24", verified=True)
    assert usual == scored(Amount=" 1200.5", COUNTRY="DE ", opened="24.03.2020", verified="TRUE")
    assert usual == scored(amount="1,200.50", country="DE", opened="2020-03-24T00:00Z", verified=1)
    assert usual != scored(country="DE", opened="2020-03-24", verified=True)
    assert scored() == scored(amount=None, country="") == scored(amount="NA") != scored(amount=0)
    assert scored(country="Atlantis") == scored(country="Mu")


def test_a_wrong_request_is_refused_with_its_place_and_cause(server):
    refusals = [
        (b"{", 400, "not JSON"),
        (b'{"nodes": ["\xff"]}', 400, "not JSON"),
        (b'{"nodes": [{"features": {"amount": 1e999}}]}', 400, "beyond"),
        (b"[" * 100_000, 400, "nested"),
        (b" " * (1 << 20) + b"{}", 413, "1 MiB"),
        ({}, 400, '"nodes" or "pairs"'),
        ({"node": []}, 400, 'no key "node"'),
        ({"nodes": ["acct-1", "acct-x"]}, 404, r'nodes\[1\].*"acct-x"'),
        ({"nodes": [{"neighbors": ["acct-y"]}]}, 404, 'neighbors.*"acct-y"'),
        ({"nodes": [{"features": {"amuont": 1}}]}, 400, '"amuont".*"amount"'),
        ({"nodes": [{"features": {"amount": "much"}}]}, 400, '"amount".*"much"'),
        ({"nodes": [{"features": {"amount": "1,200"}}]}, 400, "decimal comma"),
        ({"nodes": [{"features": {"opened": "03/04/2020"}}]}, 400, "day or its month"),
        ({"nodes": [{"id": "acct-1", "features": {"amount": 1}}]}, 400, "already"),
        ({"nodes": ["acct-1"] * 1001}, 400, "limit is 1,000"),
        ({"nodes": [{"neighbors": ["acct-1"] * 10_001}]}, 400, "10,000"),
        ({"nodes": ["acct-1"], "at": "2024-01-01"}, 400, "by time"),
        ({"nodes": ["acct-1"], "top_k": 3}, 400, "model of links"),
        ({"pairs": [["acct-1", "acct-2"]]}, 400, "model of links"),
        ({"nodes": ["acct-1"], "output": "all"}, 400, '"raw"'),
    ]
    before = server.score(nodes=[NEW])
    for request, status, cause in refusals:
        found, answer = server.call("/v1/score", request)
        assert (found, bool(re.search(cause, answer["error"]))) == (status, True), answer
    assert server.call("/v1/scores", {})[0] == 404
    assert len(server.score(nodes=[{"neighbors": ["acct-1"] * 10_000}, *[NEW] * 999])) == 1000
    assert server.score(nodes=[NEW]) == before
    assert metric(server, "requests_total{outcome=not_found}") == 2
    assert metric(server, "requests_total{outcome=invalid}") == len(refusals) - 2


def test_requests_at_once_get_their_own_answers_through_reloads(server):
    nodes = [NEW | {"neighbors": [f"acct-{k}"] * k} for k in range(8)]
    answers = [[server.score(nodes=[node]) for node in nodes]]
    assert server.call("/v1/reload", {"run": "second"})[1]["model"]["model"].count("/second/")
    answers.append([server.score(nodes=[node]) for node in nodes])
    assert answers[0] != answers[1]
    done = threading.Event()

    def keep_asking(k):
        seen = set()
        while not done.is_set():
            seen.add([each[k] for each in answers].index(server.score(nodes=[nodes[k]])))
        return seen

    with ThreadPoolExecutor(8) as pool:
        clients = pool.map(keep_asking, range(8))
        try:
            statuses = [server.call("/v1/reload", {"run": r})[0] for r in ["first", "second"] * 5]
        finally:
            done.set()
        assert (statuses, set().union(*clients)) == ([200] * 10, {0, 1})


def test_sighup_loads_the_paths_anew_and_a_bad_model_leaves_the_old_one(server):
    def reload(outcome, count):
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: metric(server, f"reloads_total{{outcome={outcome}}}") == count)

    first, model = server.score(nodes=[NEW, "acct-3"]), Path("first/model.safetensors")
    model.write_bytes(model.read_bytes()[:-8] + bytes(8))
    for file in Path("bank").iterdir():
        file.write_bytes(b"")
    reload("failed", 1)
    wait_for(lambda: "the old model goes on serving" in server.log)
    assert server.score(nodes=[NEW, "acct-3"]) == first
    assert metric(server, "last_reload_failed") == 1

    shutil.rmtree("bank")
    import_table(accounts(1600), "bank", "--labels", "nodes.csv", "--label-column", "label")
    shutil.copy("second/model.safetensors", model)
    assert server.call("/v1/score", {"nodes": ["acct-1599"]})[0] == 404
    reload("ok", 1)
    assert server.score(nodes=[NEW, "acct-3", "acct-1599"])[:2] != first
    assert metric(server, "last_reload_failed") == 0


def test_a_call_loads_only_what_fits_and_is_in_the_data_root(server, serve_model, made, graph):
    shutil.copytree(graph, "other")
    Path("link").symlink_to(made / "second")
    for request, status in [
        ({"run": str(made / "second")}, 403),
        ({"run": "link"}, 403),
        ({"dataset": "../bank"}, 403),
        ({"dataset": "other"}, 400),
    ]:
        assert server.call("/v1/reload", request)[0] == status, request
    planned = int(metric(server, "memory_planned_bytes"))
    tight = serve_model("first", "--memory-limit", planned * 3 // 2)
    assert "a reload will be refused" in tight.log
    assert "beside the model that serves" in tight.call("/v1/reload", {})[1]["error"]
    assert tight.score(nodes=[NEW]) == server.score(nodes=[NEW])
    refusal = millrace(
        "serve-model", "first", "--listen=127.0.0.1:0", "--memory-limit=1M", status=2
    )
    assert "--memory-limit" in refusal.stderr


def test_past_the_limit_of_waiting_requests_it_refuses(runs, serve_model):
    server = serve_model("first", "--workers", 1, "--max-waiting", 1)
    heavy = json.dumps({"nodes": [{"neighbors": ["acct-1"] * 5000}] * 20}).encode()
    statuses = set()
    with ThreadPoolExecutor(12) as pool:

        def refused():
            statuses.update(pool.map(lambda _: server.call("/v1/score", heavy)[0], range(24)))
            return 503 in statuses

        wait_for(refused)
    assert statuses == {200, 503}
    assert metric(server, "requests_total{outcome=busy}") > 0
    assert metric(server, "waiting_requests") == 0


def test_it_is_closed_by_default(runs, serve_model):
    for flag in ("--listen", "--http"):
        words = ["serve-model", "first", f"{flag}=0.0.0.0:0"]
        assert "there is no token" in millrace(*words, status=2).stderr
    server = serve_model("first", MILLRACE_TOKEN="")
    (file,) = Path(HOME).glob(f".millrace/token-*{server.address}")
    assert file.stat().st_mode & 0o777 == 0o600
    for path, body in [("/v1/score", {"nodes": []}), ("/v1/model", None), ("/v1/reload", {})]:
        statuses = [
            server.call(path, body, each)[0] for each in ("", TOKEN, file.read_text().strip())
        ]
        assert statuses == [401, 401, 200]
    assert file.read_text().strip() not in server.log


def test_https_with_a_clients_certificate(runs, serve_model):
    certify("ca")
    certify("member", "ca")
    server = serve_model("first", *certify("server", "ca"), "--tls-client-ca", "ca.pem")
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    request = urllib.request.Request(
        f"https://{server.http}/v1/model", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    with pytest.raises(OSError):  # noqa: PT011
        urllib.request.build_opener(*handlers).open(request)
    context.load_cert_chain("member.pem", "member.key")
    with urllib.request.build_opener(*handlers).open(request) as answer:
        assert json.load(answer)["model"]["classes"] == ["fraud", "legit"]


def test_drift_shows_the_column_that_has_moved_and_every_metric_is_documented(server):
    table = accounts(1000, seed=1)
    rows = [{name: table[name][k] for name in ("amount", "country")} for k in range(1000)]

    def drift(**changes):
        for _ in range(3):
            server.score(nodes=[{"features": row | changes} for row in rows])
        names = ("column_drift", "column_unseen_ratio")
        return [[metric(server, f"{n}{{column={c},type=}}") for c in rows[0]] for n in names]

    stability, unseen = drift()
    assert max(stability) < 0.1
    assert max(unseen) < 0.02
    stability, unseen = drift(country="BR")
    assert stability[0] < 0.1 < 1 < stability[1]
    assert unseen[0] < 0.02 < 0.9 < unseen[1]
    moved = accounts() | {"country": ["BR"] * 1490 + ["DE", "FR"] * 5}
    import_table(moved, "moved", "--labels", "nodes.csv", "--label-column", "label")
    assert server.call("/v1/reload", {"dataset": "moved"})[0] == 200
    assert drift(country="BR")[0][1] > 1
    values = scrape(server.metrics)
    assert values["millrace_scorer_examples_total{kind=new}"] == 9000
    assert values["millrace_scorer_request_seconds_count"] == 9
    manual = (ROOT / "docs/metrics.md").read_text()
    names = re.findall(r"millrace_scorer_(\w+?)(?:_bucket|_count|_sum)?\b", " ".join(values))
    assert [name for name in names if f"`{name}" not in manual] == []
