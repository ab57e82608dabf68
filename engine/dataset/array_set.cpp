#include "engine/dataset/array_set.h"

#include "engine/dataset/contents.h"
#include "engine/dataset/weights.h"

namespace millrace {

Graph ArraySet::graph() const {
  const std::span offsets = as<EdgeOffset>(arrays::kOffsets);
  const std::span sums = as<std::uint32_t>(arrays::kWeights);
  const std::span rows = as<std::uint32_t>(arrays::kEdgeRows);
  const std::span norms = as<float>(arrays::kNorms);
  return {offsets,
          as<NodeId>(arrays::kNeighbors).first(offsets.back()),
          sums.empty() ? sums : sums.first(offsets.back()),
          norms.empty() ? as<float>(arrays::kLooplessNorms) : norms,
          rows.empty() ? rows : rows.first(offsets.back()),
          as<Time>(arrays::kEdgeTimes)};
}

void ArraySet::read(const Dataset& dataset, const ArraySpec& array,
                    const std::stop_token& stop) const {
  if (&array == &arrays::kOffsets) {
    load_offsets(dataset, as<EdgeOffset>(array), stop);
  } else if (&array == &arrays::kNeighbors) {
    load_neighbors(dataset, as<NodeId>(array), stop);
  } else if (&array == &arrays::kEdgeRows) {
    load_edge_rows(dataset, as<std::uint32_t>(array), stop);
  } else if (&array == &arrays::kEdgeTimes) {
    load_edge_times(dataset, as<EdgeOffset>(arrays::kOffsets), as<Time>(array), stop);
  } else if (&array == &arrays::kRowTimes) {
    read_times(*dataset.find(array), 0, as<Time>(array));
  } else if (&array == &arrays::kExampleRows) {
    load_example_rows(dataset, as<NodeId>(array), stop);
  } else if (&array == &arrays::kWeights) {
    load_weights(dataset, graph(), as<float>(array), stop);
  } else if (&array == &arrays::kLabelTable) {
    load_labels(dataset, as<Label>(array), stop);
  } else if (&array == &arrays::kTargets) {
    load_targets(dataset, as<float>(array), stop);
  } else if (const InputFile* const file = dataset.find(array)) {
    file->read(0, as<std::byte>(array));
  }
}

void ArraySet::derive(const ArraySpec& array, const std::stop_token& stop) const {
  if (&array == &arrays::kWeights) sum_weights(graph().offsets, as<std::uint32_t>(array), stop);
  if (&array == &arrays::kNorms || &array == &arrays::kLooplessNorms)
    compute_norms(graph(), &array == &arrays::kNorms, as<float>(array), stop);
}

}  // namespace millrace
