#include "importers/sources/ogb.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/node_files.h"
#include "importers/sources/numpy.h"
#include "importers/sources/splits.h"
#include "importers/sources/targets.h"
#include "importers/tables/array_table.h"
#include "importers/tables/joined_table.h"
#include "importers/tables/text_table.h"

namespace millrace::importers {
namespace {

/// NAME.csv.gz, or NAME.csv if it has been unpacked. Null if there is neither.
TablePtr open_csv(const Path& stem, bool has_header = false) {
  for (const char* const ending : {".csv.gz", ".csv"}) {
    const std::string file = stem.native() + ending;
    if (entry_exists(file))
      return open_text_table(open_input(file), {.separator = ",", .header = has_header});
  }
  return nullptr;
}

TablePtr require_csv(const Path& stem, bool has_header = false) {
  if (TablePtr table = open_csv(stem, has_header)) return table;
  fail(Kind::kInvalid, "{}.csv.gz is missing. Did the download finish?", stem.native());
}

bool has_file(const Path& stem) {
  return std::ranges::any_of(std::array{".csv.gz", ".csv", ".npz"}, [&](const char* ending) {
    return entry_exists(stem.native() + ending);
  });
}

std::optional<Stated> read_count(const TablePtr& table, std::size_t column = 0) {
  if (!table) return std::nullopt;
  const std::string& text = table->fields[column].sample.at(0);
  const Integer count = to_integer(text).value_or(-1);
  if (count < 0)
    fail(Kind::kInvalid, "{} holds {}, where a count is needed.", table->name, excerpt(text));
  return Stated{static_cast<std::uint64_t>(count), table->name + " says"};
}

void refuse_other_tasks(const Path& folder) {
  const Path raw = folder / "raw";
  if (has_file(raw / "edge_index_dict")) {
    fail(Kind::kInvalid,
         "{} is a graph of several types in OGB's binary layout, which is not read. Describe its "
         "arrays in a schema, each as FILE.npz:KEY.",
         folder.native());
  }
  std::uint64_t graphs = 1;
  if (const TablePtr sizes = open_csv(raw / "num-node-list")) {
    Progress unseen;
    graphs = sizes->count_rows({&unseen, {}});
  }
  if (graphs > 1 || has_file(raw / "graph-label")) {
    fail(Kind::kInvalid,
         "{} holds {}{}, and Millrace learns the labels of the nodes of one graph.\nUse one of "
         "OGB's node datasets (ogbn-), or a library for graph classification.",
         folder.native(), graphs > 1 ? counted(graphs, "graph") : "graphs",
         has_file(raw / "graph-label") ? " with graph-level labels" : "");
  }
}

/// One of the ogbl- datasets, whose splits are pickles.
bool is_for_links(const Path& folder) {
  const auto has_pickles = [](const Path& entry) {
    return entry_exists(entry / "train.pt") || entry_exists(entry / "split_dict.pt");
  };
  return !has_file(folder / "raw" / "node-label") &&
         (full_path(folder).filename().native().starts_with("ogbl") ||
          has_file(folder / "raw" / "edge_weight") ||
          (entry_exists(folder / "split") &&
           std::ranges::any_of(data_entries(folder / "split"), has_pickles)));
}

/// Only OGB's Python package records which graphs store an edge once for both directions, so each
/// is known by a file of its own. Returns whether it is one of the undirected ones.
bool find_undirected(const Path& folder, EdgeSource& edges) {
  for (const auto& [mark, graph] : {std::pair{"split/sales_ranking", "ogbn-products"},
                                    {"split/species", "ogbn-proteins"},
                                    {"split/throughput", "ogbl-ppa"},
                                    {"split/target", "ogbl-ddi"},
                                    {"raw/edge_year", "ogbl-collab"}}) {
    if (entry_exists(folder / mark) || has_file(folder / mark))
      edges.undirected_because = fmt::format("OGB's definition of {}", graph);
  }
  return !edges.undirected_because.empty();
}

void settle_link_dataset(const Path& folder, bool undirected, const ImportOptions& options,
                         Report& report) {
  const Path raw = folder / "raw";
  // These are ogbl-citation2's and ogbl-wikikg2's.
  if (!undirected && !options.undirected && !has_file(raw / "node_year") &&
      !has_file(raw / "edge_reltype"))
    fail(Kind::kInvalid,
         "{} is one of OGB's link datasets, and nothing in it says whether an edge stands for both "
         "directions. Pass --undirected or --directed.",
         folder.native());
  if (options.held_out_files == ImportOptions().held_out_files)
    report.warn(
        "OGB's validation and test edges are pickles, which are not opened, so a job draws its own "
        "from these training edges. Save OGB's as arrays, and pass --valid-edges and "
        "--test-edges.");
}

void add_csv_features(const Path& folder, Parts& parts) {
  if (const TablePtr table = open_csv(folder / "node-feat")) {
    FeatureTable features{{table}, {}};
    for (std::size_t column = 0; column < table->fields.size(); ++column)
      features.columns.push_back({column});
    parts.features.emplace_back(std::move(features));
  }
}

Parts open_csv_layout(const Path& raw, const ImportOptions& options, Report& report) {
  Parts parts;
  TablePtr edges = open_csv(raw / "edge");
  if (const TablePtr weights = open_csv(raw / "edge_weight")) edges = with_numbers(edges, weights);
  parts.edges = ordered_edges(edges, options, report);
  parts.edges.count = read_count(open_csv(raw / "num-edge-list"));
  parts.nodes = read_count(open_csv(raw / "num-node-list"));
  if (options.features.empty()) add_csv_features(raw, parts);
  if (has_file(raw / "edge-feat")) report.note("not used", "the edges' features");
  return parts;
}

void add_labels(const Path& raw, const ImportOptions& options, Parts& parts) {
  if (!options.labels.empty() || is_none(options.label_column)) return;
  if (entry_exists(raw / "node-label.npz")) {
    parts.labels = open_numpy_labels(open_input(raw / "node-label.npz"), options);
  } else if (const TablePtr table = open_csv(raw / "node-label")) {
    if (wants_targets(options)) {
      parts.labels = table_targets({table}, options, live_columns(*table));
      return;
    }
    if (table->fields.size() > 1 && options.label_column.empty()) {
      fail(Kind::kInvalid,
           "{} has {} a node. Pass --task multilabel to learn them all, --label-column N to choose "
           "one, or --label-column none.",
           table->name, counted(table->fields.size(), "label"));
    }
    const NodeTable nodes{table};
    const std::size_t column = options.label_column.empty()
                                   ? 0
                                   : find_column(*table, options.label_column, "--label-column");
    parts.labels = LabelTable{nodes, column};
  }
}

void hide_negatives(LabelSource& labels) {
  if (auto* const classes = std::get_if<LabelTable>(&labels)) classes->negatives_mean_none = true;
}

/// A graph of several types has a folder for each `type` inside each split.
void add_splits(const Path& folder, const ImportOptions& options, Parts& parts,
                const std::string& type = "") {
  if (options.split || !entry_exists(folder)) return;
  std::vector<std::string> names;
  for (const Path& entry : data_entries(folder)) {
    if (has_file(entry / type / "train")) names.push_back(entry.filename());
  }
  if (names.empty()) return;
  const std::string name =
      options.split_name.empty() && names.size() == 1 ? names[0] : options.split_name;
  if (std::ranges::count(names, name) == 0) {
    fail(Kind::kInvalid, "{} has the splits {}. Choose one with --split-name.", folder.native(),
         names);
  }
  constexpr std::array kFiles{"train", "valid", "test"};
  for (const Split split : kSplits) {
    parts.splits.push_back(
        listed_split(require_csv(folder / name / type / kFiles.at(split)), 0, split, true));
  }
  parts.splits_from = folder / name;
}

/// OGB keeps its own split in a pickle. By its description, labelled papers before 2019 train and
/// those of 2019 validate, and the test papers' labels are replaced by -1.
std::optional<Split> split_by_year(const Rows& rows, std::size_t row) {
  constexpr double kValidationYear = 2019;
  const Cell label = rows.columns[0].at(row);
  if (is_missing(label)) return std::nullopt;
  const double year = to_number(rows.columns[1].at(row)).value_or(0);
  if (to_number(label).value_or(-1) < 0 || year > kValidationYear) return kTestSplit;
  return year < kValidationYear ? kTrainSplit : kValidSplit;
}

/// A type that no flag of nodes is about.
NodeTypePart other_type(const std::string& name, Stated nodes, const ImportOptions& options) {
  NodeTypePart type{{name}};
  type.options.feature_type = options.feature_type;
  type.parts.nodes = std::move(nodes);
  return type;
}

/// Gives the type the features of `parts` and of the flags, and makes a target of any labels.
void take_labelled(TypedParts& typed, std::size_t place, Parts parts,
                   const ImportOptions& options) {
  NodeTypePart& type = typed.types[place];
  type.options = options;
  type.report.accepted = options.accepted;
  add_node_files(flagged_inputs(options), options, parts, type.report);
  type.parts.features = parts.features;
  type.parts.row_ids = parts.row_ids;
  if (parts.labels.index() == 0) return;
  TargetPart& target = typed.targets.emplace_back(TypedPart{"label", "", options});
  target.owner = place;
  target.parts.labels = parts.labels;
  if (!options.split) target.parts.splits = parts.splits;
  target.parts.splits_from = parts.splits_from;
}

RelationPart& add_relation(TypedParts& typed, const std::string& source, const std::string& name,
                           const std::string& target, const ImportOptions& options) {
  const auto place_of = [&](const std::string& type) -> std::size_t {
    const auto found = std::ranges::find(typed.types, type, &TypedPart::name);
    if (found != typed.types.end()) return found - typed.types.begin();
    fail(Kind::kInvalid, "the relation {} joins {}, which num-node-dict does not list.",
         excerpt(name), excerpt(type));
  };
  const bool is_taken = std::ranges::count(typed.relations, name, &TypedPart::name) > 0 ||
                        std::ranges::count(typed.types, name, &TypedPart::name) > 0;
  RelationPart& relation = typed.relations.emplace_back(
      TypedPart{is_taken ? fmt::format("{}_{}_{}", source, name, target) : name, "", options});
  relation.source = place_of(source);
  relation.target = place_of(target);
  relation.reverse = options.undirected.value_or(true);
  return relation;
}

/// The largest id in a column, plus one.
std::uint64_t count_by_ids(const Table& table, std::size_t column, const Work& work) {
  Integer largest = -1;
  work.progress->begin("counting the nodes");
  table.scan(std::array{column}, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count; ++row)
      largest = std::max(largest, to_integer(rows.columns[0].at(row)).value_or(-1));
  });
  return static_cast<std::uint64_t>(largest + 1);
}

}  // namespace

