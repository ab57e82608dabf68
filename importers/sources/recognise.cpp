#include "importers/sources/recognise.h"

#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/folder.h"
#include "importers/sources/gnnlab.h"
#include "importers/sources/matrix_market.h"
#include "importers/sources/node_files.h"
#include "importers/sources/numpy.h"
#include "importers/sources/ogb.h"

namespace millrace::importers {
namespace {

constexpr std::array kLayouts{open_gnnlab, open_mag240m, open_ogb};

bool is_folder(const Path& path) {
  std::error_code ignored;  // Opening it will give the reason.
  return std::filesystem::is_directory(path, ignored);
}

/// Looks in the folder, in the one that an archive unpacked into it, and above OGB's raw/.
std::optional<Parts> open_layout(const Path& folder, const ImportOptions& options, Report& report) {
  std::vector places{folder};
  if (const std::vector entries = data_entries(folder); entries.size() == 1)
    places.push_back(entries[0]);
  if (const Path full = full_path(folder);
      full.filename() == "raw" || full.filename() == "processed") {
    places.push_back(full.parent_path());
  }
  for (const Path& place : places) {
    for (const auto open : kLayouts) {
      if (auto parts = open(place, options, report)) return parts;
    }
  }
  return std::nullopt;
}

}  // namespace

Parts open_graph(const Input& input, const ImportOptions& options, Report& report) {
  if (input.format == Format::kMatrixMarket ||
      (!options.edge_text.header && options.edge_text.skip_lines == 0 && is_bare_matrix(input)))
    return open_matrix_market(input, options, report);
  if (is_numpy(input)) return open_numpy_graph(input, options, report);
  Parts parts;
  parts.edges =
      listed_edges(open_table(input, options.edge_text, options.memory_limit), options, report);
  refuse_doubtful_start(parts.edges);
  return parts;
}

Parts find_parts(const ImportOptions& options, Report& report) {
  Inputs inputs = flagged_inputs(options);
  Parts parts;
  if (!is_folder(options.source)) {
    inputs.edges = open_input(options.source);
  } else if (auto laid_out = open_layout(options.source, options, report)) {
    parts = std::move(*laid_out);
  } else {
    add_folder(options.source, inputs, report);
  }
  if (inputs.edges) parts = open_graph(*inputs.edges, options, report);
  add_node_files(inputs, options, parts, report);
  if (options.split) parts.splits.clear();
  return parts;
}

}  // namespace millrace::importers
