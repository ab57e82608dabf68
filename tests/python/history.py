"""A small shop with times, as data frames."""

import millrace
import numpy as np
import pandas as pd

DAY = np.timedelta64(86_400_000_000, "us")
START = np.datetime64("2024-01-01", "us")


def shop_tables(seed=0):
    random = np.random.default_rng(seed)
    users = pd.DataFrame({"id": range(40), "plan": random.choice(["free", "pro"], 40)})
    items = pd.DataFrame({"id": range(30), "price": random.lognormal(5, size=30)})
    orders = pd.DataFrame(
        {
            "user": random.integers(40, size=900),
            "item": random.integers(30, size=900),
            "time": START + np.sort(random.integers(100, size=900)) * DAY,
            "amount": random.normal(size=900),
            "stars": random.integers(1, 6, size=900),
        }
    )
    return users, items, orders


def import_shop(users, items, orders, targets=None, out="shop"):
    ends = {"source": "users", "target": "items", "src_column": "user", "dst_column": "item"}
    schema = {
        "nodes": {"users": users, "items": items},
        "edges": {"bought": {"file": orders, **ends}},
    }
    return millrace.import_dataset(
        schema | ({"targets": targets} if targets else {}), out, quiet=True
    )
