"""Writes datasets for Millrace, and runs jobs on its server."""

from millrace.client import Client, JobError
from millrace.connection import ServerError, Tls
from millrace.dataset import write_dataset, write_pyg
from millrace.v1.job_pb2 import Job

__all__ = ["Client", "Job", "JobError", "ServerError", "Tls", "write_dataset", "write_pyg"]
