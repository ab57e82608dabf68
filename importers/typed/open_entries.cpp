#include "importers/typed/open_entries.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "engine/dataset/typed_layout.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/node_files.h"
#include "importers/sources/recognise.h"
#include "importers/sources/splits.h"
#include "importers/sources/sql_expression.h"
#include "importers/sources/targets.h"
#include "importers/sources/time_columns.h"
#include "importers/typed/open_times.h"

namespace millrace::importers {
namespace {

/// A node type or a relation, while its columns are given their purposes.
struct OpenEntry {
  const SchemaEntry* entry = nullptr;
  bool is_relation = false;
  std::size_t place = 0;  ///< Among the types, or the relations.
  Inputs inputs = {};
  std::optional<NodeTable> own = {};  ///< Its file, if that is a table.
  std::set<std::string> label_names = {};
  /// Its columns that hold answers, which on edges with times are features of later examples.
  std::set<std::size_t> answers = {};
};

Inputs inputs_of(const SchemaEntry& entry) {
  if (entry.inputs) return *entry.inputs;
  Inputs inputs = flagged_inputs(entry.options);
  if (!entry.options.source.empty()) inputs.edges = open_input(entry.options.source);
  return inputs;
}

TypedPart part_of(const SchemaEntry& entry) {
  return {entry.name, entry.place, entry.options};
}

std::size_t entry_named(const std::vector<SchemaEntry>& entries, const std::string& name) {
  return std::ranges::find(entries, name, &SchemaEntry::name) - entries.begin();
}

/// "user_id" holds the ids of "users". A type may have nothing but ids, so a lone column holds them
/// unless it cannot.
NodeTable ids_of_type(const TablePtr& table, const std::string& type,
                      const std::string& id_column) {
  const std::vector<std::size_t> columns = live_columns(*table);
  if (id_column.empty() && !column_meaning(*table, Meaning::kId, "--id-column")) {
    std::vector named = columns;
    std::erase_if(named, [&](std::size_t column) {
      const std::string& name = table->fields[column].name;
      return !ends_in_id(name) || kind_named(name) != kind_named(type);
    });
    if (named.size() == 1) return {table, named[0]};
  }
  if (columns.size() > 1 || is_none(id_column)) return find_ids(table, id_column);
  if (!id_column.empty()) return {table, find_column(*table, id_column, "--id-column")};
  const Field& field = table->fields[columns[0]];
  const auto is_fraction = [](const std::string& cell) {
    return looks_numeric(cell) && !to_integer(cell);
  };
  if (field.has_lists || std::ranges::any_of(field.sample, is_fraction)) return {table};
  return {table, columns[0]};
}

/// The table that a target's labels are in, and their columns.
std::pair<const Table*, std::vector<std::size_t>> label_columns(const LabelSource& labels) {
  if (const auto* classes = std::get_if<LabelTable>(&labels))
    return {classes->nodes.table.get(), {classes->column}};
  const auto& targets = std::get<TargetTable>(labels);
  return {targets.nodes.table.get(), targets.columns};
}

class EntryOpener {
 public:
  explicit EntryOpener(const SchemaEntries& entries) : entries_(&entries) {}

  TypedParts open() && {
    for (const SchemaEntry& entry : entries_->nodes) {
      const std::size_t place = typed_.types.size();
      NodeTypePart& type = typed_.types.emplace_back(part_of(entry));
      type.attempt([&] { open_type(opened_.emplace_back(&entry, false, place), type); });
    }
    for (const SchemaEntry& entry : entries_->edges) {
      const std::size_t place = typed_.relations.size();
      RelationPart& relation = typed_.relations.emplace_back(part_of(entry));
      relation.attempt([&] { open_relation(opened_.emplace_back(&entry, true, place), relation); });
    }
    for (const OpenEntry& open : opened_) part(open).attempt([&] { add_references(open); });
    for (const OpenEntry& open : opened_) part(open).attempt([&] { add_times(open); });
    settle_times(typed_);
    for (const OpenEntry& open : opened_) withhold_times(part(open));
    add_targets();
    // Only now is it known which columns are labels.
    for (const OpenEntry& open : opened_) part(open).attempt([&] { check_times(open); });
    for (OpenEntry& open : opened_) part(open).attempt([&] { add_own_features(open); });
    return std::move(typed_);
  }

