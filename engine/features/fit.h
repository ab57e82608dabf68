#pragma once

#include "engine/features/encoding.h"

namespace millrace {

struct FitOptions {
  bool scale = true;    ///< If not, every number is copied.
  bool labels = false;  ///< The job learns the dataset's labels.
  /// With times, nothing after the training period has a say, not even through the manifest.
  std::optional<Timing> timing = {};
};

/// Chooses an encoder for each of a dataset's columns, by the rules in docs/defaults.md. It reads
/// an evenly spread sample of a bounded size, so it is quick at any size.
Encoding fit_encoding(const Dataset& dataset, const FitOptions& options);

/// Whether a target of that table is made from the encoder's column.
bool reads_label(const Dataset& dataset, std::size_t table, const Encoding& encoding,
                 const Encoder& encoder);

/// The encoder of the degrees along `relation`, for the nodes of a table that has `encoding`.
Encoder fit_degree(const Encoding& encoding, const Dataset& table, const Dataset& relation);

/// The share of the feature values in such a sample that are not 0.
double feature_density(const Dataset& dataset, const std::optional<Timing>& timing = {});

}  // namespace millrace
