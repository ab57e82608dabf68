#include "importers/typed/edge_list_entries.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/sql_expression.h"
#include "importers/writers/edge_survey.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

bool has_node_files(const Inputs& inputs, const ImportOptions& options) {
  return !inputs.features.empty() || inputs.labels || inputs.node_ids || options.nodes ||
         std::ranges::any_of(inputs.splits, [](const auto& file) { return file.has_value(); });
}

/// As "products.csv" is beside a column "product_id". Such a file does not cover both kinds.
bool has_file_of_one_end(const Inputs& inputs, const EdgeSource& edges) {
  const auto is_of_one_end = [&](const Input& input) {
    const std::vector words = words_of(Path(input.name).filename().native());
    const auto names = [&](std::size_t column) {
      return std::ranges::count(words, kind_named(edges.table->fields[column].name), kind_named) >
             0;
    };
    return names(edges.src) != names(edges.dst);
  };
  return std::ranges::any_of(inputs.features, is_of_one_end) ||
         (inputs.labels && is_of_one_end(*inputs.labels));
}

/// Reads the edges as those of one type. `count` gets their number.
std::unique_ptr<EdgeSurvey> survey_edges(const EdgeSource& edges, const ImportOptions& options,
                                         const Work& work, std::uint64_t& count) {
  Parts parts;
  parts.edges = edges;
  const auto scratch = stage_dataset(options.out, 0);
  ImportOptions of_edges;
  of_edges.edge_text = options.edge_text;
  of_edges.id_type = options.id_type;
  Report unseen{.accepted = {Ambiguity::kSimilarNames, Ambiguity::kEdgeCount}};
  Numbering numbering(parts, of_edges, work, unseen);
  numbering.settle(scratch->path() / "numbering");
  auto survey = std::make_unique<EdgeSurvey>(edges, numbering.ids().size(), work.threads);
  numbering.for_each_edge([&](const Edges& some) { survey->add(some); });
  count = unseen.counts.edges_read;
  return survey;
}

/// Whether the header names two kinds of thing, and nothing shows that they are one.
bool header_gives_two_types(const Source& source, const ImportOptions& options, const Work& work,
                            Report& report) {
  const EdgeSource& edges = source.parts.edges;
  const Table& table = *edges.table;
  if (options.accepted.contains(Ambiguity::kSharedIds) || edges.rows_from || !table.has_names() ||
      !name_two_kinds(table.fields[edges.src].name, table.fields[edges.dst].name))
    return false;
  std::uint64_t count = 0;
  const auto survey = survey_edges(edges, options, work, count);
  // The two ends of a lone edge differ in any graph.
  if (!survey->finds_two_kinds() || (count == 1 && survey->shared_ids() == 0)) return false;
  if (survey->shared_ids() == 0 && has_node_files(source.inputs, options) &&
      !has_file_of_one_end(source.inputs, edges)) {
    report.note("types",
                "one, since the ends share no id and the nodes' files may cover both (--src-type "
                "and --dst-type make two)");
    return false;
  }
  report.note(
      "types",
      "two, since {} and {} are named like two kinds of thing (--accept shared-ids makes one)",
      table.title(edges.src), table.title(edges.dst));
  return true;
}

/// Deals the flags and the nodes' files out among the entries that they are about.
class EdgeListSchema {
 public:
  EdgeListSchema(const Source& source, const ImportOptions& options)
      : source_(&source), options_(&options), edges_(&source.parts.edges) {}

