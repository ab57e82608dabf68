"""The loaders' batches as NumPy blocks, with no PyTorch installed."""

import os
import pickle

import millrace
import numpy as np
import pandas as pd
import pytest
from history import DAY, START, import_shop, shop_tables
from program import run

NODES = 500
BOUGHT, SOLD = ("users", "bought", "items"), ("items", "rev_bought", "users")


class Graph:
    def __init__(self, **options):
        random = np.random.default_rng(0)
        self.x = random.normal(size=(NODES, 7)).astype(np.float32)
        self.y = random.integers(3, size=NODES)
        self.edges = np.unique(random.integers(NODES, size=(2, 6000)), axis=1)
        millrace.write_dataset("graph", self.edges, self.x, self.y, **options)


@pytest.fixture
def graph():
    return Graph()


def edges_in(block, sources, targets):
    return list(
        zip(
            sources[block.indices],
            np.repeat(targets[: block.num_dst], np.diff(block.indptr)),
            strict=True,
        )
    )


def own_edges(batch):
    return edges_in(batch.blocks[0], batch.n_id, batch.n_id)


def contents(loader):
    return [(each.n_id.tolist(), own_edges(each), each.x.tobytes()) for each in loader]


def seeds(loader):
    return [batch.n_id[: batch.batch_size].tolist() for batch in loader]


def test_a_layer_by_layer_mean_over_the_blocks_is_that_over_the_whole_graph(graph):
    means = np.zeros((NODES, NODES))
    means[graph.edges[1], graph.edges[0]] = 1
    means /= means.sum(1, keepdims=True)
    for batch in millrace.NeighborLoader("graph", [-1, -1], batch_size=128, shuffle=True):
        h = batch.x
        for block in batch.blocks:
            assert len(h) == block.num_src
            h = (
                np.add.reduceat(h[block.indices], block.indptr[:-1])
                / np.diff(block.indptr)[:, None]
            )
        expected = (means @ means @ graph.x)[batch.n_id[: batch.batch_size]]
        np.testing.assert_allclose(h, expected, atol=1e-5)
        np.testing.assert_array_equal(batch.y, graph.y[batch.n_id])


@pytest.mark.parametrize("replace", [False, True])
def test_the_first_number_of_neighbours_is_for_the_seeds(graph, replace):
    degrees, real = np.bincount(graph.edges[1]), set(zip(*graph.edges, strict=True))
    batch = next(iter(millrace.NeighborLoader("graph", [9, 2], batch_size=20, replace=replace)))
    wanted = np.repeat([9, 2], batch.num_sampled_nodes[:2])
    wanted = wanted if replace else np.minimum(wanted, degrees[batch.n_id[: len(wanted)]])
    np.testing.assert_array_equal(np.diff(batch.blocks[0].indptr), wanted)
    assert set(own_edges(batch)) <= real
    assert (len(set(own_edges(batch))) < wanted.sum()) == replace
    assert len(set(batch.n_id)) == len(batch.n_id) == sum(batch.num_sampled_nodes)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_neighbour_is_drawn_as_often_as_it_should_be(weighted):
    weights = np.arange(1.0, 5)
    millrace.write_dataset("star", [[1, 2, 3, 4], [0] * 4], np.eye(5), weights=weights)
    options = {"weight_attr": "w"} if weighted else {}
    loader = millrace.NeighborLoader(
        "star", [1], [0] * 4000, batch_size=4000, disjoint=True, **options
    )
    (batch,) = loader
    drawn = batch.n_id[4000:]
    np.testing.assert_allclose(
        np.bincount(drawn)[1:] / 4000, weights / 10 if weighted else 0.25, atol=0.03
    )
    np.testing.assert_array_equal(batch.blocks[0].edge_weight, drawn)


