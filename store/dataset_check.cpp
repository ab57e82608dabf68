#include "store/dataset_check.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/feature_type.h"
#include "engine/dataset/weights.h"
#include "engine/features/load.h"
#include "engine/features/ranking.h"

namespace millrace {

namespace {

/// For a file in which NaN is a missing value.
template <class T>
void refuse_infinities(const InputFile& file, std::uint64_t width, const std::stop_token& stop) {
  const auto check = [&](std::uint64_t first, const auto& values) {
    const auto found = std::ranges::find_if(values, [](auto value) { return std::isinf(value); });
    if (found == values.end()) return;
    const std::uint64_t at = first + (found - values.begin());
    fail(Kind::kInvalid,
         "{} holds an infinity at row {}, column {} (counting from 0).\nGive it a finite value, or "
         "NaN if it is missing.",
         file.path().native(), commas(at / width), commas(at % width));
  };
  for_each_chunk(file.size() / sizeof(T), 1 << 16, stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   std::vector<T> values(count);
                   file.read(first, std::span(values));
                   if constexpr (std::is_same_v<T, Half>) {
                     std::vector<float> floats(count);
                     to_float(values, floats);
                     check(first, floats);
                   } else {
                     check(first, values);
                   }
                 });
}

}  // namespace

Findings check_dataset(const Dataset& dataset, const std::stop_token& stop) {
  Findings findings{.errors = {}, .warnings = dataset.warnings};
  const auto passes = [&](const auto& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      if (error.kind() != Kind::kInvalid) throw;
      findings.errors.emplace_back(error.what());
      return false;
    }
  };

  const DatasetShape& shape = dataset.shape;
  passes([&] {
    std::vector<EdgeOffset> offsets(shape.nodes + 1);
    load_offsets(dataset, offsets, stop);
  });
  passes([&] { load_neighbors(dataset, {}, stop); });
  passes([&] {
    if (!dataset.features()) return;
    if (dataset.manifest.raw && shape.feature_type == FeatureType::kF16) {
      refuse_infinities<Half>(*dataset.features(), shape.feature_dim, stop);
      return;
    }
    if (dataset.manifest.raw) {
      refuse_infinities<float>(*dataset.features(), shape.feature_dim, stop);
      return;
    }
    load_features(*dataset.features(), shape.feature_dim, shape.feature_type, shape.feature_type,
                  {}, stop);
  });
  passes([&] {
    if (dataset.columns())
      refuse_infinities<double>(*dataset.columns(), dataset.shape.columns, stop);
  });
  std::vector<Label> labels(shape.nodes);
  if (!passes([&] { load_labels(dataset, labels, stop); })) std::ranges::fill(labels, 0);
  passes([&] {
    std::vector<NodeId> seeds(shape.seeds());
    const LoadedSplits splits = load_splits(dataset, labels, seeds, stop);
    findings.warnings.insert(findings.warnings.end(), splits.warnings.begin(),
                             splits.warnings.end());
  });
  passes([&] {
    if (!dataset.weights().empty()) require_weights(dataset);
  });
  passes([&] { check_rankings(dataset.folder, shape.nodes, stop); });
  return findings;
}

}  // namespace millrace
