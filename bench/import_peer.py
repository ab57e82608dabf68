"""Turn an edge list into an undirected CSR on disk with pandas and SciPy; print one JSON line.

It is told the separator and the type, and that integer ids need no renumbering. Names, which a .csv
file has, are numbered as they come, which spares it the sorting. Starting Python and loading the
libraries is not timed.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse


def main() -> None:
    source, out = map(Path, sys.argv[1:])
    started = time.perf_counter()
    out.mkdir()
    if source.suffix == ".csv":
        table = pd.read_csv(source, dtype=str)
        codes, names = pd.factorize(pd.concat([table["src"], table["dst"]], ignore_index=True))
        src, dst = codes.astype(np.int32).reshape(2, -1)
        (out / "node_ids.txt").write_text("\n".join(names.tolist()) + "\n")
    else:
        src, dst = pd.read_csv(source, sep="\t", header=None, dtype=np.int32).to_numpy().T
    nodes = max(src.max(), dst.max()) + 1
    one_way = scipy.sparse.coo_matrix((np.ones(len(src), bool), (src, dst)), (nodes, nodes)).tocsr()
    matrix = one_way + one_way.T  # Faster than converting both directions at once.
    for name, array in (("indptr.bin", matrix.indptr), ("indices.bin", matrix.indices)):
        with (out / name).open("wb") as file:
            array.tofile(file)
            os.fsync(file.fileno())
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"seconds": seconds, "peak_bytes": peak}))


if __name__ == "__main__":
    main()