 private:
  TypedPart& part(const OpenEntry& open) {
    if (open.is_relation) return typed_.relations[open.place];
    return typed_.types[open.place];
  }

  void open_type(OpenEntry& open, NodeTypePart& type) {
    const ImportOptions& options = type.options;
    Inputs& inputs = open.inputs = inputs_of(*open.entry);
    if (inputs.edges) inputs.features.insert(inputs.features.begin(), *inputs.edges);
    type.is_open = inputs.features.empty() || open.entry->inputs ||
                   options.accepted.contains(Ambiguity::kUnmatchedIds);
    const auto first = std::ranges::find_if_not(inputs.features, is_numpy);
    if (first == inputs.features.end()) return;
    const NodeTable& own = open.own.emplace(ids_of_type(
        open_table(*first, options.node_text, options.memory_limit), type.name, options.id_column));
    inputs.features.erase(first);
    if (own.id_column) withheld_.add(*own.table, *own.id_column);
    type.report.note(
        "nodes", "{}: {}; {}", own.table->name, own.table->description,
        own.id_column ? "ids in " + own.table->title(*own.id_column) : "row k is node k");
  }

  void open_relation(OpenEntry& open, RelationPart& relation) {
    const ImportOptions& options = relation.options;
    relation.source = entry_named(entries_->nodes, options.src_type);
    relation.target = entry_named(entries_->nodes, options.dst_type);
    relation.reverse = open.entry->reverse;
    open.inputs = inputs_of(*open.entry);
    if (!open.inputs.edges) fail(Kind::kInvalid, "a relation needs a file of edges.");
    const Parts found = open_graph(*open.inputs.edges, options, relation.report);
    if (!found.features.empty() || found.labels.index() != 0)
      relation.report.note("not used", "the nodes' arrays in {}", open.inputs.edges->name);
    const EdgeSource& edges = relation.parts.edges = found.edges;
    const Table& table = *edges.table;
    open.own = NodeTable{edges.table};
    for (const std::size_t column : {edges.src, edges.dst}) withheld_.add(table, column);
    if (edges.direction) withheld_.add(table, *edges.direction);
    if (const std::optional<std::size_t> ids = edge_ids(edges, options)) {
      withheld_.add(table, *ids);
      relation.parts.row_ids = NodeTable{edges.table, ids};
      relation.has_table = true;
    }
  }

  /// Without --id-column, the one column that is named like an id and starts with no repeat.
  static std::optional<std::size_t> edge_ids(const EdgeSource& edges,
                                             const ImportOptions& options) {
    const Table& table = *edges.table;
    if (is_none(options.id_column)) return std::nullopt;
    if (!options.id_column.empty()) return find_column(table, options.id_column, "--id-column");
    std::vector<std::size_t> found = live_columns(table);
    std::erase_if(found, [&](std::size_t column) {
      return column == edges.src || column == edges.dst || !looks_like_ids(table.fields[column]);
    });
    if (found.size() < 2) return found.empty() ? std::nullopt : std::optional(found[0]);
    fail(Kind::kInvalid,
         "any of {} of {} could be the edges' own ids. Choose one with --id-column, or none.",
         list_columns(table, found), table.name);
  }

  void add_references(const OpenEntry& open) {
    for (const Reference& reference : open.entry->references) {
      if (!open.own) fail(Kind::kInvalid, "references are columns, so they need a table as file.");
      const Table& table = *open.own->table;
      const std::size_t column = find_column(table, reference.column, "a reference");
      if (table.fields[column].has_lists) {
        fail(Kind::kInvalid,
             "{} of {} holds lists, and a reference names one node. Make it a file of edges with "
             "DataFrame.explode.",
             table.title(column), table.name);
      }
      withheld_.add(table, column);
      RelationPart relation{
          {reference_name(open.entry->name, reference.column), open.entry->place}};
      relation.options.missing = open.entry->options.missing;
      relation.parts.edges = {.table = open.own->table, .dst = column};
      relation.source = open.place;
      relation.target = entry_named(entries_->nodes, reference.type);
      relation.reverse = open.entry->reverse;
      relation.referrer = open.own;
      relation.report.note("edges", "from each row of {} to its {}", table.name,
                           table.title(column));
      typed_.relations.push_back(std::move(relation));
    }
  }

