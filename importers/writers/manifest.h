#pragma once

#include <string>
#include <vector>

#include "importers/sources/parts.h"
#include "importers/writers/features.h"
#include "importers/writers/original_ids.h"

namespace millrace::importers {

/// What a dataset holds, in the user's own ids and names.
struct ManifestEntries {
  OriginalIds ids;
  FeatureMetadata features = {};
  std::vector<std::string> class_names = {};
  std::vector<double> target_offsets = {};
  bool undirected = false;
  // For the parts of a dataset with times.
  std::optional<std::uint64_t> max_degree = {};
  std::vector<std::string> hidden_columns = {};
  std::string periods = {};
  std::uint64_t late_classes = 0;
};

/// Writes the manifest.json of the arrays in `folder`. It has no path or time in it.
void write_manifest(const Path& folder, const DatasetShape& shape, const Parts& parts,
                    const ManifestEntries& entries);

/// Writes the manifest of `from`, if it has one, as it is now true of the arrays in `folder`.
void carry_manifest(const Path& from, const Path& folder, const DatasetShape& shape,
                    const FeatureMetadata& features);

}  // namespace millrace::importers
