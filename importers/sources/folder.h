#pragma once

#include <array>
#include <optional>

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/report.h"

namespace millrace::importers {

struct Inputs {
  std::optional<Input> edges;
  std::vector<Input> features;
  std::optional<Input> labels;
  bool labels_were_found = false;  ///< By their file's name, and no flag gave them.
  std::optional<Input> node_ids;
  std::array<std::optional<Input>, 3> splits;
};

/// The inputs that flags name.
Inputs flagged_inputs(const ImportOptions& options);

/// Adds those that `inputs` lacks from a folder: the parts of one table of edges, or files whose
/// names say what they hold. Refuses one with no edges, or two tables for one purpose.
void add_folder(const Path& folder, Inputs& inputs, Report& report);

}  // namespace millrace::importers
