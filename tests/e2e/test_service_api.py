"""The public API, as clients other than Millrace's own see it."""

import base64
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import millrace, model_bytes, train, wait_for
from service_api import ROOT, Api, message, schema
from serving import ENDLESS, QUICK, refusal


def grpcurl(service, method, request=None):
    data = [] if request is None else ["-d", json.dumps(request)]
    command = ["grpcurl", "-plaintext", *data, service.address, method]
    command[1:1] = [f"-H={key}: {value}" for key, value in Api(service.address).metadata]
    text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads("[" + text.replace("}\n{", "},{") + "]")


def test_grpcurl_trains_cora_by_reflection_and_fetches_the_model_that_train_gives(serve, cora):
    service = serve("--data-root", cora.parent)
    spec = {"dataset": "cora", "fanout": [10, 10], "epochs": 5, "threads": 2}
    (submitted,) = grpcurl(service, "millrace.v1.JobService/SubmitJob", {"spec": spec})
    job = {"job_id": submitted["job"]["id"]}
    stream = grpcurl(service, "millrace.v1.JobService/WatchJob", job)
    assert stream[-1]["job"]["state"] == "JOB_STATE_SUCCEEDED"
    assert sum("epoch" in event for update in stream for event in update.get("events", [])) == 5
    request = job | {"name": "model.safetensors"}
    chunks = grpcurl(service, "millrace.v1.JobService/ReadArtifact", request)
    assert len(chunks) > 1
    local = train(cora, "--fanout", 10, 10, "--epochs", 5, "--threads", 2)
    assert b"".join(base64.b64decode(chunk["data"]) for chunk in chunks) == model_bytes(local)


def test_health_needs_no_token(serve):
    service = serve(token="secret")
    for name in ("", "millrace.v1.JobService"):
        answer = grpcurl(service, "grpc.health.v1.Health/Check", {"service": name})
        assert answer == [{"status": "SERVING"}]


def test_a_request_id_makes_one_job_however_often_and_at_once_it_is_sent(serve):
    api = serve().api
    request = {"spec": QUICK | ENDLESS, "request_id": "once"}
    with ThreadPoolExecutor(16) as pool:
        (job_id,) = set(pool.map(lambda _: api.SubmitJob(**request).job.id, range(64)))
    assert api.ListJobs().total_size == 1
    assert job_id in refusal("ALREADY_EXISTS", api.SubmitJob, spec=QUICK, request_id="once")
    refusal("INVALID_ARGUMENT", api.SubmitJob, spec=QUICK, request_id="x" * 129)
    assert len({api.SubmitJob(spec=QUICK).job.id for _ in range(2)}) == 2


def test_pages_hold_each_job_once_while_others_arrive(serve):
    service = serve()
    api = service.api
    ids = [service.submit(**ENDLESS) for _ in range(8)]
    listed = []
    for page in api.pages(page_size=3):
        listed.append([job.id for job in page.jobs])
        service.submit()
    newest = ids[::-1]
    assert listed == [newest[:3], newest[3:6], newest[6:]]

    for job_id in ids[2:4]:
        api.CancelJob(job_id=job_id)
    first = api.ListJobs(states=["JOB_STATE_CANCELLED"], page_size=1)
    assert ([job.id for job in first.jobs], first.total_size) == ([ids[3]], 2)
    for wrong in ({"page_token": first.next_page_token}, {"page_token": "?"}, {"page_size": -1}):
        refusal("INVALID_ARGUMENT", api.ListJobs, **wrong)


def test_a_watch_resumes_after_any_event_and_the_log_tells_them_all(serve):
    service = serve()
    api, job_id = service.api, service.submit(epochs=600, batch_size=1000, no_eval=True)

    def events(after):
        stream = api.WatchJob(job_id=job_id, after_sequence=after)
        return [event for update in stream for event in update.events]

    whole = events(0)
    assert [event.sequence for event in whole] == list(range(1, len(whole) + 1))
    assert [event.epoch.epoch for event in whole if event.HasField("epoch")] == [*range(1, 601)]
    for after in (0, 5, len(whole) - 1, len(whole)):
        assert events(after) == whole[after:]
    refusal("INVALID_ARGUMENT", api.WatchJob, job_id=job_id, after_sequence=len(whole) + 1)
    entries = service.json("logs", job_id)["entries"]
    assert [entry["sequence"] for entry in entries] == [event.sequence for event in whole]
    assert entries[-1]["text"] == "succeeded"