  SchemaEntries make(const std::string& src_type, const std::string& dst_type) {
    if (!source_->parts.features.empty() || source_->parts.labels.index() != 0) {
      fail(Kind::kInvalid,
           "{} has arrays of nodes too. Write a schema, and name each array there as FILE.npz:KEY.",
           options_->source);
    }
    add_type(src_type, edges_->src);
    if (dst_type != src_type) add_type(dst_type, edges_->dst);
    Holder& relation = holders_.emplace_back(SchemaEntry{
        options_->src_type.empty() && src_type == dst_type ? "edges" : src_type + "_" + dst_type,
        "", without_node_flags()});
    relation.inputs.edges = source_->inputs.edges;
    relation.tables = {edges_->table};
    relation.entry.reverse = options_->undirected.value_or(true);
    ImportOptions& of_edges = relation.entry.options;
    of_edges.src_type = src_type;
    of_edges.dst_type = dst_type;
    of_edges.id_column = has_node_files(source_->inputs, *options_) || options_->id_column.empty()
                             ? "none"
                             : options_->id_column;
    of_edges.id_type.reset();
    of_edges.time = options_->time;
    // Only the edges' own flags say that a column which is named like a time is none.
    if (!edges_->has_times && of_edges.time.columns.empty()) of_edges.time.columns = {"none"};
    relation.entry.lists_edge_features = of_edges.edge_features.has_value();
    if (!of_edges.edge_features) of_edges.edge_features.emplace();

    for (const Input& input : source_->inputs.features) {
      Holder& type = type_of(input);
      type.inputs.features.push_back(input);
      if (!is_numpy(input)) type.tables.push_back(open(input));
    }
    deal_labels();
    deal_rows();
    deal_columns();

    SchemaEntries entries;
    for (Holder& holder : holders_) {
      holder.entry.inputs = std::make_shared<Inputs>(holder.inputs);
      (&holder == &holders_.back() ? entries.edges : entries.nodes).push_back(holder.entry);
    }
    return entries;
  }

 private:
  struct Holder {
    SchemaEntry entry;
    std::string end = {};  ///< For a type, the name of its column among the edges.
    Inputs inputs = {};
    std::vector<TablePtr> tables = {};

    bool has_column(const auto& is_wanted) const {
      return std::ranges::any_of(tables, [&](const TablePtr& table) {
        return std::ranges::any_of(table->fields, is_wanted, &Field::name);
      });
    }
  };

  ImportOptions without_node_flags() const {
    ImportOptions options = *options_;
    options.labels.clear();
    options.label_column = "none";
    options.label_expression.clear();
    options.time = {.columns = {"none"}};
    options.split_column.clear();
    options.nodes.reset();
    options.first_id.reset();
    options.drop_columns = options.one_hot = options.categories = options.missing = {};
    options.categories_from.clear();
    return options;
  }

  void add_type(const std::string& name, std::size_t column) {
    holders_.emplace_back(SchemaEntry{name, "", without_node_flags()},
                          edges_->table->fields[column].name);
  }

  std::span<Holder> types() { return std::span(holders_).first(holders_.size() - 1); }

  TablePtr open(const Input& input) const {
    return open_table(input, options_->node_text, options_->memory_limit);
  }

  /// The type that a table's first such column is named for, or else the file itself.
  Holder& type_of(const Input& input) {
    if (types().size() == 1) return holders_[0];
    const auto is_for = [](const std::string& name, const Holder& type) {
      const std::string kind = kind_named(name);
      return !kind.empty() && (kind == kind_named(type.entry.name) || kind == kind_named(type.end));
    };
    const auto only = [&](const std::vector<std::string>& names) -> Holder* {
      const auto matches = [&](const Holder& type) {
        return std::ranges::any_of(names, [&](const auto& name) { return is_for(name, type); });
      };
      if (matches(holders_[0]) == matches(holders_[1])) return nullptr;
      return &holders_[matches(holders_[0]) ? 0 : 1];
    };
    if (!is_numpy(input)) {
      const NodeTable nodes = find_ids(open(input), options_->id_column, /*may_repeat=*/true);
      if (Holder* const type =
              nodes.id_column ? only({nodes.table->fields[*nodes.id_column].name}) : nullptr)
        return *type;
    }
    if (Holder* const type = only(words_of(Path(input.name).filename().native() + " " + input.key)))
      return *type;
    fail(
        Kind::kInvalid,
        "the edges join two types, {1} and {2}, and nothing says which of them {0} is about.\nName "
        "the file or its column of ids for the type, as in {1}_id, or write a schema. If an id is "
        "the same node at both ends, {3}.",
        input.name, holders_[0].entry.name, holders_[1].entry.name,
        options_->src_type.empty() ? "pass --accept shared-ids" : "give both ends one type");
  }

  /// The first that has such a column, with the types before the edges.
  Holder* holder_of(const std::string& column) {
    const auto found = std::ranges::find_if(holders_, [&](const Holder& holder) {
      return holder.has_column(
          [&](const std::string& name) { return boost::iequals(name, column); });
    });
    return found == holders_.end() ? nullptr : &*found;
  }

  /// For a column that is given by its number, or that no table has.
  Holder& first_with_table() {
    return *std::ranges::find_if(holders_, [](const Holder& each) { return !each.tables.empty(); });
  }