def test_batches_follow_from_the_seed_and_the_epoch_alone(graph):
    def loader(**options):
        return millrace.NeighborLoader("graph", [3, 3], batch_size=32, shuffle=True, **options)

    usual = loader()
    first, second = contents(usual), contents(usual)
    assert first != second
    assert contents(loader(seed=1)) != first
    for options in (
        {"samplers": 3},
        {"queue_slots": 1, "num_workers": 2},
        {"feature_store": "mapped"},
    ):
        other = loader(**options)
        next(iter(other))
        assert contents(other) == second
        other.set_epoch(0)
        assert contents(pickle.loads(pickle.dumps(other))) == first
    usual.set_epoch(0)
    both = list(zip(usual, usual, strict=True))
    assert [contents(side) for side in zip(*both, strict=True)] == [first, second]


@pytest.mark.parametrize("store", ["memory", "mapped"])
def test_features_are_held_and_given_in_either_type(graph, store):
    run("dataset", "convert", "graph", "half")
    half = graph.x.astype(np.float16)
    for folder, options, expected in [
        ("graph", {"feature_dtype": "f16"}, half.astype(np.float32)),
        ("graph", {"batch_dtype": "f16"}, half),
        ("half", {}, half.astype(np.float32)),
        ("half", {"feature_dtype": "f32", "batch_dtype": "f16"}, half),
    ]:
        (batch,) = millrace.NeighborLoader(
            folder, [1], batch_size=NODES, feature_store=store, **options
        )
        np.testing.assert_array_equal(batch.x, expected, strict=True)


@pytest.mark.parametrize("store", ["memory", "mapped"])
def test_int8_features_come_within_half_a_step(graph, store):
    run("dataset", "convert", "graph", "narrow", "--feature-dtype", "int8")
    step = np.ptp(graph.x, axis=0) / 253
    for folder, options in [("graph", {"feature_dtype": "int8"}), ("narrow", {})]:
        (batch,) = millrace.NeighborLoader(
            folder, [1], batch_size=NODES, feature_store=store, **options
        )
        assert (abs(np.asarray(batch.x) - graph.x) <= 0.51 * step).all()


def test_a_mapped_file_that_changes_is_refused(graph):
    loader = millrace.NeighborLoader("graph", [1], feature_store="mapped")
    os.utime("graph/feat.bin", (0, 0))
    with pytest.raises(RuntimeError, match=r"feat\.bin"):
        next(iter(loader))


def test_a_split_has_its_labelled_nodes_and_the_masks_say_which(graph):
    for split, mask in [("train", "train_mask"), ("valid", "val_mask"), ("test", "test_mask")]:
        listed = np.fromfile(f"graph/{split}_set.bin", np.uint32)
        loader = millrace.NeighborLoader("graph", [2], split=split, batch_size=1000)
        (batch,) = loader
        np.testing.assert_array_equal(batch.n_id[: batch.batch_size], listed)
        np.testing.assert_array_equal(batch.input_id, listed)
        np.testing.assert_array_equal(getattr(batch, mask), np.isin(batch.n_id, listed))
        assert (len(loader.dataset), loader.num_classes, loader.num_features()) == (
            len(listed),
            3,
            7,
        )


def test_values_far_from_zero_come_back_whole():
    values = 1.7e9 + np.arange(50.0)
    millrace.write_dataset("graph", [[0], [1]], np.eye(50), values, task="regression")
    (batch,) = millrace.NeighborLoader("graph", [1], batch_size=50)
    np.testing.assert_array_equal(batch.y, values)


@pytest.mark.parametrize(
    ("examples", "ranks", "batch_size"), [(100, 3, 8), (97, 2, 8), (33, 4, 4), (5, 4, 9), (7, 2, 1)]
)
def test_ranks_get_disjoint_seeds_in_equal_numbers_of_batches(
    graph, monkeypatch, examples, ranks, batch_size
):
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    mask, dealt, dropped = np.arange(NODES) < examples, [], []
    for rank in range(ranks):
        monkeypatch.setenv("RANK", str(rank))
        for batches, drop_last in ((dealt, False), (dropped, True)):
            options = {"batch_size": batch_size, "shuffle": True, "drop_last": drop_last}
            loader = millrace.NeighborLoader("graph", [1], mask, **options)
            loader.set_epoch(rank)  # As when one rank has looked at a batch.
            batches.append(seeds(loader))
    assert len({len(own) for own in dealt}) == len({len(own) for own in dropped}) == 1
    assert all(1 <= len(batch) <= batch_size for own in dealt for batch in own)
    assert all(len(batch) == batch_size for own in dropped for batch in own)
    all_seeds = [seed for own in dealt for batch in own for seed in batch]
    assert len(set(all_seeds)) == len(all_seeds) == examples - (batch_size == 1)