  void add_times(const OpenEntry& open) {
    TypedPart& own = part(open);
    std::vector<std::size_t> taken;
    if (const auto weight = own.parts.edges.weight) taken.push_back(*weight);
    for (std::size_t column = 0; open.own && column < open.own->table->fields.size(); ++column) {
      const std::string& name = open.own->table->fields[column].name;
      const auto is_label = [&](const SchemaEntry& target) {
        return target.owner == own.name && target.options.source.empty() &&
               boost::iequals(target.options.label_column, name);
      };
      if (withheld_.has(*open.own->table, column) ||
          (own.options.time.columns.empty() && std::ranges::any_of(entries_->targets, is_label)))
        taken.push_back(column);
    }
    find_times(own, open.own, taken);
  }

  void check_times(const OpenEntry& open) {
    if (!open.own || (!open.is_relation && open.entry->references.empty())) return;
    const Table& table = *open.own->table;
    std::vector taken = live_columns(table);
    std::erase_if(taken, [&](std::size_t column) { return !withheld_.has(table, column); });
    check_unread_times(part(open), table, taken, typed_);
  }

  void withhold_times(const TypedPart& part) {
    if (!part.parts.times) return;
    for (const std::size_t column : part.parts.times->columns)
      withheld_.add(*part.parts.times->rows.table, column);
  }

  OpenEntry& opened_as(const std::string& name) {
    return *std::ranges::find(opened_, name,
                              [](const OpenEntry& open) { return open.entry->name; });
  }

  void add_targets() {
    for (const SchemaEntry& entry : entries_->targets) {
      OpenEntry& owner = opened_as(entry.owner);
      TargetPart target{part_of(entry)};
      target.attempt([&] {
        Inputs inputs = inputs_of(entry);
        if (inputs.edges) inputs.labels = inputs.edges;
        if (!entry.forecast.from.empty()) {
          if (owner.is_relation)
            fail(Kind::kInvalid,
                 "a target that is made from events is for a node type, and not for edges.");
          target.events = find_events(entry.forecast, owner.place, typed_);
        }
        add_target(target, inputs, owner);
      });
    }
    for (OpenEntry& open : opened_) {
      if (makes_target(*open.entry)) add_own_target(open);
    }
    if (!typed_.targets.empty()) return;
    // As for a plain graph, a column that is named like a label is one.
    for (OpenEntry& open : opened_) {
      if (!is_none(open.entry->options.label_column) && !named_like_labels(open).empty())
        add_own_target(open);
    }
  }

  /// Whether a node type or a relation describes a target among its own keys.
  bool makes_target(const SchemaEntry& entry) const {
    const ImportOptions& options = entry.options;
    if (!options.label_expression.empty()) return true;
    if (is_none(options.label_column)) return false;
    if (!options.label_column.empty() || !options.labels.empty() ||
        (entry.inputs && entry.inputs->labels))
      return true;
    return entry.has_label_keys &&
           std::ranges::count(entries_->targets, entry.name, &SchemaEntry::owner) == 0;
  }

  void add_own_target(OpenEntry& owner) {
    TargetPart target{part_of(*owner.entry)};
    ImportOptions& options = target.options;
    for (auto* const list :
         {&options.drop_columns, &options.one_hot, &options.categories, &options.missing})
      list->clear();
    options.categories_from.clear();
    options.time = {};
    target.attempt([&] { add_target(target, owner.inputs, owner); });
    TargetPart& added = typed_.targets.back();
    added.name = "label";
    if (options.label_expression.empty()) {
      const auto [table, columns] = label_columns(added.parts.labels);
      const std::string& column = table->fields[columns[0]].name;
      if (!column.empty() && columns.size() == 1) added.name = column;
    }
    if (std::ranges::count(typed_.targets, added.name, &TargetPart::name) > 1)
      added.name = owner.entry->name + "_" + added.name;
  }

