#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/dataset/columns.h"
#include "importers/nodes/numbering.h"

namespace millrace::importers {

/// What feat.bin and columns.bin hold.
struct FeatureMetadata {
  std::uint64_t width = 0;  ///< Of feat.bin. 0 if there is none.
  FeatureType type = FeatureType::kF32;
  std::vector<millrace::Column> columns = {};
  bool raw = false;  ///< There is a columns.bin, or a missing value.
  std::optional<double> fill = {};
  std::uint64_t cells_filled = 0;
  std::vector<std::string> missing_words = {};
};

class FeatureFiles;
class TableFeatures;

/// Joins the sources' features, side by side in their order.
class FeatureWriter {
 public:
  /// Reads the columns to be made one-hot, for their values.
  FeatureWriter(const std::vector<FeatureSource>& sources, const ImportOptions& options,
                const Work& work, Report& report);
  FeatureWriter(const FeatureWriter&) = delete;
  FeatureWriter& operator=(const FeatureWriter&) = delete;
  ~FeatureWriter();

  /// The disk space that they take, as far as the files' starts tell.
  std::uint64_t bytes(std::uint64_t nodes) const;

  /// `numbering` is needed only for tables.
  FeatureMetadata write(std::uint64_t nodes, const Numbering* numbering, const Path& folder);

 private:
  struct Part {
    const FeatureSource* source = nullptr;
    std::unique_ptr<TableFeatures> table;
    std::vector<millrace::Column> columns;
  };

  std::vector<millrace::Column> all_columns() const;
  /// Whether the only source can be read twice, so that int8 needs no wider file first.
  bool quantizes_at_once() const;
  void write_tables(const Numbering& numbering, FeatureFiles& files);
  void write_matrix(Part& part, FeatureFiles& files, const Path& folder, FeatureMetadata& metadata);

  const ImportOptions* options_;
  const Work* work_;
  Report* report_;
  std::vector<Part> parts_;
  FeatureType type_ = FeatureType::kF32;  ///< For int8, of the file that it is made from.
  bool quantizes_ = false;
  bool lacks_rows_ = false;
};

}  // namespace millrace::importers
