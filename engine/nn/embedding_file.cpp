#include "engine/nn/embedding_file.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "engine/dataset/id_hashes.h"
#include "engine/random.h"

namespace millrace {
namespace {

std::string array_name(const EmbeddedTable& table, std::string_view what) {
  const std::string& type = table.shape->topology.tables[table.table].name;
  return "embeddings." + (type.empty() ? "" : type + ".") + std::string(what);
}

void draw_embedding(const EmbeddedTable& table, std::uint64_t id, std::span<float> row) {
  // What a label never corrects stays as noise, and a cosine has a steep slope near zero.
  const float deviation = table.shape->on_links ? 0.05F : 0.01F;
  const std::string& type = table.shape->topology.tables[table.table].name;
  const Random random = Random(table.seed, Purpose::kEmbeddings).at(hash_in(type, id));
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = deviation * random.at(i).bell();
}

std::vector<NodeId> nodes_by_id(std::span<const std::uint64_t> ids) {
  std::vector<NodeId> nodes(ids.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  std::ranges::sort(nodes, {}, [&](NodeId node) { return ids[node]; });
  return nodes;
}

/// Returns which nodes have got a row.
std::vector<bool> read_known(const SafetensorsFile& file, const EmbeddedTable& table) {
  constexpr std::uint64_t kRowsAtOnce = 1024;
  const std::vector saved = file.read_integers(array_name(table, "ids"));
  const bool same_nodes = std::ranges::equal(saved, table.ids);
  const std::vector by_id = nodes_by_id(table.ids.first(same_nodes ? 0 : table.ids.size()));
  const auto node_of = [&](std::uint64_t row) {
    if (same_nodes) return static_cast<NodeId>(row);
    const auto found = std::ranges::lower_bound(by_id, saved[row], {},
                                                [&](NodeId node) { return table.ids[node]; });
    return found != by_id.end() && table.ids[*found] == saved[row] ? *found : kNoNode;
  };
  std::vector<bool> known(table.ids.size());
  std::vector<float> values;
  for (std::uint64_t first = 0; first < saved.size(); first += kRowsAtOnce) {
    const std::uint64_t count = std::min(kRowsAtOnce, saved.size() - first);
    values.resize(count * table.width());
    file.read_rows(array_name(table, "weight"),
                   {std::ssize(saved), static_cast<std::int64_t>(table.width())}, first, values);
    for (std::uint64_t i = 0; i < count; ++i) {
      const NodeId node = node_of(first + i);
      if (node == kNoNode) continue;
      known[node] = true;
      std::copy_n(&values[i * table.width()], table.width(), table.row(node).begin());
    }
  }
  return known;
}

/// Averages known rows into those of the new nodes.
class NewNodes {
 public:
  /// Among so many nodes, from the `first` on.
  NewNodes(const EmbeddedTable& table, const Graphs& graphs, const KnownEmbeddings& known,
           NodeId first, std::size_t count)
      : table_(table), graphs_(&graphs), known_(&known), first_(first), weights_(count) {}

  void fill() {
    const std::vector<Topology::Relation>& relations = table_.shape->topology.relations;
    for (std::size_t r = 0; r < relations.size(); ++r) {
      if (relations[r].source == table_.table && relations[r].target == table_.table)
        add_neighbors((*graphs_)[r]);
    }
    for (NodeId node = first_; is_among(node); ++node) {
      if (known_->has(node)) continue;
      if (weights_[node - first_] == 0) add_two_hops(node);
      if (weights_[node - first_] == 0) add(node, known_->mean, 1);
    }
  }

 private:
  static constexpr std::size_t kMostNeighbors = 64;

  bool is_among(NodeId node) const { return node >= first_ && node - first_ < weights_.size(); }

  static std::span<const NodeId> sources_in(const Graph& graph, std::size_t node) {
    return graph.neighbors.first(graph.offsets[node + 1]).subspan(graph.offsets[node]);
  }

  /// A running mean, whose first term replaces what the row held.
  void add(NodeId node, std::span<const float> values, float weight) {
    const float share = weight / (weights_[node - first_] += weight);
    const std::span row = table_.row(node);
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = (1 - share) * row[i] + share * values[i];
  }

  void add_if_known(NodeId node, NodeId other, float weight) {
    if (is_among(node) && !known_->has(node) && known_->has(other))
      add(node, table_.row(other), weight);
  }

  void add_neighbors(const Graph& graph) {
    for (NodeId target = first_; is_among(target); ++target) {
      for (const NodeId source : sources_in(graph, target)) {
        add_if_known(target, source, 1);
        add_if_known(source, target, 1);
      }
    }
  }

  /// Each neighbour counts alike, however many it has.
  void add_two_hops(NodeId node) {
    const std::vector<Topology::Relation>& relations = table_.shape->topology.relations;
    const auto some = [&](std::size_t r, NodeId of) {
      const std::span all = sources_in((*graphs_)[r], of);
      return all.first(std::min(all.size(), kMostNeighbors));
    };
    for (std::uint32_t r = 0; r < relations.size(); ++r) {
      const std::optional<std::uint32_t> back =
          relations[r].source == table_.table ? r : relations[r].reverse;
      if (relations[r].target != table_.table || !back) continue;
      for (const NodeId between : some(r, node)) {
        const std::span others = some(*back, between);
        for (const NodeId other : others)
          add_if_known(node, other, 1 / static_cast<float>(others.size()));
      }
    }
  }

  EmbeddedTable table_;
  const Graphs* graphs_;
  const KnownEmbeddings* known_;
  NodeId first_;
  std::vector<float> weights_;
};

std::vector<float> mean_of(const EmbeddedTable& table, const KnownEmbeddings& known) {
  std::vector<double> mean(table.width());
  for (NodeId node = 0; node < known.nodes.size(); ++node) {
    for (std::size_t i = 0; i < mean.size() && known.nodes[node]; ++i)
      mean[i] += table.row(node)[i] / static_cast<double>(known.count);
  }
  return {mean.begin(), mean.end()};
}

}  // namespace

void draw_embeddings(const EmbeddedTable& table) {
  for_each_chunk(table.ids.size(), 1 << 16, {}, [&](std::uint64_t first, std::uint64_t count) {
    for (std::uint64_t node = first; node < first + count; ++node)
      draw_embedding(table, table.ids[node], table.row(node));
  });
}

KnownEmbeddings load_embeddings(const SafetensorsFile& file, const Graphs& graphs,
                                const EmbeddedTable& table) {
  KnownEmbeddings known{read_known(file, table)};
  known.count = std::count(known.nodes.begin(), known.nodes.end(), true);
  known.mean = mean_of(table, known);
  for (NodeId node = 0; node < known.nodes.size(); ++node) {
    if (!known.nodes[node]) draw_embedding(table, table.ids[node], table.row(node));
  }
  if (known.count > 0 && known.count < known.nodes.size() && !table.shape->topology.timing)
    NewNodes(table, graphs, known, 0, known.nodes.size()).fill();
  return known;
}

void add_embedding(const KnownEmbeddings& known, const Graphs& graphs, const EmbeddedTable& table,
                   NodeId node, std::uint64_t id) {
  draw_embedding(table, id, table.row(node));
  if (known.count > 0 && !table.shape->topology.timing)
    NewNodes(table, graphs, known, node, 1).fill();
}

void SavedEmbeddings::add(const EmbeddedTable& table) {
  std::span ids = table.ids;
  std::span<const float> values(table.values, ids.size() * table.width());
  if (table.shape->topology.timing) {
    std::vector<std::uint64_t>& learnt = ids_.emplace_back();
    std::vector<float>& rows = values_.emplace_back();
    rows.reserve(values.size());
    std::vector<float> drawn(table.width());
    for (const NodeId node : nodes_by_id(ids)) {
      draw_embedding(table, node, drawn);
      if (std::ranges::equal(drawn, table.row(node))) continue;
      learnt.push_back(ids[node]);
      std::ranges::copy(table.row(node), std::back_inserter(rows));
    }
    ids = learnt;
    values = rows;
  }
  arrays_.insert(arrays_.begin(),
                 {array_name(table, "ids"), {std::ssize(ids)}, std::as_bytes(ids), "I64"});
  arrays_.push_back({array_name(table, "weight"),
                     {std::ssize(ids), static_cast<std::int64_t>(table.width())},
                     std::as_bytes(values)});
}

}  // namespace millrace
