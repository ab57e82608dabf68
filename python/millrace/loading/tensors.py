"""Makes tensors of a batch's arrays, by DLPack, and takes them to a device."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from millrace.arrays import Data
from millrace.loading.epoch import Parts


def map_arrays(change: Callable[[Data], Data], parts: Parts) -> Parts:
    """The counts of each hop are lists, and stay so."""
    return {
        part: {
            name: each if isinstance(each, list) else change(each) for name, each in some.items()
        }
        for part, some in parts.items()
    }


def as_tensors(parts: Parts) -> Parts:
    import torch

    return map_arrays(torch.from_dlpack, parts)


def on_device(batches: Iterator[Parts], name: Data) -> Generator[Parts, None, None]:
    """A thread copies the next batch while one is in use: for CUDA, through pinned memory."""
    import torch

    device = torch.device(name)
    stream = None
    if device.type == "cuda":
        stream = torch.cuda.Stream(device)
        device = stream.device  # With its number, since each thread has its own current GPU.

    def upload(parts: Parts) -> Parts:
        def copy(tensor: Data) -> Data:
            return (
                tensor.pin_memory().to(device, non_blocking=True)
                if stream is not None
                else tensor.to(device)
            )

        with torch.cuda.stream(stream) if stream is not None else nullcontext():
            copies = map_arrays(copy, parts)
        if stream is not None:
            stream.synchronize()
        return copies

    def hand_over(tensor: Data) -> Data:
        if (
            stream is not None
        ):  # Or the allocator could reuse it for a later copy while the model reads it.
            tensor.record_stream(torch.cuda.current_stream(device))
        return tensor

    with ThreadPoolExecutor(1, "millrace-upload") as thread:
        uploads = (thread.submit(upload, parts) for parts in batches)
        current = next(uploads, None)
        while current:
            following = next(uploads, None)
            yield map_arrays(hand_over, current.result())
            current = following