std::optional<Parts> open_ogb(const Path& folder, const ImportOptions& options, Report& report) {
  const Path raw = folder / "raw";
  const bool binary = entry_exists(raw / "data.npz");
  const bool text = entry_exists(raw / "edge.csv.gz") || entry_exists(raw / "edge.csv");
  if (!binary && !text && !has_file(raw / "edge_index_dict")) return std::nullopt;
  refuse_other_tasks(folder);

  report.note("source", "an OGB folder");
  Parts parts = binary ? open_numpy_graph(open_input(raw / "data.npz"), options, report)
                       : open_csv_layout(raw, options, report);
  parts.edges.rows_from = 0;
  parts.edges.states_direction = true;
  const bool undirected = find_undirected(folder, parts.edges);
  if (is_for_links(folder)) settle_link_dataset(folder, undirected, options, report);
  add_labels(raw, options, parts);
  hide_negatives(parts.labels);
  add_splits(folder / "split", options, parts);
  return parts;
}

std::optional<Parts> open_mag240m(const Path& folder, const ImportOptions& options,
                                  Report& report) {
  const Path papers = folder / "processed" / "paper";
  const Path citations = folder / "processed" / "paper___cites___paper";
  if (!entry_exists(citations)) return std::nullopt;
  report.note("source", "MAG240M's papers and their citations");
  Parts parts = open_numpy_graph(open_input(citations / "edge_index.npy"), options, report);
  parts.edges.rows_from = 0;
  parts.edges.states_direction = true;
  if (options.features.empty()) parts.features.emplace_back(open_npy(papers / "node_feat.npy"));
  const Array labels = open_npy(papers / "node_label.npy");
  parts.nodes = Stated{labels.size(), labels.name + " has"};
  if (!is_none(options.label_column))
    parts.labels = open_numpy_labels(open_input(labels.file), options);
  hide_negatives(parts.labels);
  const TablePtr years = array_table(
      labels.name, "", {whole_lane(labels), whole_lane(open_npy(papers / "node_year.npy"))});
  parts.splits.push_back(
      {.nodes = {years}, .columns = {0, 1}, .assign = split_by_year, .hidden_tests = true});
  parts.splits_from = "the papers' years: before 2019, 2019, and later";
  return parts;
}