  void add_target(TargetPart target, const Inputs& given, OpenEntry& owner) {
    target.on_edges = owner.is_relation;
    target.owner = owner.place;
    ImportOptions& options = target.options;
    if (is_none(options.label_column) && options.label_expression.empty())
      fail(Kind::kInvalid, "a target needs labels, and --label-column is none.");
    if (options.split) check_shares(*options.split);
    Inputs inputs{{}, {}, given.labels, false, {}, given.splits};
    if (inputs.labels && owner.own &&
        full_path(inputs.labels->name) == full_path(owner.own->table->name))
      inputs.labels.reset();
    const std::string split_column = options.split_column;
    if (!options.label_expression.empty()) {
      take_expression(target, inputs, owner);
    } else if (inputs.labels) {
      look_at_labels(target, *inputs.labels, owner);
    } else {
      if (options.time.is_given()) take_times(target, owner.own, owner);
      take_own_labels(target, owner);
      take_own_splits(target, owner, split_column);
      withhold_splits(target, owner);  // Files of splits may yet take their place.
    }
    check_periods(target, inputs, owner);
    if (!target.events) add_node_files(inputs, options, target.parts, target.report);
    if (target.parts.splits.empty() && !target.has_examples())
      take_own_splits(target, owner, split_column);
    withhold_splits(target, owner);
    if (options.label_expression.empty()) withhold_labels(target, owner);
    if (options.split || options.has_periods()) target.parts.splits.clear();
    if (owner.is_relation) typed_.relations[owner.place].has_table = true;
    typed_.targets.push_back(std::move(target));
  }

  /// Finds the ids and any times in a target's own file.
  void look_at_labels(TargetPart& target, const Input& file, const OpenEntry& owner) {
    ImportOptions& options = target.options;
    const TablePtr table =
        is_numpy(file) ? nullptr : open_table(file, options.node_text, options.memory_limit);
    take_times(target, table ? std::optional(NodeTable{table}) : std::nullopt, owner);
    if (table && options.id_column.empty()) options.id_column = id_column_in(*table, owner);
    if (table && options.id_column.empty() && target.parts.times) {
      if (const auto named = column_for_type(*table, owner.entry->name))
        options.id_column = fmt::to_string(*named + 1);
    }
    // The splits may be in the owner's table instead.
    if (owner.own && !target.parts.times && has_name(*owner.own->table, options.split_column) &&
        !(table && has_name(*table, options.split_column)))
      options.split_column.clear();
  }

  /// `table` has the labels. A column of it gives times by its name only beside other times.
  void take_times(TargetPart& target, const std::optional<NodeTable>& table,
                  const OpenEntry& owner) {
    const bool is_given = target.options.time.is_given();
    if (is_given && owner.is_relation) {
      fail(Kind::kInvalid,
           "an edge is an example at its own time. Give {} the times, and not its target.",
           excerpt(owner.entry->name));
    }
    if (!is_given && (owner.is_relation || !typed_.time_unit)) return;
    find_times(target, table, {});
    if (table && !target.parts.times && !target.options.time.is_none())
      refuse_unread_dates(*table->table);
    check_target_times(target, typed_);
    withhold_times(target);
  }

  void take_expression(TargetPart& target, const Inputs& inputs, OpenEntry& owner) {
    ImportOptions& options = target.options;
    if (is_none(options.label_column)) options.label_column.clear();
    const OpenEntry& rows = target.events ? opened_as(target.events->forecast.from) : owner;
    if (inputs.labels || !options.label_column.empty() || !rows.own) {
      fail(Kind::kInvalid,
           "--label-expression makes labels of the columns of {}. It needs a table there, and "
           "neither --label-column nor a file of labels.",
           excerpt(rows.entry->name));
    }
    if (options.time.is_given() && (!target.events || target.events->forecast.at_file.empty())) {
      fail(Kind::kInvalid, "a label in SQL has the times of {}. Move the keys about time there.",
           excerpt(rows.entry->name));
    }
    const Table& table = *rows.own->table;
    target.expression_rows = *rows.own;
    target.expression_columns = columns_named(options.label_expression, table);
    if (target.events) return;
    for (const std::size_t column : target.expression_columns) {
      if (names_nodes(table, column)) continue;
      withhold(table, column, owner);
      owner.answers.insert(column);
    }
    take_own_splits(target, owner, options.split_column);
    withhold_splits(target, owner);
  }

