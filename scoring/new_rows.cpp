#include "scoring/new_rows.h"

#include "base/text.h"
#include "engine/dataset/id_hashes.h"
#include "engine/dataset/weights.h"
#include "engine/features/cpu/row_sums.h"
#include "engine/features/graph_inputs.h"
#include "engine/features/load.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// A part of the spare room, which alone may be written to.
template <class T>
std::span<T> spare(std::span<const T> array, std::uint64_t first, std::uint64_t count) {
  return {const_cast<T*>(array.data()) + first, count};
}

}  // namespace

NewRows::NewRows(const HeldModel& model, std::uint32_t worker) : model_(&model), worker_(worker) {
  for (std::uint32_t table = 0; const Encoding& encoding : model.task().card.encodings) {
    encoders_.emplace_back(encoding, neighborhoods_of(model.topology(), table++, model.graphs(),
                                                      model.rows().inputs_of(0)));
  }
}

void NewRows::clear() {
  added_.clear();
  added_edges_.clear();
  edges_ = 0;
}

NodeId NewRows::next_row(std::uint32_t table) const {
  return static_cast<NodeId>(model_->topology().tables[table].rows +
                             std::uint64_t{worker_} * SpareRoom::kRowsEach +
                             std::ranges::count(added_, table, &Added::table));
}

Time NewRows::time_of(std::uint32_t table, NodeId node) const {
  for (const Added& row : added_) {
    if (row.table == table && row.node == node) return row.time;
  }
  const std::vector<Time>& times = model_->table(table).times;
  return times.empty() ? kAlways : times[node];
}

NodeId NewRows::add_node(std::uint32_t table, const RequestJson& entry, Time at) {
  const Topology& topology = model_->topology();
  Edges edges = read_neighbors(table, member(entry, "neighbors"));
  Added row{table, next_row(table), kAlways};
  if (topology.tables[table].timed) {
    // An event is at its own time. Any other node is as old as its first edge.
    row.time = at;
    const bool is_event = model_->task().predicts_events() && table == topology.seeds[0];
    for (const auto& [r, list] : edges) {
      if (!is_event && model_->relation(r).has_own_times && !list.empty())
        row.time = std::min(row.time, std::ranges::min(list, {}, &Edge::time).time);
    }
    row.time = time_member(entry, "time", model_->unit()).value_or(row.time);
  }
  write_edges(row, added_edges_.emplace_back(std::move(edges)));
  write_inputs(row, member(entry, "features"), /*is_example=*/true);
  if (const std::uint64_t learned = topology.tables[table].learned; learned > 0) {
    const RowTable& inputs = model_->rows().inputs_of(0)[table];
    auto* const values = reinterpret_cast<float*>(const_cast<std::byte*>(inputs.data));
    const RequestJson* const id = member(entry, "id");
    const PredictionTask& task = model_->task();
    add_embedding(model_->rows().known_of(table), model_->graphs(),
                  {&task.shape,
                   task.card.config.seed,
                   table,
                   {},
                   values + inputs.width - learned,
                   inputs.width},
                  row.node, id_hash(id ? importers::to_text(cell_of(*id)) : ""));
  }
  return added_.emplace_back(row).node;
}

NodeId NewRows::add_edge(Link ends, const RequestJson* features, Time at) {
  const Topology& topology = model_->topology();
  const Added row{topology.seeds[0], next_row(topology.seeds[0]), at};
  const auto last = static_cast<std::uint32_t>(topology.relations.size() - 1);
  if (!model_->task().samples()) ends = join(ends, row.node);
  write_edges(last - 1, row, {{.source = ends.source}});
  write_edges(last, row, {{.source = ends.target}});
  write_inputs(row, features, /*is_example=*/true);
  return added_.emplace_back(row).node;
}

