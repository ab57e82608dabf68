"""A bank's history as tables: accounts, shops, payments with their receipts, and transfers."""

from pathlib import Path

import numpy as np
from harness import millrace
from market import write_table

START = np.datetime64("2023-01-01T00:00:00")
DAYS, VALID_DAY, TEST_DAY = 200, 130, 165


def when(days):
    return START + (np.asarray(days) * 86_400).astype("timedelta64[s]")


PERIODS = f"valid_from: {when(VALID_DAY)}, test_from: {when(TEST_DAY)}"
SCHEMA = f"""
nodes:
  accounts: {{file: accounts.csv, id_column: account, time_column: opened}}
  shops: {{}}
  payments: {{file: payments.csv, id_column: payment, time_column: time,
             references: {{account: accounts, shop: shops}}}}
  receipts: {{file: receipts.csv, id_column: receipt, time_from: payment,
             references: {{payment: payments}}}}
edges:
  visits: {{file: payments.csv, source: accounts, target: shops, src_column: account,
           dst_column: shop, edge_features: [channel]}}
  transfers: {{file: transfers.csv, source: accounts, target: accounts, id_column: transfer,
              time_column: time}}
targets:
  spend: {{for: accounts, from: payments, label: "count(*)", task: regression, within: 20d,
          {PERIODS}}}
  fraud: {{for: payments, label_column: fraud, {PERIODS}}}
  bounced: {{for: transfers, label: "rating < 0", {PERIODS}}}
  busy: {{for: accounts, from: payments, label: "count(*) > 1", within: 10d, {PERIODS}}}
"""
FIXED = ["--valid-from", when(VALID_DAY), "--test-from", when(TEST_DAY)]
LINKS = ["--task", "link", "--relation", "transfers", *FIXED]
JOBS = {name: ["--target", name] for name in ("fraud", "bounced", "busy", "spend")}
JOBS |= {"links": LINKS, "visits": ["--task", "link", "--relation", "visits", *FIXED]}


def draw_bank(seed, accounts=150, payments=3000, transfers=2000):
    """Each table's columns. Many events share an instant.

    A payment is fraud if it is far above its account's usual amount. An account's transfers go to
    a few others, and bounce if it is one of the unreliable.
    """
    rng = np.random.default_rng(seed)
    opened = np.sort(rng.integers(DAYS - 10, size=accounts)) * (np.arange(accounts) > accounts / 2)
    names = np.array([f"a{number}" for number in rng.choice(10**9, accounts, replace=False)])
    pace, usual = rng.lognormal(size=accounts), rng.normal(size=accounts)

    def events(count):
        who = rng.choice(accounts, count, p=pace / pace.sum())
        return who, np.floor(rng.uniform(opened[who], DAYS) * 4) / 4

    payer, paid = events(payments)
    fraud = rng.random(payments) < 0.2
    sender, sent = events(transfers)
    receiver = (7 * sender + rng.integers(1, 4, transfers) ** 3) % (accounts // 2)
    return {
        "accounts": {
            "account": names,
            "opened": when(opened),
            "plan": rng.choice(["free", "pro", "team"], accounts),
            "closed": when(rng.uniform(opened, 2 * DAYS)),
        },
        "payments": {
            "payment": rng.choice(10**9, payments, replace=False),
            "time": when(paid),
            "account": names[payer],
            "shop": np.char.add("s", (seed * 7 + rng.integers(40, size=payments)).astype(str)),
            "amount": (2 * usual[payer] + 1.5 * fraud + 0.2 * rng.normal(size=payments)).round(3),
            "channel": rng.choice(["card", "web", f"app{seed}"], payments),
            "fraud": fraud.astype(int),
        },
        "transfers": {
            "transfer": rng.choice(10**9, transfers, replace=False),
            "source": names[sender],
            "target": names[receiver],
            "time": when(sent),
            "fee": rng.random(transfers).round(2),
            "rating": np.where(sender % 3 == 0, -1, 1)
            * rng.choice([-2, 1, 3], transfers, p=[0.1, 0.5, 0.4]),
        },
    }


def with_another_future(bank, day, seed):
    """The same rows up to that day, among wholly other ones after it."""
    rng = np.random.default_rng(seed)
    other, end = draw_bank(seed, 220, 4000, 900), when(day)
    old = bank["accounts"]["account"][bank["accounts"]["opened"] <= end]
    new = other["accounts"]["account"][other["accounts"]["opened"] > end]
    other["payments"]["amount"] = np.where(
        rng.random(4000) < 0.3, "", 1e6 * other["payments"]["amount"]
    )
    changed = {}
    for name, columns in bank.items():
        time = "opened" if name == "accounts" else "time"
        kept, added = columns[time] <= end, other[name][time] > end
        # The order among the kept rows stays.
        order = np.argsort(np.r_[np.linspace(0, 1, kept.sum()), rng.random(added.sum())])
        changed[name] = {}
        for column, values in columns.items():
            theirs = other[name][column][added]
            if name != "accounts" and column in ("account", "source", "target"):
                theirs = np.where(np.isin(theirs, new), theirs, rng.choice(old, len(theirs)))
            if column == "closed":
                values = np.where(values > end, values + np.timedelta64(3, "D"), values)
            changed[name][column] = np.r_[values[kept].astype(str), theirs.astype(str)][order]
    return changed


def write_bank(folder, bank, undirected=False):
    folder = Path(folder)
    folder.mkdir()
    for name, columns in bank.items():
        write_table(folder / f"{name}.csv", **columns)
    paid = np.sort(bank["payments"]["payment"].astype(int))
    write_table(folder / "receipts.csv", receipt=paid + 1, payment=paid, lines=paid % 7)
    ends = "target: accounts, id_column"
    (folder / "bank.yaml").write_text(
        SCHEMA.replace(ends, f"undirected: true, {ends}") if undirected else SCHEMA
    )
    return folder / "bank.yaml"


def import_bank(name, bank, undirected=False):
    millrace("dataset", "import", write_bank(f"{name}-tables", bank, undirected), name)
    return name