  /// Refuses splits that do not suit the target's times, or its lack of them.
  void check_periods(const TargetPart& target, const Inputs& inputs, const OpenEntry& owner) const {
    const ImportOptions& options = target.options;
    const bool has_files =
        std::ranges::any_of(inputs.splits, [](const auto& file) { return file.has_value(); });
    const bool has_column = !options.split_column.empty() && !is_none(options.split_column);
    if ((target.has_examples() && has_files) || (target.events && has_column)) {
      fail(Kind::kInvalid,
           "a node is in many of these examples, so splits of nodes do not part them. Pass "
           "--valid-from and --test-from instead.");
    }
    if (!options.has_periods()) return;
    if (has_files || has_column)
      fail(Kind::kInvalid,
           "--valid-from and --test-from make the splits. Leave out the other splits.");
    if (target.has_examples() ||
        (owner.is_relation ? typed_.has_times(typed_.relations[owner.place])
                           : typed_.types[owner.place].is_timed()))
      return;
    fail(Kind::kInvalid,
         "--valid-from and --test-from split by time, and {} has no times. Give it or its labels a "
         "--time-column.",
         excerpt(owner.entry->name));
  }

  std::vector<std::size_t> free_columns(const OpenEntry& open, const auto& is_wanted) const {
    if (!open.own) return {};
    const Table& table = *open.own->table;
    std::vector<std::size_t> columns = live_columns(table);
    std::erase_if(columns, [&](std::size_t column) {
      return names_nodes(table, column) || !is_wanted(table.fields[column].name);
    });
    return columns;
  }

  bool names_nodes(const Table& table, std::size_t column) const {
    return withheld_.has(table, column) && !withheld_.is_label(table, column);
  }

  std::vector<std::size_t> named_like_labels(const OpenEntry& open) const {
    std::vector columns = free_columns(
        open, [](const std::string& name) { return name_means(name, Meaning::kLabel); });
    const std::vector<std::string>& dropped = open.entry->options.drop_columns;
    std::erase_if(columns, [&](std::size_t column) {
      return std::ranges::any_of(dropped, [&](const std::string& name) {
        return boost::iequals(name, open.own->table->fields[column].name);
      });
    });
    return columns;
  }

  void take_own_labels(TargetPart& target, const OpenEntry& owner) const {
    const ImportOptions& options = target.options;
    if (!owner.own) {
      fail(Kind::kInvalid, "{} has no table to take labels from. Give their file as --labels.",
           excerpt(owner.entry->name));
    }
    const Table& table = *owner.own->table;
    std::vector usual = free_columns(owner, [&](const std::string& name) {
      return target.name != owner.entry->name && boost::iequals(name, target.name);
    });
    if (usual.empty()) usual = named_like_labels(owner);
    if (options.label_column.empty() && usual.size() != 1) {
      fail(Kind::kInvalid,
           "{} has {}, and no one of them is named like a label. Choose it with --label-column.",
           table.name, list_columns(table, live_columns(table)));
    }
    if (wants_targets(options)) {
      target.parts.labels = table_targets(*owner.own, options, usual);
    } else {
      target.parts.labels =
          LabelTable{*owner.own, options.label_column.empty()
                                     ? usual[0]
                                     : find_column(table, options.label_column, "--label-column")};
    }
    for (const std::size_t column : label_columns(target.parts.labels).second) {
      if (!names_nodes(table, column) &&
          (wants_targets(options) || !table.fields[column].has_lists))
        continue;
      fail(Kind::kInvalid,
           "{} of {} holds ids, references or lists, so it cannot hold {}. Choose another "
           "--label-column or --task.",
           table.title(column), table.name, wants_targets(options) ? "labels" : "classes");
    }
  }

  /// Without `named`, the column is the one that the owner's entry names, or is found by its name.
  static void take_own_splits(TargetPart& target, const OpenEntry& owner, std::string named) {
    if (!owner.own || is_none(target.options.split_column)) return;
    const NodeTable& own = *owner.own;
    if (named.empty()) named = owner.entry->options.split_column;
    target.parts.splits = column_splits(own, named);
    std::vector<std::size_t> columns;
    columns.reserve(target.parts.splits.size());
    for (const SplitRule& rule : target.parts.splits) columns.push_back(rule.columns[0]);
    target.parts.splits_from =
        fmt::format("{} of {}", list_columns(*own.table, columns), own.table->name);
  }