/// Returns the node itself if it is new, or if its edges do not fit.
NodeId NewRows::copy_of(std::uint32_t table, NodeId node) {
  const Topology& topology = model_->topology();
  if (node >= topology.tables[table].rows) return node;
  Edges edges;
  std::uint64_t count = edges_;
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
    if (topology.relations[r].target != table) continue;
    const Graph& graph = model_->graphs()[r];
    const EdgeOffset first = graph.offsets[node];
    count += graph.offsets[node + 1] - first;
    if (count > kMostNewEdges) return node;
    for (EdgeOffset e = first; e < graph.offsets[node + 1]; ++e) {
      Edge& edge = edges[r].emplace_back(Edge{.source = graph.neighbors[e]});
      if (!graph.edge_rows.empty()) edge.row = graph.edge_rows[e];
      if (!graph.weight_sums.empty())
        edge.weight =
            static_cast<float>(graph.weight_sums[e] - (e > first ? graph.weight_sums[e - 1] : 0));
    }
  }
  edges_ = count;
  added_edges_.push_back(std::move(edges));
  const NodeId copy = added_.emplace_back(table, next_row(table), kAlways).node;
  const RowTable& rows = model_->rows().inputs_of(0)[table];
  std::ranges::copy(rows.bytes_of(node), spare(rows.bytes_of(copy), 0, rows.row_bytes()).begin());
  return copy;
}

/// Puts the labelled edge, which is that row of its table, among its ends' edges. Returns the ends
/// that have it.
Link NewRows::join(Link ends, NodeId edge) {
  const Topology& topology = model_->topology();
  const auto forward = std::ranges::find(
      topology.relations, topology.tables[topology.seeds[0]].name, &Topology::Relation::name);
  const bool is_loop = forward->source == forward->target && ends.source == ends.target;
  Link joined{copy_of(forward->source, ends.source), 0};
  joined.target = is_loop ? joined.source : copy_of(forward->target, ends.target);
  const auto r = static_cast<std::uint32_t>(forward - topology.relations.begin());
  add_edge_to(r, joined, edge);
  if (forward->reverse && (!is_loop || forward->reverse != r))
    add_edge_to(*forward->reverse, joined.reversed(), edge);
  replace_neighbor(forward->source, ends.source, joined.source);
  replace_neighbor(forward->target, ends.target, joined.target);
  for (std::size_t i = 0; i < added_.size(); ++i) write_edges(added_[i], added_edges_[i]);
  for (const Added& node : added_) {
    const RowTable& rows = model_->rows().inputs_of(0)[node.table];
    std::vector<float> inputs(rows.width);
    mean_rows(rows, {std::array{0U, 1U}, &node.node}, rows.width, inputs.data());
    inputs.resize(model_->task().shape.features_read(node.table));
    if (inputs.empty()) continue;
    encoders_[node.table].follow_graph(node.node, inputs);
    store_inputs(node, inputs);
  }
  return joined;
}

/// If its target is here. Its weight is the mean of the others'.
void NewRows::add_edge_to(std::uint32_t r, Link ends, NodeId row) {
  for (std::size_t i = 0; i < added_.size(); ++i) {
    if (added_[i].table != model_->topology().relations[r].target || added_[i].node != ends.target)
      continue;
    std::vector<Edge>& list = added_edges_[i][r];
    float weight = list.empty() ? 1 : 0;
    for (const Edge& each : list) weight += each.weight / static_cast<float>(list.size());
    list.push_back({.source = ends.source, .weight = weight, .row = row});
  }
}

void NewRows::replace_neighbor(std::uint32_t table, NodeId node, NodeId copy) {
  for (auto& [r, list] : added_edges_ | std::views::join) {
    for (Edge& each : list) {
      if (model_->topology().relations[r].source == table && each.source == node)
        each.source = copy;
    }
  }
}

