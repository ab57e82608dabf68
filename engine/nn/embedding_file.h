#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "engine/nn/model_shape.h"
#include "engine/nn/safetensors.h"

namespace millrace {

// A model's file has each embedding beside the `id_hash` of its node, so it suits any numbering.

/// One table's embeddings, in a graph that may not be the one that they were learnt on.
struct EmbeddedTable {
  const ModelShape* shape = nullptr;
  std::uint64_t seed = 0;
  std::uint32_t table = 0;
  std::span<const std::uint64_t> ids;  ///< For each node.
  float* values = nullptr;
  std::uint64_t stride = 0;

  std::uint64_t width() const { return shape->topology.tables[table].learned; }
  std::span<float> row(std::uint64_t node) const { return {values + node * stride, width()}; }
};

/// Gives each node a small random row, which depends only on the seed and its id.
void draw_embeddings(const EmbeddedTable& table);

/// The nodes whose rows a model's file has.
struct KnownEmbeddings {
  std::vector<bool> nodes;
  std::size_t count = 0;
  std::vector<float> mean = {};

  bool has(NodeId node) const { return node < nodes.size() && nodes[node]; }
};

/// Gives each node its row from the file. One that is new gets the mean of the known nodes of its
/// type that are its neighbours, or failing that their neighbours, or failing that of all. With
/// times it gets a drawn row instead, since those edges may be in its future.
KnownEmbeddings load_embeddings(const SafetensorsFile& file, const Graphs& graphs,
                                const EmbeddedTable& table);

/// The same for one more node, with that `id_hash`, whose edges all lead to it. It may lie past the
/// table's `ids`.
void add_embedding(const KnownEmbeddings& known, const Graphs& graphs, const EmbeddedTable& table,
                   NodeId node, std::uint64_t id);

/// What `load_embeddings` and `SavedEmbeddings::add` take for each row, besides the values.
constexpr std::uint64_t kBytesToMatchAnId = 24;

/// The arrays that a model's file gets. They may view the tables.
class SavedEmbeddings {
 public:
  /// With times, only the rows that have learnt something, in the order of their ids, so that a
  /// node from after the training period changes no byte.
  void add(const EmbeddedTable& table);

  /// The ids first, which keeps them aligned.
  const std::vector<NamedArray>& arrays() const { return arrays_; }

 private:
  std::vector<NamedArray> arrays_;
  std::deque<std::vector<std::uint64_t>> ids_;
  std::deque<std::vector<float>> values_;
};

}  // namespace millrace