std::optional<TypedParts> open_typed_ogb(const Path& folder, const ImportOptions& options,
                                         Report& report) {
  const Path raw = folder / "raw";
  const TablePtr triplets = open_csv(raw / "triplet-type-list");
  if (!triplets || has_file(raw / "edge_index_dict")) return std::nullopt;
  const TablePtr counts = require_csv(raw / "num-node-dict", /*has_header=*/true);
  if (triplets->fields.size() != 3 || counts->fields[0].sample.size() != 1) {
    fail(Kind::kInvalid,
         "{} should list a source, a relation and a target in each row, and {} the "
         "nodes of one graph.",
         triplets->name, counts->name);
  }
  report.note("source", "an OGB folder of several types");
  TypedParts typed;
  std::optional<std::size_t> labelled;
  for (std::size_t column = 0; column < counts->fields.size(); ++column) {
    const std::string& name = counts->fields[column].name;
    NodeTypePart& type = typed.types.emplace_back(
        other_type(name, read_count(counts, column).value_or(Stated{}), options));
    add_csv_features(raw / "node-feat" / name, type.parts);
    if (!labelled && has_file(raw / "node-label" / name / "node-label")) labelled = column;
  }
  for (std::size_t row = 0; row < triplets->fields[0].sample.size(); ++row) {
    const auto word = [&](std::size_t column) { return triplets->fields[column].sample[row]; };
    RelationPart& relation = add_relation(typed, word(0), word(1), word(2), options);
    const Path files = raw / "relations" / fmt::format("{}___{}___{}", word(0), word(1), word(2));
    EdgeSource& edges = relation.parts.edges =
        ordered_edges(require_csv(files / "edge"), options, relation.report);
    edges.count = read_count(open_csv(files / "num-edge-list"));
    edges.rows_from = 0;
  }
  const std::size_t place = labelled.value_or(0);
  const std::string& name = typed.types[place].name;
  Parts parts = typed.types[place].parts;
  add_labels(raw / "node-label" / name, options, parts);
  hide_negatives(parts.labels);
  add_splits(folder / "split", options, parts, name);
  take_labelled(typed, place, std::move(parts), options);
  return typed;
}