/// A relation between two types goes by its reverse's name too. Without a name it is the only one,
/// or the first of one and its reverse.
std::uint32_t NewRows::relation_named(std::uint32_t table, const std::string& name) const {
  const std::vector<Topology::Relation>& relations = model_->topology().relations;
  std::vector<std::uint32_t> incoming;
  std::vector<std::string> names;
  for (std::uint32_t r = 0; r < relations.size(); ++r) {
    const Topology::Relation& relation = relations[r];
    if (relation.target != table) continue;
    const Topology::Relation& reverse = relations[relation.reverse.value_or(r)];
    const bool has_alias = relation.source != table && relation.reverse.value_or(r) < r;
    if (name == relation.name || (relation.source != table && name == reverse.name)) return r;
    incoming.push_back(r);
    names.push_back(has_alias ? reverse.name : relation.name);
  }
  if (name.empty() && (incoming.size() == 1 ||
                       (incoming.size() == 2 && relations[incoming[0]].reverse == incoming[1])))
    return incoming[0];
  if (!model_->topology().typed())
    fail(Kind::kInvalid, "the graph has no relations by name. Give neighbors as a list.");
  fail(Kind::kInvalid, "{}. Those of {} are {}.",
       name.empty() ? "neighbors must be an object of lists, by relation"
                    : "there is no relation " + excerpt(name) + " here",
       excerpt(model_->topology().tables[table].name), name_list(names));
}

NewRows::Edges NewRows::read_neighbors(std::uint32_t table, const RequestJson* neighbors) {
  Edges edges;
  const auto read = [&](const std::string& name, const RequestJson& list) {
    const std::uint32_t r = relation_named(table, name);
    within([&] { return name.empty() ? "neighbors" : "neighbors along " + excerpt(name); },
           [&] { read_list(r, list, edges[r]); });
  };
  if (neighbors && neighbors->is_object()) {
    for (const auto& entry : neighbors->items()) read(entry.key(), entry.value());
  } else if (neighbors && !neighbors->empty()) {
    read("", *neighbors);
  }
  return edges;
}

void NewRows::read_list(std::uint32_t r, const RequestJson& list, std::vector<Edge>& edges) {
  // JSON's iterators take one value for a list of it, and null for an empty one.
  if (edges_ + list.size() > kMostNewEdges)
    fail(Kind::kInvalid, "an example has over {} neighbours, which is the limit.",
         commas(kMostNewEdges));
  if (const std::uint64_t most = model_->topology().relations[r].max_degree;
      edges.size() + list.size() > most)
    fail(Kind::kInvalid,
         "a node may have {} here, as in the dataset, since this is a reference or the model reads "
         "every earlier neighbour.",
         commas(most));
  if (list.is_object())
    fail(Kind::kInvalid, "an object stands where a list of neighbours is wanted.");
  for (const RequestJson& neighbor : list) edges.push_back(read_edge(r, neighbor));
}

NewRows::Edge NewRows::read_edge(std::uint32_t r, const RequestJson& neighbor) {
  const Topology& topology = model_->topology();
  const Topology::Relation& relation = topology.relations[r];
  static const RequestJson none;
  const RequestJson* id = &neighbor;
  if (neighbor.is_object()) {
    check_keys(neighbor, {"id", "features", "time", "weight"});
    id = member(neighbor, "id");
  }
  Edge edge{.source = model_->find(relation.source, id ? *id : none)};
  if (const RequestJson* const weight = member(neighbor, "weight")) {
    const double value = weight->is_number() ? weight->get<double>() : NAN;
    const bool is_drawn_by = !model_->graphs()[r].weight_sums.empty();
    if (std::isnan(value) || std::abs(value) > 1e38 || (value < 0 && is_drawn_by))
      fail(Kind::kInvalid, "the weight is {}, and must be a number of 0 or more.", shown(*weight));
    edge.weight = static_cast<float>(value);
  }
  if (model_->relation(r).has_own_times) {
    const std::optional<Time> time = time_member(neighbor, "time", model_->unit());
    if (!time)
      fail(Kind::kInvalid,
           R"(these edges have times, so each is as in {{"id": {}, "time": "{}"}}.)",
           shown(id ? *id : none), time_text(model_->default_time(), model_->unit()));
    edge.time = *time;
  } else if (model_->task().samples() && member(neighbor, "time")) {
    fail(Kind::kInvalid, "these edges have no times of their own. Leave time out.");
  }
  const std::uint64_t place = std::uint64_t{worker_} * SpareRoom::kEdgesEach + edges_++;
  const RequestJson* const features = member(neighbor, "features");
  if (relation.edge_table) {
    edge.row = static_cast<std::uint32_t>(topology.tables[*relation.edge_table].rows +
                                          model_->plan().spare.nodes() + place);
    write_inputs({*relation.edge_table, edge.row, edge.time}, features, /*is_example=*/false);
  } else if (features && !features->empty()) {
    fail(Kind::kInvalid, "the model reads no features of these edges. Leave them out.");
  }
  return edge;
}