  /// A file of labels calls its ids as their owner does, if it has such a column.
  std::string id_column_in(const Table& table, const OpenEntry& owner) const {
    const auto shared_name = [&](const NodeTable& other) {
      const std::string name = other.id_column ? other.table->fields[*other.id_column].name : "";
      return has_name(table, name) ? name : "";
    };
    if (!owner.is_relation) return owner.own ? shared_name(*owner.own) : "";
    const Parts& parts = typed_.relations[owner.place].parts;
    if (parts.row_ids) return shared_name(*parts.row_ids);
    if (shared_name({parts.edges.table, parts.edges.src}).empty() &&
        std::ranges::none_of(table.fields, looks_like_ids))
      return "none";
    fail(Kind::kInvalid,
         "the edges of {} have no ids to match the rows of {} with. Give both files a column of "
         "ids, put the labels in the edges' file, or pass --id-column none if row k is about the "
         "edge in row k.",
         excerpt(owner.entry->name), table.name);
  }

  void withhold_splits(const TargetPart& target, OpenEntry& owner) {
    for (const SplitRule& rule : target.parts.splits) {
      for (const std::size_t column : rule.columns) withhold(*rule.nodes.table, column, owner);
    }
  }

  void withhold(const Table& table, std::size_t column, OpenEntry& owner) {
    withheld_.add_label(table, column);
    owner.label_names.insert(table.fields[column].name);
  }

  void withhold_labels(TargetPart& target, OpenEntry& owner) {
    const auto [table, columns] = label_columns(target.parts.labels);
    for (const std::size_t column : columns) withhold(*table, column, owner);
    const bool has_lists =
        table->fields[columns[0]].has_lists ||
        (target.options.task->labels == LabelKind::kFlags && columns.size() == 1);
    if (owner.own && table == owner.own->table.get() && !has_lists)
      owner.answers.insert(columns.begin(), columns.end());
    if (!wants_targets(target.options) && lists_labels(table->fields[columns[0]])) {
      target.report.warn(
          "{} of {} seems to list several labels in a cell, and each such list is one class. If a "
          "node may have several, pass --task multilabel.",
          table->title(columns[0]), table->name);
    }
  }

  void add_own_features(OpenEntry& open) {
    TypedPart& own = part(open);
    ImportOptions options = own.options;
    const auto is_flags = [&](const TargetPart& target) {
      return target.on_edges == open.is_relation && target.owner == open.place &&
             target.options.task->labels == LabelKind::kFlags;
    };
    if (const auto found = std::ranges::find_if(typed_.targets, is_flags);
        found != typed_.targets.end())
      options.task = found->options.task;
    Withheld withheld = withheld_;
    if (open.own && !options.split_column.empty() && !is_none(options.split_column) &&
        !open.inputs.labels)
      withheld.add(*open.own->table,
                   find_column(*open.own->table, options.split_column, "--split-column"));
    const std::set kept = kept_answers(open, options);
    if (open.is_relation) choose_edge_features(own, open.label_names, kept, withheld, options);
    // Edges may have a header and no rows, and then have no features either.
    if (open.is_relation && own.parts.edges.table->fields[0].sample.empty()) open.own.reset();
    // A further file may repeat the edges' ends, or a table's references.
    std::set names = open.label_names;
    for (std::size_t column = 0; open.own && column < open.own->table->fields.size(); ++column) {
      const std::string& name = open.own->table->fields[column].name;
      if (!open.inputs.features.empty() && !name.empty() && withheld_.has(*open.own->table, column))
        names.insert(name);
    }
    add_features(open.own, open.inputs, withheld, names, kept, options, own.parts, own.report);
    if (open.own && !kept.empty()) hide_answers(open, own);
    own.options.categories_from = earlier_table(options.categories_from, own.name);
    if (!open.is_relation) return;
    std::erase_if(own.parts.features, [](const FeatureSource& source) {
      const auto* const table = std::get_if<FeatureTable>(&source);
      return table && table->columns.empty();
    });
    bool& has_table = typed_.relations[open.place].has_table;
    has_table = has_table || !own.parts.features.empty();
    if (has_table && (options.drop_duplicates || options.drop_self_loops)) {
      fail(Kind::kInvalid,
           "these edges have features, ids or labels, so each row stays an edge. Leave out "
           "--drop-duplicates and --drop-self-loops, or remove those rows from the file.");
    }
  }

