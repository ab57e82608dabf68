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
#include "store/time_check.h"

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

class Checker {
 public:
  Checker(const Dataset& dataset, std::stop_token stop)
      : findings_{.errors = {}, .warnings = dataset.warnings}, stop_(std::move(stop)) {}

  const Findings& findings() const { return findings_; }

  void graph(const Dataset& dataset) {
    passes([&] {
      std::vector<EdgeOffset> offsets(dataset.shape.nodes + 1);
      load_offsets(dataset, offsets, stop_);
    });
    passes([&] { load_neighbors(dataset, {}, stop_); });
    if (dataset.shape.edge_rows > 0) passes([&] { load_edge_rows(dataset, {}, stop_); });
  }

  void features(const Dataset& dataset) {
    const DatasetShape& shape = dataset.shape;
    passes([&] {
      if (!dataset.features()) return;
      if (!dataset.manifest.raw) {
        load_features(*dataset.features(), shape.nodes, shape.feature_dim, shape.feature_type,
                      shape.feature_type, {}, stop_);
      } else if (shape.feature_type == FeatureType::kF16) {
        refuse_infinities<Half>(*dataset.features(), shape.feature_dim, stop_);
      } else if (shape.feature_type == FeatureType::kF32) {
        refuse_infinities<float>(*dataset.features(), shape.feature_dim, stop_);
      }
    });
    if (dataset.columns())
      passes([&] { refuse_infinities<double>(*dataset.columns(), shape.columns, stop_); });
    for (const Dataset& end : dataset.relations) passes([&] { load_neighbors(end, {}, stop_); });
  }

  void labels(const Dataset& dataset) {
    std::vector<Label> all(dataset.shape.nodes);
    if (!passes([&] { load_labels(dataset, all, stop_); })) std::ranges::fill(all, 0);
    passes([&] {
      std::vector<NodeId> seeds(dataset.shape.seeds());
      std::ranges::copy(load_splits(dataset, all, seeds, stop_).warnings,
                        std::back_inserter(findings_.warnings));
    });
  }

  bool passes(const std::function<void()>& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      if (error.kind() != Kind::kInvalid) throw;
      findings_.errors.emplace_back(error.what());
      return false;
    }
  }

 private:
  Findings findings_;
  std::stop_token stop_;
};

}  // namespace

Findings check_dataset(const Dataset& dataset, const std::stop_token& stop) {
  Checker check(dataset, stop);
  const Schema& schema = dataset.schema();
  for (std::size_t r = 0; r < schema.relations.size(); ++r) check.graph(dataset.relation(r));
  for (std::size_t t = 0; t < schema.tables.size(); ++t) check.features(dataset.table(t));
  for (std::size_t t = 0; t < schema.targets.size(); ++t) check.labels(dataset.target(t));
  for (std::size_t r = 0; r < schema.relations.size(); ++r) {
    if (!dataset.relation(r).weights().empty())
      check.passes([&] { require_weights(dataset.relation(r)); });
  }
  // These index one array by another, so all must be in range.
  if (schema.times && check.findings().errors.empty()) {
    for (std::size_t t = 0; t < schema.tables.size(); ++t)
      check.passes([&] { check_row_times(dataset, t, stop); });
    for (std::size_t r = 0; r < schema.relations.size(); ++r)
      check.passes([&] { check_edge_times(dataset, r, stop); });
    for (std::size_t t = 0; t < schema.targets.size(); ++t)
      check.passes([&] { check_examples(dataset, t, stop); });
  }
  check.passes([&] { check_rankings(dataset, stop); });
  return check.findings();
}

}  // namespace millrace