std::optional<TypedParts> open_whole_mag240m(const Path& folder, const ImportOptions& options,
                                             const Work& work, Report& report) {
  const Path writes = folder / "processed" / "author___writes___paper";
  const Path affiliations = folder / "processed" / "author___affiliated_with___institution";
  if (!entry_exists(writes) && !entry_exists(affiliations)) return std::nullopt;
  Report of_papers;
  std::optional<Parts> papers = open_mag240m(folder, options, of_papers);
  if (!papers) return std::nullopt;
  report.note("source", "MAG240M, whole. For its papers alone, import {}",
              (folder / "processed" / "paper").native());
  TypedParts typed;
  typed.types = {other_type("paper", papers->nodes.value_or(Stated{}), options),
                 other_type("author", {}, options), other_type("institution", {}, options)};
  const auto add = [&](const char* source, const char* name, const char* target) {
    RelationPart& relation = add_relation(typed, source, name, target, options);
    const Path file =
        folder / "processed" / fmt::format("{}___{}___{}", source, name, target) / "edge_index.npy";
    EdgeSource& edges = relation.parts.edges =
        open_numpy_graph(open_input(file), options, relation.report).edges;
    edges.rows_from = 0;
    // Only a pickle has the numbers of authors and institutions.
    for (const auto& [type, column] :
         {std::pair(relation.source, edges.src), {relation.target, edges.dst}}) {
      std::optional<Stated>& nodes = typed.types[type].parts.nodes;
      if (type == 0 || !nodes) continue;
      nodes = {std::max(nodes->number, count_by_ids(*edges.table, column, work)),
               "the edges' ids show"};
    }
  };
  add("paper", "cites", "paper");
  add("author", "writes", "paper");
  add("author", "affiliated_with", "institution");
  take_labelled(typed, 0, std::move(*papers), options);
  return typed;
}

}  // namespace millrace::importers