void NewRows::write_edges(const Added& node, const Edges& edges) const {
  for (std::uint32_t r = 0; r < model_->topology().relations.size(); ++r) {
    if (model_->topology().relations[r].target == node.table)
      write_edges(r, node, edges.contains(r) ? edges.at(r) : std::vector<Edge>());
  }
}

/// In the order, and with the times, that import would give them.
void NewRows::write_edges(std::uint32_t r, const Added& node, std::vector<Edge> edges) const {
  const Graph& graph = model_->graphs()[r];
  const std::uint32_t source = model_->topology().relations[r].source;
  for (Edge& edge : edges) {
    if (model_->relation(r).has_own_times) edge.time = std::max(edge.time, node.time);
    if (!graph.times.empty()) edge.time = std::max(edge.time, time_of(source, edge.source));
  }
  std::ranges::sort(edges, {}, [](const Edge& edge) {
    return std::tuple(edge.time, edge.source, edge.row, -edge.weight);
  });
  if (model_->relation(r).is_set)
    edges.erase(std::ranges::unique(edges, {}, &Edge::source).begin(), edges.end());

  const EdgeOffset first = graph.offsets[node.node];
  spare(graph.offsets, node.node + 1, 1)[0] = first + edges.size();
  const auto fill = [&](auto array, const auto& value) {
    if (!array.empty())
      std::ranges::transform(edges, spare(array, first, edges.size()).begin(), value);
  };
  fill(graph.neighbors, &Edge::source);
  fill(graph.edge_rows, &Edge::row);
  fill(graph.times, &Edge::time);
  fill(graph.weight_sums,
       [](const Edge& edge) { return std::bit_cast<std::uint32_t>(edge.weight); });
  if (!graph.weight_sums.empty())
    sum_weights(std::array<EdgeOffset, 2>{0, edges.size()},
                spare(graph.weight_sums, first, edges.size()), {});
  if (!graph.norms.empty())
    spare(graph.norms, node.node, 1)[0] =
        norm_of(edges.size(), 0, sampling_of(model_->task().card.config).self_loops);
}

void NewRows::write_inputs(const Added& row, const RequestJson* features, bool is_example) const {
  const PredictionTask& task = model_->task();
  const Encoding& encoding = task.card.encodings[row.table];
  const HeldModel::Table& table = model_->table(row.table);
  const std::vector<double> raw = table.columns.read(features);
  if (const std::uint32_t dates = model_->topology().tables[row.table].dates;
      dates > 0 && is_example)
    encode_dates(encoding, raw, row.time,
                 spare(model_->rows().dates_of(row.table), std::uint64_t{row.node} * dates, dates));
  std::vector<float> inputs(task.shape.features_read(row.table));
  if (inputs.empty()) return;
  encoders_[row.table].apply(raw, row.node, inputs);
  const FeatureType held = held_type(task.card.config, task.dataset);
  if (const std::size_t at = find_unusable(inputs, held); at < inputs.size())
    fail(Kind::kInvalid, "{} becomes {}, which the model takes as it is, and {} cannot hold.",
         excerpt(encoding.input_names().at(at)), inputs[at], name_of(held));
  table.drift.observe(raw);
  store_inputs(row, inputs);
}

void NewRows::store_inputs(const Added& row, std::span<float> inputs) const {
  const PredictionTask& task = model_->task();
  if (held_type(task.card.config, task.dataset) ==
      FeatureType::kF16) {  // Beside embeddings they are f32, and rounded all the same.
    std::vector<Half> halves(inputs.size());
    to_half(inputs, halves);
    to_float(halves, inputs);
  }
  const RowTable& rows = model_->rows().inputs_of(0)[row.table];
  store_features(inputs, 0, rows.stored,
                 spare(std::span(rows.row(row.node), rows.row_bytes()), 0, rows.row_bytes()));
}

}  // namespace millrace
