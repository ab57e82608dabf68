#include "importers/sources/recognise.h"

#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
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

/// The folder, the one that an archive unpacked into it, and the one above OGB's raw/.
std::vector<Path> layout_places(const Path& folder) {
  std::vector places{folder};
  if (const std::vector entries = data_entries(folder); entries.size() == 1)
    places.push_back(entries[0]);
  if (const Path full = full_path(folder);
      full.filename() == "raw" || full.filename() == "processed") {
    places.push_back(full.parent_path());
  }
  return places;
}

std::optional<Parts> open_layout(const Path& folder, const ImportOptions& options, Report& report) {
  if (const Path full = full_path(folder); full.native().ends_with("/processed/paper"))
    return open_mag240m(full.parent_path().parent_path(), options, report);
  for (const Path& place : layout_places(folder)) {
    for (const auto open : kLayouts) {
      if (auto parts = open(place, options, report)) return parts;
    }
  }
  return std::nullopt;
}

void refuse_type_flags(const ImportOptions& options) {
  if (options.time.is_given() || !options.label_expression.empty() || options.has_periods()) {
    fail(Kind::kInvalid,
         "the flags about time and --label-expression are for one file of edges, and {} has a "
         "layout "
         "of its own. Leave them out, or write a schema that names its files.",
         options.source);
  }
  if (options.src_type.empty() && !options.edge_features) return;
  fail(
      Kind::kInvalid,
      "--src-type, --dst-type and --edge-features are about one file of edges, and {} has a layout "
      "of its own. Leave them out.",
      options.source);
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

std::optional<TypedParts> open_typed_layout(const ImportOptions& options, const Work& work,
                                            Report& report) {
  if (!is_folder(options.source)) return std::nullopt;
  for (const Path& place : layout_places(options.source)) {
    if (is_typed_dataset(place)) {
      fail(Kind::kInvalid,
           "{} is a typed dataset, which import does not read. Change its schema, and import that.",
           place.native());
    }
    auto typed = open_typed_ogb(place, options, report);
    if (!typed) typed = open_whole_mag240m(place, options, work, report);
    if (!typed) continue;
    refuse_type_flags(options);
    return typed;
  }
  return std::nullopt;
}

Source open_source(const ImportOptions& options, Report& report) {
  Source source{flagged_inputs(options), {}};
  auto& [inputs, parts] = source;
  if (!is_folder(options.source)) {
    inputs.edges = open_input(options.source);
  } else if (auto laid_out = open_layout(options.source, options, report)) {
    refuse_type_flags(options);
    parts = std::move(*laid_out);
  } else {
    add_folder(options.source, inputs, report);
  }
  if (inputs.edges) parts = open_graph(*inputs.edges, options, report);
  return source;
}

Parts find_parts(Source source, const ImportOptions& options, Report& report) {
  if (options.has_periods()) {
    fail(Kind::kInvalid,
         "--valid-from and --test-from split by time, and the edges have no times. Pass "
         "--time-column.");
  }
  add_node_files(source.inputs, options, source.parts, report);
  if (options.split) source.parts.splits.clear();
  return std::move(source.parts);
}

}  // namespace millrace::importers