def test_what_a_worker_prints_is_in_its_jobs_log_as_plain_text(serve):
    service = serve()
    job_id = service.submit(**ENDLESS)
    with open(f"/proc/{service.worker(job_id, 'sampler')}/fd/2", "wb") as stderr:
        stderr.write(b"caf\xc3\xa9 \xff\x1b[2J\n" + b"x" * 1500 + b"\nlast words")
    service.run("cancel", job_id)
    lines = re.findall(r"sampler 0: (.*)", service.run("logs", job_id).stdout)
    assert lines == ["café ??[2J", "x" * 1000, "x" * 500, "last words"]


def test_only_an_ended_job_is_deleted_and_then_nothing_of_it_is_left(serve):
    service = serve()
    api = service.api
    job_id = api.SubmitJob(spec=QUICK | ENDLESS, request_id="r").job.id
    service.wait_until_training(job_id)
    refusal("FAILED_PRECONDITION", api.DeleteJob, job_id=job_id)
    assert api.CancelJob(job_id=job_id).job.cancel_requested
    assert service.ending(job_id) == "cancelled"
    assert api.CancelJob(job_id=job_id).job == api.job(job_id)
    names = [artifact.name for artifact in api.ListArtifacts(job_id=job_id).artifacts]
    checkpoint = f"checkpoint-{api.job(job_id).checkpoint_step:09}.ckpt"
    assert names.pop(1).startswith("events.out.tfevents.")
    assert names == [checkpoint, "history.jsonl", "model.safetensors", "report.html", "result.json"]
    refusal("NOT_FOUND", api.ReadArtifact, job_id=job_id, name="other")

    api.DeleteJob(job_id=job_id)
    assert not list(service.state.rglob(f"{job_id}*"))
    for name in ("GetJob", "WatchJob", "CancelJob", "DeleteJob", "ListLogEntries", "ListArtifacts"):
        refusal("NOT_FOUND", getattr(api, name), job_id=job_id)
        refusal("INVALID_ARGUMENT", getattr(api, name))
    assert api.SubmitJob(spec=QUICK, request_id="r").job.id != job_id


def test_validating_plans_a_job_and_queues_nothing(serve):
    api = serve().api
    answer = api.ValidateJob(spec=QUICK)
    assert (answer.node, answer.spec.threads, answer.plan.dataset.nodes) == ("first", 2, 5000)
    assert "no-such" in refusal("INVALID_ARGUMENT", api.ValidateJob, spec={"dataset": "no-such"})
    assert api.ListJobs().total_size == 0


def test_an_option_of_a_later_release_is_refused_and_not_skipped(serve):
    spec = message("JobSpec", **QUICK)
    spec.MergeFromString(b"\xc0\x3e\x01")  # Field 1000.
    assert "field 1000" in refusal("INVALID_ARGUMENT", serve().api.SubmitJob, spec=spec)


def test_watchers_are_limited_and_those_that_never_read_hold_nobody_up(serve):
    service = serve()
    blocker, queued = service.submit(**ENDLESS, batch_size=1000), service.submit()
    idle = Api(
        service.address, options={"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1}
    )
    stalled = [idle.WatchJob(job_id=blocker) for _ in range(256)]
    for stream in stalled:
        next(stream)
    assert "256 watchers" in refusal("RESOURCE_EXHAUSTED", service.api.WatchJob, job_id=queued)
    # Far more than their windows hold.
    wait_for(lambda: service.api.job(blocker).last_sequence > 200)
    assert service.json("cancel", blocker)["jobs"][0]["state"] == "cancelled"
    assert service.json("submit", "graph", "--epochs", 1, "--wait")["state"] == "succeeded"
    assert service.state_of(queued) == "succeeded"
    assert "256 watchers" in refusal("RESOURCE_EXHAUSTED", service.api.WatchJob, job_id=queued)
    events = [event.sequence for update in stalled[0] for event in update.events]
    assert events[-1] == service.api.job(blocker).last_sequence
    idle.channel.close()
    assert service.ending(queued) == "succeeded"


def test_the_reference_names_every_call_and_every_field_of_the_calls_and_of_a_job():
    reference = (ROOT / "docs" / "api.md").read_text()
    methods = schema().FindServiceByName("millrace.v1.JobService").methods
    types = [kind for method in methods for kind in (method.input_type, method.output_type)]
    for name in ("JobSpec", "Job", "JobEvent", "Node"):
        types.append(schema().FindMessageTypeByName(f"millrace.v1.{name}"))
    names = [each.name for each in (*methods, *(field for kind in types for field in kind.fields))]
    flags = re.findall(r"--([\w-]+)", millrace("submit", "--help").stdout)
    spec = schema().FindMessageTypeByName("millrace.v1.JobSpec").fields_by_name
    named_as_flags = {flag.replace("-", "_") for flag in flags} & set(spec)
    assert {name for name in names if f"`{name}`" not in reference} - named_as_flags == set()
