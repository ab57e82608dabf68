"""A client of a Millrace server."""

import os
import re
import uuid
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

from tqdm.auto import tqdm

from millrace.connection import Connection, Service, Tls
from millrace.files import new_folder
from millrace.spec import make_prediction, make_spec
from millrace.v1 import job_service_pb2 as api
from millrace.v1.job_pb2 import JOB_STATE_SUCCEEDED, Job, JobSpec, JobState

JOB_SERVICE = Service(
    "millrace.v1.JobService",
    "millrace serve",
    ("GetServer", api.GetServerRequest(), api.GetServerResponse),
)
STATES: dict[str, Any] = {
    name.removeprefix("JOB_STATE_").lower(): state for name, state in JobState.items() if state
}


class JobError(Exception):
    """A job failed or was cancelled. It may still have left a model."""

    def __init__(self, job: Job) -> None:
        reason = f"failed: {job.failure.message}" if job.HasField("failure") else "was cancelled"
        super().__init__(f"job {job.id} {reason}")
        self.job = job


def id_of(job: Job | str) -> str:
    return job if isinstance(job, str) else job.id


def show(job: Job, bar: tqdm) -> None:
    progress = job.progress
    total, done = progress.total_batches, progress.done_batches
    doing = f"epoch {progress.epoch}, loss {progress.loss:.3f}" if progress.epoch else "loading"
    if job.spec.HasField("prediction"):
        total, done, doing = 100, int(100 * progress.stage_share), progress.stage
        bar.unit = "%"
    bar.total = total or None
    bar.set_postfix_str(f"waiting for {job.waiting_for}" if job.waiting_for else doing, False)
    bar.update((total if job.state == JOB_STATE_SUCCEEDED else done) - bar.n)


class Client:
    """The defaults come from the variables that the `millrace` command reads.

    A call waits up to `patience` seconds for a server that has gone away.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        plaintext: bool = False,
        patience: float = 600,
    ) -> None:
        self._connection = Connection(
            JOB_SERVICE,
            server or os.environ.get("MILLRACE_SERVER") or "127.0.0.1:7470",
            token=token,
            tls=tls,
            plaintext=plaintext,
            patience=patience,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    def submit(self, dataset: str | Path, *, request_id: str = "", **options: object) -> Job:
        """Queues a job. `dataset` is a path from the server's data root, or an absolute one.

        The options are the command's flags, as in `batch_size=512`. Submitting again with the
        same `request_id` gives the same job.
        """
        return self._submit(make_spec({"dataset": dataset, **options}), request_id)

    def predict(self, model: Job | str | Path, *, request_id: str = "", **options: object) -> Job:
        """Queues a prediction, which `download` fetches once `watch` has seen it succeed.

        `model` is a job that has ended, its id, or the path of a run or a model, which is found
        as a dataset is. The options are `dataset` and the fields of PredictionSpec, as in
        `format="parquet"`, with those of JobSpec that a prediction takes.
        """
        name = model.id if isinstance(model, Job) else model
        is_job = isinstance(name, str) and re.fullmatch("[0-9a-f]{12}", name)
        spec = make_prediction({"job_id" if is_job else "model_path": name, **options})
        return self._submit(spec, request_id)

    def get(self, job: Job | str) -> Job:
        request = api.GetJobRequest(job_id=id_of(job))
        return self._connection.ask("GetJob", request, api.GetJobResponse).job

    def jobs(self, *states: str) -> list[Job]:
        """The server's jobs, the newest first: all, or those in these states, as in "running"."""
        request = api.ListJobsRequest(page_size=500)
        for state in states:
            if state.lower() not in STATES:
                raise ValueError(f"a job is never {state!r}. The states are {', '.join(STATES)}.")
            request.states.append(STATES[state.lower()])
        found: list[Job] = []
        while True:
            page = self._connection.ask("ListJobs", request, api.ListJobsResponse)
            found += page.jobs
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    def watch(self, job: Job | str, *, progress: bool = True) -> Job:
        """Returns the job once it has succeeded, and raises JobError if it ends otherwise.

        Its warnings become Python's. An interruption leaves the job running.
        """
        ended = self._follow(id_of(job), progress)
        for warning in ended.warnings:
            warnings.warn(warning, stacklevel=2)
        if ended.state != JOB_STATE_SUCCEEDED:
            raise JobError(ended)
        return ended

    def cancel(self, job: Job | str) -> Job:
        """Returns the job once it has stopped, and saved what it has learnt."""
        request = api.CancelJobRequest(job_id=id_of(job))
        self._connection.ask("CancelJob", request, api.CancelJobResponse)
        return self._follow(id_of(job), progress=False)

    def files(self, job: Job | str) -> list[str]:
        request = api.ListArtifactsRequest(job_id=id_of(job))
        listed = self._connection.ask("ListArtifacts", request, api.ListArtifactsResponse)
        return [artifact.name for artifact in listed.artifacts]

    def download(self, job: Job | str, folder: str | Path, names: Iterable[str] = ()) -> list[Path]:
        """Copies these files of the job, or all but its checkpoints, into a new or empty folder."""
        wanted = [names] if isinstance(names, str) else list(names)
        wanted = wanted or [name for name in self.files(job) if not name.endswith(".ckpt")]
        if not wanted:
            raise FileNotFoundError(f"job {id_of(job)} has no files yet")
        with new_folder(Path(folder)) as staged:
            for name in wanted:
                if name in ("", "..") or Path(name).name != name:
                    raise ValueError(f"{name!r} is not the name of a file")
                copy = partial(self._copy, id_of(job), staged / name)
                while not self._connection.persist_unless_busy(copy):
                    pass
        return [Path(folder, name) for name in wanted]

    def _submit(self, spec: JobSpec, request_id: str) -> Job:
        request = api.SubmitJobRequest(spec=spec, request_id=request_id or uuid.uuid4().hex)
        return self._connection.ask("SubmitJob", request, api.SubmitJobResponse).job

    def _copy(self, job_id: str, path: Path) -> None:
        request = api.ReadArtifactRequest(job_id=job_id, name=path.name)
        with path.open("wb") as file:
            for chunk in self._connection.stream("ReadArtifact", request, api.ReadArtifactResponse):
                file.write(chunk.data)

    def _follow(self, job_id: str, progress: bool) -> Job:
        job = self.get(job_id)

        def follow() -> None:
            request = api.WatchJobRequest(job_id=job_id, after_sequence=job.last_sequence)
            for update in self._connection.stream("WatchJob", request, api.WatchJobResponse):
                job.CopyFrom(update.job)
                show(job, bar)

        with tqdm(desc=job_id, unit=" batches", disable=not progress) as bar:
            show(job, bar)
            while not job.HasField("end_time"):
                if not self._connection.persist_unless_busy(follow):
                    job.CopyFrom(self.get(job_id))
                    show(job, bar)
        return job