def test_a_list_of_seeds_is_dealt_only_with_a_word(graph, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with pytest.warns(UserWarning, match="distributed") as caught:
        assert seeds(millrace.NeighborLoader("graph", [1], [4, 5], batch_size=2)) == [[5]]
    assert caught[0].filename == __file__
    assert seeds(
        millrace.NeighborLoader("graph", [1], [4, 5], batch_size=2, distributed=False)
    ) == [[4, 5]]


@pytest.mark.parametrize("disjoint", [False, True])
def test_no_batch_of_a_split_of_links_has_its_own_or_a_held_out_one(disjoint):
    graph, pairs, seen = Graph(undirected=True), {}, set()
    for seed, split in enumerate(["train", "valid", "test"]):
        pairs[split] = set()
        options = {"batch_size": 200, "seed": seed, "disjoint": disjoint, "shuffle": True}
        for batch in millrace.LinkNeighborLoader("graph", [-1, 3], split=split, **options):
            own = set(map(frozenset, batch.n_id[batch.edge_label_index].T))
            edges = set(map(frozenset, own_edges(batch)))
            assert not own & edges
            pairs[split] |= own
            seen |= edges
    assert seen == pairs["train"]
    assert sum(map(len, pairs.values())) == len(set(map(frozenset, graph.edges.T)))
    assert 0.08 < len(pairs["test"]) / sum(map(len, pairs.values())) < 0.12


def test_unshuffled_training_links_leave_their_ends_other_edges(graph):
    loader = millrace.LinkNeighborLoader("graph", [-1], split="train", batch_size=200)
    for batch in loader:
        degrees = np.diff(batch.blocks[0].indptr)[batch.edge_label_index[1]]
        assert (degrees == 0).mean() < 0.05
    assert not hasattr(next(iter(millrace.LinkNeighborLoader("graph", [1]))), "input_id")
    with pytest.warns(UserWarning, match="shuffle=True") as caught:
        millrace.LinkNeighborLoader("graph", [1], graph.edges, hide_edges=True)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("store", ["memory", "mapped"])
def test_an_array_with_a_missing_value_comes_back_as_it_is(store):
    x = np.random.default_rng(0).normal(50, 9, (30, 3)).astype(np.float32)
    x[4, 0] = np.nan
    millrace.write_dataset("graph", [[0], [1]], x, np.arange(30) % 2)
    first = millrace.NeighborLoader("graph", [1], batch_size=30, feature_store=store)
    again = millrace.NeighborLoader("graph", [1], batch_size=30, encoders=first.encoders)
    for (batch,) in (first, again):
        np.testing.assert_array_equal(batch.x, x)


def import_arrivals(count=2000):
    """Nodes that arrive one a day, in no order of their numbers, and meet an earlier one."""
    random = np.random.default_rng(0)
    order, days = random.permutation(count), np.arange(count)
    nodes = pd.DataFrame({"id": order, "time": START + days * DAY, "size": random.random(count)})
    earlier = order[random.integers(days[1:])]
    met = pd.DataFrame({"a": order[1:], "b": earlier, "time": nodes.time[1:]})
    ends = {"source": "people", "target": "people", "src_column": "a", "dst_column": "b"}
    schema = {
        "nodes": {"people": nodes.sort_values("id")},
        "edges": {"met": {"file": met, "undirected": True, **ends}},
    }
    millrace.import_dataset(schema, "people", quiet=True)
    return nodes.sort_values("id").time.to_numpy("datetime64[us]").astype(int)


def test_nodes_with_times_see_only_what_is_older():
    born = import_arrivals()
    (batch,) = millrace.NeighborLoader("people", [-1, -1], batch_size=2000)
    np.testing.assert_array_equal(batch.seed_time, born)
    np.testing.assert_array_equal(batch.time, born[batch.n_id])
    assert (batch.time <= born[batch.batch]).all()
    later = born + 300 * DAY.astype(int)
    (batch,) = millrace.NeighborLoader("people", [-1, -1], None, later, batch_size=2000)
    assert (batch.time - later[batch.batch]).max() == 0
    with pytest.raises(ValueError, match=r"input_time\[0\] is .* node 7 exists only from"):
        millrace.NeighborLoader("people", [1], [7], [born[7] - 1])


@pytest.mark.parametrize("weights", [None, np.arange(2000) % 2])
def test_false_ends_are_drawn_among_the_nodes_that_exist(weights):
    born = import_arrivals()
    negatives = {"mode": "triplet", "dst_weight": weights}
    loader = millrace.LinkNeighborLoader("people", [1], neg_sampling=negatives, batch_size=200)
    batch = next(iter(loader))
    true, false = batch.n_id[batch.dst_pos_index], batch.n_id[batch.dst_neg_index]
    assert (born[false] <= batch.seed_time).all()
    assert (true == false).mean() < 0.15
    assert weights is None or weights[false[40:]].all()


def test_false_ends_go_by_their_weights(graph):
    weights = np.zeros(NODES)
    weights[[3, NODES - 1]] = 1, 3
    negatives = {"mode": "triplet", "amount": 4, "dst_weight": weights}
    batch = next(
        iter(millrace.LinkNeighborLoader("graph", [1], neg_sampling=negatives, batch_size=500))
    )
    drawn = np.bincount(batch.n_id[batch.dst_neg_index].ravel())
    np.testing.assert_allclose(drawn / 2000, weights / 4, atol=0.03)


def timed_edges(batch):
    """The time of each edge, and the example that it belongs to."""
    for key, block in batch.blocks[0].items():
        yield block.edge_time, batch[key[0]].batch[block.indices]


def test_links_with_times_are_split_by_time_and_see_only_earlier_events():
    import_shop(*shop_tables())
    periods = []
    for split in ("train", "valid", "test"):
        (batch,) = millrace.LinkNeighborLoader(
            "shop", [-1, 2], split=split, batch_size=1000, neg_sampling="binary"
        )
        periods.append(batch[BOUGHT].edge_label_time)
        for times, examples in timed_edges(batch):
            assert (periods[-1][examples] - times).min() == DAY.astype(int)
    assert periods[0].max() < periods[1].min() <= periods[1].max() < periods[2].min()
    assert sum(map(len, periods)) == 2 * 900


def test_later_events_change_nothing_in_a_forecasts_batch():
    users, items, orders = shop_tables()
    target = {"for": "users", "from": "bought", "label": "count(*) > 1", "within": "5d"}
    target |= {"valid_from": "2024-02-20", "test_from": "2024-03-15"}
    cut = START + 60 * DAY
    later = shop_tables(1)[2].assign(amount=1e6)
    changed = pd.concat([orders[orders.time <= cut], later[later.time > cut]])
    found = []
    for events in (orders, changed):
        import_shop(users, items, events, {"busy": target})
        (batch,) = millrace.NeighborLoader("shop", [4, 3], split="train", batch_size=10_000)
        seed_time = batch["users"].seed_time
        assert all((times <= seed_time[examples]).all() for times, examples in timed_edges(batch))
        blocks = batch.blocks[0]
        found.append(
            [
                batch["users"].y,
                seed_time,
                batch["items"].x,
                blocks[SOLD].edge_attr,
                blocks[BOUGHT].indices,
            ]
        )
    for one, other in zip(*found, strict=True):
        assert one.size
        np.testing.assert_array_equal(one, other)
    user, time = batch["users"].n_id[7], seed_time[7].astype("datetime64[us]")
    own = orders.time[orders.user == user]
    assert batch["users"].y[7] == (((own > time) & (own <= time + 5 * DAY)).sum() > 1)


def test_labels_on_edges_come_with_the_edges_own_features_and_are_in_none():
    users, items, orders = shop_tables()
    import_shop(users, items, orders, {"good": {"for": "bought", "label": "stars > 3"}})
    (batch,) = millrace.LinkNeighborLoader(
        "shop", [5], split="test", batch_size=1000, no_scaling=True
    )
    links = batch[BOUGHT]
    rows = orders.set_index(orders.amount.astype(np.float32)).loc[links.edge_label_attr[:, 0]]
    np.testing.assert_array_equal(links.edge_label, rows.stars > 3)
    np.testing.assert_array_equal(orders.amount[links.input_id], rows.amount)
    (every,) = millrace.LinkNeighborLoader("shop", [1], batch_size=1000)
    users = every["users"].n_id[every[BOUGHT].edge_label_index[0]]
    np.testing.assert_array_equal(orders.user[every[BOUGHT].input_id], users)
    assert (np.diff(every[BOUGHT].edge_label_time) >= 0).all()
    np.testing.assert_array_equal(batch["users"].n_id[links.edge_label_index[0]], rows.user)
    assert links.edge_label_attr.shape[1] == batch.blocks[0][SOLD].edge_attr.shape[1] == 1


@pytest.mark.filterwarnings("ignore:the dataset has no labels")
def test_encoders_carry_over_to_another_dataset():
    nodes = pd.DataFrame(
        {"id": list("abcdef"), "city": list("xxyyzz"), "size": np.arange(6.0) * 1e4}
    )
    edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
    millrace.import_dataset(edges, "old", features=nodes)
    millrace.import_dataset(edges, "new", features=nodes[["size", "city", "id"]][:4])
    old = millrace.NeighborLoader("old", [1], batch_size=6)
    new = millrace.NeighborLoader("new", [1], batch_size=6, encoders=old.encoders)
    assert new.ids().tolist() == list("abcd")
    (was,), (now,) = old, new
    assert abs(was.x).max() < 3
    np.testing.assert_array_equal(now.x, was.x[:4])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"data": "absent"}, "absent"),
        ({"num_neighbors": []}, "1 to 16 hops"),
        ({"num_neighbors": [-2]}, "from -1"),
        ({"batch_size": 0}, "batch_size"),
        ({"split": "training"}, "train, valid or test"),
        ({"split": "train", "input_nodes": [1]}, "Leave out split"),
        ({"input_nodes": [NODES]}, "from 0 to 499"),
        ({"input_nodes": [1.5]}, "float64"),
        ({"input_nodes": [True, False]}, "mask of 2"),
        ({"input_nodes": "paper"}, "no node types"),
        ({"time_attr": "time"}, "needs times"),
        ({"weight_attr": "w"}, "weights"),
        ({"encoders": "{"}, "encoders"),
        ({"encoders": "{}"}, "nothing for the features"),
        ({"num_neighbors": 5}, "a list"),
        ({"feature_store": "disk"}, "mapped"),
    ],
)
def test_wrong_arguments_are_refused_by_name(graph, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        millrace.NeighborLoader(**{"data": "graph", "num_neighbors": [2]} | arguments)


def test_a_misspelt_option_and_times_in_seconds_are_refused():
    import_shop(*shop_tables())
    with pytest.raises(TypeError, match="Did you mean batch_size"):
        millrace.NeighborLoader("shop", [2], "users", batchsize=2)
    with pytest.raises(ValueError, match="microseconds"):
        millrace.NeighborLoader("shop", [2], ("users", [0]), [1_705_000_000])
    with pytest.raises(ValueError, match="needs an edge_label_time"):
        millrace.LinkNeighborLoader("shop", [2], (BOUGHT, [[0], [0]]))
