#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "importers/nodes/numbering.h"

namespace millrace::importers {

/// The features that one column of a table becomes.
struct FeatureColumn {
  std::size_t column = 0;
  std::string name;
  std::uint64_t width = 1;
  bool is_list = false;
  bool one_hot = false;
  std::vector<std::string> categories = {};  ///< Sorted: a feature for each, if it is one-hot.
};

/// What feat.bin will hold.
struct FeaturePlan {
  std::uint64_t width = 0;  ///< 0 if there are no features.
  FeatureType type = FeatureType::kF32;
  std::vector<FeatureColumn> columns;  ///< If they come from a table.
  bool takes_categories = false;       ///< From an earlier dataset, so a value may be none of them.
};

/// Reads the columns to be made one-hot, for their values.
FeaturePlan plan_features(const FeatureSource& source, const ImportOptions& options,
                          const Work& work, Report& report);

/// A node that a table has no row for gets zeros.
void write_features(const FeatureSource& source, const FeaturePlan& plan,
                    const Numbering& numbering, std::optional<float> fill, const Path& folder,
                    const Work& work, Report& report);

}  // namespace millrace::importers
