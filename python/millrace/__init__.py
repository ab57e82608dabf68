"""Millrace from Python: loaders for your own models, training in a notebook, and a client."""

from millrace.client import Client, JobError
from millrace.connection import ServerError, Tls
from millrace.dataset import write_dataset, write_pyg
from millrace.importing import import_dataset
from millrace.loading.blocks import Batch, Block, Fields
from millrace.loading.links import LinkNeighborLoader
from millrace.loading.nodes import NeighborLoader
from millrace.scorer import Scorer
from millrace.training import Run, train
from millrace.v1.job_pb2 import Job

__all__ = [
    "Batch",
    "Block",
    "Client",
    "Fields",
    "Job",
    "JobError",
    "LinkNeighborLoader",
    "NeighborLoader",
    "Run",
    "Scorer",
    "ServerError",
    "Tls",
    "import_dataset",
    "train",
    "write_dataset",
    "write_pyg",
]
