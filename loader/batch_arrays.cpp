#include "loader/batch_arrays.h"

#include "base/parallel.h"
#include "engine/features/gather.h"

namespace millrace {
namespace {

template <class T>
constexpr const char* kNumPyType = nullptr;
template <>
constexpr const char* kNumPyType<bool> = "?";
template <>
constexpr const char* kNumPyType<std::int32_t> = "i4";
template <>
constexpr const char* kNumPyType<std::int64_t> = "i8";
template <>
constexpr const char* kNumPyType<Half> = "f2";
template <>
constexpr const char* kNumPyType<float> = "f4";
template <>
constexpr const char* kNumPyType<double> = "f8";

}  // namespace

template <class T>
void BatchArrays::add(const char* name, std::vector<std::uint64_t> shape,
                      std::function<void(T*)> fill) {
  layout_.push_back({part_, name, kNumPyType<T>, shape, bytes_});
  fills_.emplace_back([offset = bytes_, write = std::move(fill)](std::byte* buffer) {
    write(reinterpret_cast<T*>(buffer + offset));
  });
  bytes_ += round_up(shape[0] * (shape.size() > 1 ? shape[1] : 1) * sizeof(T), kCacheLine);
}

template <class T, class Value>
void BatchArrays::add_copy(const char* name, const std::vector<Value>& values) {
  add<T>(name, {values.size()}, [&values](T* out) { std::ranges::copy(values, out); });
}

template <class T, class Value, class Index>
void BatchArrays::add_picked(const char* name, std::span<const Value> values,
                             std::span<const Index> picks) {
  add<T>(name, {picks.size()}, [=](T* out) {
    std::ranges::transform(picks, out, [=](Index pick) { return values[pick]; });
  });
}

template <class Index>
BatchArrays::Rows BatchArrays::pick_rows(Rows rows, const std::vector<Index>& picks) {
  std::vector<std::uint32_t>& picked = picked_rows_.emplace_back(picks.size());
  std::ranges::transform(picks, picked.begin(), [=](Index pick) { return rows[pick]; });
  return picked;
}

BatchArrays::BatchArrays(const LoadedData& data, const SampledBatch& batch, bool from_disk)
    : data_(&data), batch_(&batch), from_disk_(from_disk) {
  for (std::size_t table = 0; table < data.topology.tables.size(); ++table) {
    if (!data.topology.tables[table].of_edges) add_table(table);
  }
  for (std::size_t r = 0; r < data.topology.relations.size(); ++r) {
    if (!data.request.fanouts[r].empty()) add_relation(r);
  }
  add_examples();
}

void BatchArrays::fill(std::span<std::byte> buffer) const {
  for (const auto& write : fills_) write(buffer.data());
}

void BatchArrays::add_features(const char* name, std::size_t table, Rows rows) {
  RowTable features = data_->features(table);
  if (features.width == 0) return;
  features.on_disk =
      from_disk_ && !is_segment(data_->segments.descriptor(segment_of("features", table)));
  const FeatureType type =
      data_->request.batch_dtype == "f16" ? FeatureType::kF16 : FeatureType::kF32;
  const std::uint64_t row_bytes = features.width * size_of(type);
  const auto gather = [=, threads = data_->request.threads](void* out) {
    const auto copy = [&](std::uint64_t first, std::uint64_t count) {
      copy_rows(features, rows.subspan(first, count), type,
                static_cast<std::byte*>(out) + first * row_bytes);
    };
    for_each_chunk(rows.size(), ceil_div(kMiB, row_bytes), {}, copy, threads);
  };
  if (type == FeatureType::kF16) {
    add<Half>(name, {rows.size(), features.width}, gather);
  } else {
    add<float>(name, {rows.size(), features.width}, gather);
  }
}

/// Values that are stored less an offset need f64 once it is added.
void BatchArrays::add_labels(const char* name, std::size_t target, Rows rows) {
  const Dataset& part = data_->dataset.target(target);
  if (!part.has_labels()) return;
  if (!part.shape.has_targets()) {
    add_picked<std::int64_t>(name, data_->segments.as<Label>(segment_of("labels", target)), rows);
    return;
  }
  const std::span values = data_->segments.as<float>(segment_of("targets", target));
  const std::span offsets(part.manifest.target_offsets);
  const std::uint64_t width = part.shape.classes;
  std::vector<std::uint64_t> shape{rows.size()};
  if (width > 1) shape.push_back(width);
  const auto copy = [=]<class T>(T* out) {
    for (const std::uint32_t row : rows) {
      for (std::uint64_t i = 0; i < width; ++i)
        *out++ = static_cast<T>(values[row * width + i] + (offsets.empty() ? 0 : offsets[i]));
    }
  };
  if (offsets.empty()) {
    add<float>(name, shape, copy);
  } else {
    add<double>(name, shape, copy);
  }
}

void BatchArrays::add_masks(std::size_t target, Rows rows) {
  const std::span masks = data_->segments.as<std::uint8_t>(segment_of("masks", target));
  if (masks.empty()) return;
  for (int bit = 1; const char* const name : {"train_mask", "val_mask", "test_mask"}) {
    add<bool>(name, {rows.size()}, [=](bool* out) {
      std::ranges::transform(rows, out, [=](NodeId row) { return (masks[row] & bit) != 0; });
    });
    bit *= 2;
  }
}

void BatchArrays::add_table(std::size_t table) {
  const Subgraph::Nodes& nodes = batch_->subgraph.tables[table];
  part_ = segment_of("table", table);
  add_features("x", table, nodes.ids);
  add_copy<std::int64_t>("n_id", nodes.ids);
  add_copy<std::int64_t>("num_sampled_nodes", nodes.per_hop);
  if (data_->request.disjoint) {
    add<std::int64_t>("batch", {nodes.seeds.size()},
                      [&nodes, examples = batch_->examples.places.size()](std::int64_t* out) {
                        for (const std::uint32_t seed : nodes.seeds)
                          *out++ = static_cast<std::int64_t>(seed % examples);
                      });
  }
  if (const std::span times = data_->segments.as<Time>(segment_of("times", table)); !times.empty())
    add_picked<Time>("time", times, Rows(nodes.ids));
  for (const int target : data_->request.node_targets) {
    if (data_->dataset.schema().targets[target].table != table) continue;
    add_labels("y", target, nodes.ids);
    add_masks(target, nodes.ids);
  }
}

void BatchArrays::add_relation(std::size_t r) {
  const Subgraph::Edges& edges = batch_->subgraph.relations[r];
  const Segments& segments = data_->segments;
  part_ = segment_of("relation", r);
  add_copy<std::int64_t>("num_sampled_edges", edges.per_hop);
  if (data_->request.blocks) {
    add_copy<std::int32_t>("indptr", edges.offsets);
    add_copy<std::int32_t>("indices", edges.sources);
  } else {
    add<std::int64_t>("edge_index", {2, edges.sources.size()}, [&edges](std::int64_t* out) {
      out = std::ranges::copy(edges.sources, out).out;
      for (std::size_t node = 0; node + 1 < edges.offsets.size(); ++node)
        std::fill(out + edges.offsets[node], out + edges.offsets[node + 1], node);
    });
  }
  const std::span<const EdgeOffset> positions = edges.positions;
  const Schema::Relation& relation = data_->dataset.schema().relations[r];
  if (segments.has(segment_of("weights", r)))
    add_picked<float>("edge_weight", segments.as<float>(segment_of("weights", r)), positions);
  if (relation.timed && segments.has(segment_of("edge_times", r)))
    add_picked<Time>("edge_time", segments.as<Time>(segment_of("edge_times", r)), positions);
  if (!relation.edge_table) return;
  const Rows rows =
      pick_rows(segments.as<std::uint32_t>(segment_of("edge_rows", r)), edges.positions);
  add<std::int64_t>("e_id", {rows.size()},
                    [=](std::int64_t* out) { std::ranges::copy(rows, out); });
  add_features("edge_attr", *relation.edge_table, rows);
}

void BatchArrays::add_examples() {
  const LoaderRequest& request = data_->request;
  const auto& [places, ends, times] = batch_->examples;
  part_ = "examples";
  if (request.relation >= 0) add_copy<std::int64_t>("ends", ends);
  if (request.timed) add_copy<Time>("times", times);
  if (!data_->segments.has("rows")) {
    add_copy<std::int64_t>("input_id", places);
    return;
  }
  const Rows rows = pick_rows(data_->segments.as<NodeId>("rows"), places);
  add<std::int64_t>("input_id", {rows.size()},
                    [=](std::int64_t* out) { std::ranges::copy(rows, out); });
  if (request.target < 0 || std::ranges::count(request.node_targets, request.target) > 0) return;
  add_labels("labels", request.target, rows);
  if (request.relation >= 0)
    add_features("edge_label_attr", data_->dataset.schema().targets[request.target].table, rows);
}

}  // namespace millrace
