#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "engine/dataset/shape.h"

namespace millrace {

constexpr std::array<std::string_view, 3> kSplitKeys{"NUM_TRAIN_SET", "NUM_VALID_SET",
                                                     "NUM_TEST_SET"};

/// The sizes of a dataset that has no features or no labels, unless its meta.txt gives others.
constexpr std::uint64_t kRandomFeatureDim = 128;
constexpr std::uint64_t kRandomClasses = 2;

/// What a meta.txt says. Each number is within its limit.
struct Meta {
  std::optional<std::uint64_t> nodes;
  std::optional<std::uint64_t> edges;
  std::optional<std::uint64_t> feature_dim;
  std::optional<std::uint64_t> classes;
  std::array<std::optional<std::uint64_t>, 3> splits;
  std::optional<FeatureType> feature_type;
  std::vector<std::string> warnings;  ///< About the lines that were not understood.
};

/// Reads "KEY value" lines in any letter case, with any usual separator, quoting and line ending.
/// `path` is for messages.
Meta parse_meta(std::string_view text, const Path& path);

/// The meta.txt of a dataset, as GNNLab reads it.
std::string format_meta(const DatasetShape& shape);

}  // namespace millrace