  Holder* labelled() {
    const std::string& column = options_->label_column;
    if (const std::string& expression = options_->label_expression; !expression.empty()) {
      const auto found = std::ranges::find_if(types(), [&](const Holder& type) {
        return !type.tables.empty() && !columns_named(expression, *type.tables[0]).empty();
      });
      return found == types().end() ? &holders_.back() : &*found;
    }
    if (is_none(column)) return nullptr;
    if (const auto& labels = source_->inputs.labels) return &type_of(*labels);
    if (!column.empty()) {
      Holder* const holder = holder_of(column.substr(0, column.find(',')));
      return holder ? holder : &first_with_table();
    }
    const auto found = std::ranges::find_if(types(), [](const Holder& type) {
      return type.has_column(
          [](const std::string& name) { return name_means(name, Meaning::kLabel); });
    });
    return found == types().end() ? nullptr : &*found;
  }

  void deal_labels() {
    Holder* const holder = labelled();
    if (!holder) {
      if (options_->task == &kClassification && options_->split_column.empty() &&
          !options_->has_periods() &&
          std::ranges::none_of(source_->inputs.splits,
                               [](const auto& file) { return file.has_value(); }))
        return;
      fail(Kind::kInvalid,
           "a task and splits are about labels, and there are none. Pass --labels or "
           "--label-column.");
    }
    holder->entry.has_label_keys = true;
    holder->entry.options.label_column = options_->label_column;
    holder->entry.options.label_expression = options_->label_expression;
    holder->entry.options.split_column = options_->split_column;
    holder->inputs.labels = source_->inputs.labels;
    holder->inputs.splits = source_->inputs.splits;
  }

  void deal_rows() {
    if (!source_->inputs.node_ids && !options_->nodes && !options_->first_id) return;
    std::vector<Holder*> found;
    for (Holder& type : types()) {
      if (types().size() == 1 || !type.inputs.features.empty() || type.inputs.labels)
        found.push_back(&type);
    }
    if (found.size() != 1) {
      fail(Kind::kInvalid,
           "--nodes, --first-id and --node-ids are about one type, and there are two. Write a "
           "schema, which has those keys for each.");
    }
    found[0]->inputs.node_ids = source_->inputs.node_ids;
    found[0]->entry.options.nodes = options_->nodes;
    found[0]->entry.options.first_id = options_->first_id;
  }

  void deal_columns() {
    for (const auto list :
         {&ImportOptions::drop_columns, &ImportOptions::one_hot, &ImportOptions::categories}) {
      for (const std::string& column : options_->*list) {
        if (!holder_of(column)) (first_with_table().entry.options.*list).push_back(column);
        for (Holder& holder : holders_) {
          if (holder.has_column(
                  [&](const std::string& name) { return boost::iequals(name, column); }))
            (holder.entry.options.*list).push_back(column);
        }
      }
    }
    for (Holder& holder : holders_) {
      ImportOptions& options = holder.entry.options;
      if (!holder.tables.empty()) options.missing = options_->missing;
      if (!options.one_hot.empty()) options.categories_from = options_->categories_from;
    }
  }

  const Source* source_;
  const ImportOptions* options_;
  const EdgeSource* edges_;
  std::vector<Holder> holders_;  ///< The types, and then the relation.
};

}  // namespace

std::optional<SchemaEntries> edge_list_entries(const Source& source, const ImportOptions& options,
                                               const Work& work, Report& report) {
  if (!source.inputs.edges) return std::nullopt;
  EdgeListSchema schema(source, options);
  if (!options.src_type.empty()) return schema.make(options.src_type, options.dst_type);
  if (header_gives_two_types(source, options, work, report)) {
    const auto type = [&](std::size_t column) {
      const std::string& name = source.parts.edges.table->fields[column].name;
      return type_of_end(name).empty() ? name : type_of_end(name);
    };
    return schema.make(type(source.parts.edges.src), type(source.parts.edges.dst));
  }
  const EdgeSource& edges = source.parts.edges;
  const bool has_times = edges.has_times || options.time.is_given();
  if (!has_times && options.label_expression.empty() &&
      (!options.edge_features || options.edge_features->empty()))
    return std::nullopt;
  // Ratings with their times and no header are often between two kinds.
  if (has_times && !edges.table->has_names() && !options.accepted.contains(Ambiguity::kSharedIds)) {
    std::uint64_t count = 0;
    survey_edges(edges, options, work, count)->check_kinds(report);
  }
  return schema.make("nodes", "nodes");
}

}  // namespace millrace::importers
