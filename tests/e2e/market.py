"""A market as tables: users, shops, towns without features, and payments between the first two."""

import csv
from pathlib import Path

import numpy as np

SCHEMA = """
nodes:
  users: {file: users.csv, id_column: user}
  shops: {file: shops.csv, id_column: shop, references: {town: towns}}
  towns: {}
edges:
  pays: {file: payments.csv, source: users, target: shops, id_column: payment,
         src_column: user, dst_column: shop}
  knows: {file: friends.csv, source: users, target: users, weight_column: calls}
targets:
  spender: {for: users, label_column: spender, split_column: split}
  fraud: {for: pays, label_column: fraud, split_column: split}
  stars: {for: pays, label_column: stars, task: regression, split_column: split}
"""


def write_table(path, **columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_market(folder, users=400, shops=60, payments=3000, seed=0):
    """No label can be told from its own row alone. Returns the schema's path.

    A spender's payments are large on average. A payment is fraud if its amount, its user's age and
    its shop's risk are high together. Its stars are high if age and risk have the same sign, and
    users mostly go to such shops.
    """
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    age, risk, wealth = (rng.normal(size=n).round(3) for n in (users, shops, users))
    user = rng.integers(users, size=4 * payments)
    shop = rng.integers(shops, size=4 * payments)
    kept = np.flatnonzero((age[user] * risk[shop] > 0) | (rng.random(len(user)) < 0.15))[:payments]
    user, shop = user[kept], shop[kept]
    amount = (wealth[user] + 0.5 * rng.normal(size=payments)).round(3)

    def split(count):
        return rng.choice(["train", "valid", "test"], count, p=[0.6, 0.2, 0.2])

    names = np.array([f"u{i}" for i in range(users)])
    write_table(
        folder / "users.csv",
        user=names,
        age=age,
        plan=rng.choice(["free", "pro"], users),
        spender=np.where(wealth > 0, "yes", "no"),
        split=split(users),
    )
    write_table(
        folder / "shops.csv", shop=range(1, shops + 1), risk=risk, town=np.arange(shops) % 7
    )
    write_table(
        folder / "payments.csv",
        payment=range(9000, 9000 + payments),
        user=names[user],
        shop=shop + 1,
        amount=amount,
        fraud=(amount + age[user] + risk[shop] > 1.5).astype(int),
        stars=(3 + np.tanh(2 * age[user] * risk[shop])).round(3),
        split=split(payments),
    )
    ends = rng.integers(users, size=(2, 2 * users))
    write_table(
        folder / "friends.csv",
        source=names[ends[0]],
        target=names[ends[1]],
        calls=rng.integers(1, 9, 2 * users),
    )
    (folder / "market.yaml").write_text(SCHEMA)
    return folder / "market.yaml"