  /// An earlier edge's label is known by the time of a later one.
  std::set<std::size_t> kept_answers(const OpenEntry& open, const ImportOptions& options) const {
    if (!open.is_relation || !open.own || !typed_.relations[open.place].is_timed()) return {};
    if (!options.edge_features || !open.entry->lists_edge_features) return open.answers;
    std::set<std::size_t> kept;
    for (const std::string& name : *options.edge_features) {
      const std::size_t column = find_column(*open.own->table, name, "--edge-features");
      if (open.answers.contains(column)) kept.insert(column);
    }
    return kept;
  }

  /// No example sees any target's answer on its own edge.
  void hide_answers(const OpenEntry& open, TypedPart& relation) {
    for (const FeatureTable::Source& source :
         std::get<FeatureTable>(relation.parts.features[0]).columns) {
      if (source.name.empty()) continue;
      relation.report.note("features", "{} is one, and is hidden on each example's own edge",
                           excerpt(source.name));
      for (TargetPart& target : typed_.targets) {
        if (target.on_edges && target.owner == open.place)
          target.hidden_columns.push_back(source.name);
      }
    }
  }

  /// Withholds the edges' columns that are not to be features.
  static void choose_edge_features(TypedPart& relation, const std::set<std::string>& label_names,
                                   const std::set<std::size_t>& kept, Withheld& withheld,
                                   ImportOptions& options) {
    const EdgeSource& edges = relation.parts.edges;
    const Table& table = *edges.table;
    if (!relation.parts.row_ids) options.id_column = "none";
    const auto is_answer = [&](std::size_t column) {
      const std::string& name = table.fields[column].name;
      return withheld.is_label(table, column) || (!name.empty() && label_names.contains(name));
    };
    if (edges.weight && is_answer(*edges.weight)) {
      fail(Kind::kInvalid,
           "{} of {} holds both a target's labels and the edges' weights, which would show the "
           "model each answer. Pass --weight-column none.",
           table.title(*edges.weight), table.name);
    }
    if (!options.edge_features) {
      if (edges.weight) withheld.add(table, *edges.weight);
      return;
    }
    std::set<std::size_t> wanted;
    for (const std::string& name : *options.edge_features) {
      const std::size_t column = find_column(table, name, "--edge-features");
      if (kept.contains(column)) continue;
      if (withheld.has(table, column) || is_answer(column) ||
          name_means(table.fields[column].name, Meaning::kLabel)) {
        fail(Kind::kInvalid,
             "--edge-features names {} of {}, which holds times, ids, labels or splits.",
             table.title(column), table.name);
      }
      wanted.insert(column);
    }
    std::vector<std::size_t> unused;
    for (std::size_t column = 0; column < table.fields.size(); ++column) {
      if (wanted.contains(column)) continue;
      if (column != edges.weight && !withheld.has(table, column)) unused.push_back(column);
      withheld.add(table, column);
    }
    if (!unused.empty())
      relation.report.note("not used", "{} in {} (--edge-features chooses)",
                           list_columns(table, unused), table.name);
  }

  /// In a typed dataset, the folder of the table that has this name.
  static std::string earlier_table(const std::string& dataset, const std::string& name) {
    if (dataset.empty()) return dataset;
    const Schema schema = parse_manifest(dataset).schema;
    if (!schema.typed()) return dataset;
    const auto found = std::ranges::find(schema.tables, name, &Schema::Table::name);
    if (found == schema.tables.end())
      fail(Kind::kInvalid, "--categories-from is {}, which has no {}.", dataset, excerpt(name));
    return dataset / table_folder(schema, found - schema.tables.begin());
  }

  const SchemaEntries* entries_;
  TypedParts typed_;
  std::vector<OpenEntry> opened_;
  Withheld withheld_;
};

}  // namespace

TypedParts open_entries(const SchemaEntries& entries) {
  return EntryOpener(entries).open();
}

}  // namespace millrace::importers
