#include "importers/typed/write_typed.h"

#include <boost/algorithm/string/replace.hpp>
#include <deque>

#include "base/text.h"
#include "engine/dataset/typed_layout.h"
#include "importers/typed/write_relation.h"
#include "importers/typed/write_target.h"
#include "importers/writers/graph.h"
#include "importers/writers/manifest.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

void check_count(std::size_t count, std::size_t most, std::string_view things) {
  if (count > most)
    fail(Kind::kInvalid, "there are {} {}, and the limit is {}.", count, things, most);
}

void claim(const std::string& name, std::set<std::string>& names, std::string_view others) {
  if (name.size() > kLongestName || !is_utf8(name) ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    fail(Kind::kInvalid, "{} is no name. A name is one line of UTF-8, of at most {} bytes.",
         excerpt(name), kLongestName);
  }
  if (!names.insert(name).second)
    fail(Kind::kInvalid, "{} is the name of another {}. Rename one.", excerpt(name), others);
}

/// Adds the reverses and the tables of edges. `places` gets each relation's place among them all.
Schema schema_of(const TypedParts& typed, std::vector<std::uint32_t>& places) {
  constexpr std::string_view kOthers = "type, relation, reference or reverse";
  Schema schema{{}, {}, {}};
  std::set<std::string> names;
  for (const NodeTypePart& type : typed.types) {
    type.attempt([&] { claim(type.name, names, kOthers); });
    schema.tables.push_back({type.name, {}, type.is_timed()});
  }
  for (const RelationPart& part : typed.relations) {
    const std::uint32_t place = places.emplace_back(schema.relations.size());
    Schema::Relation relation{part.name, static_cast<std::uint32_t>(part.source),
                              static_cast<std::uint32_t>(part.target)};
    relation.timed = part.is_timed();
    relation.reference = part.referrer.has_value();
    if (part.has_table) {
      relation.edge_table = schema.tables.size();
      schema.tables.push_back({part.name, place, typed.has_times(part)});
    }
    if (part.reverse) relation.reverse = place + 1;
    if (is_undirected(part)) relation.reverse = place;
    schema.relations.push_back(relation);
    if (relation.reverse == place + 1) {
      schema.relations.push_back({"rev_" + part.name, relation.target, relation.source, place,
                                  relation.edge_table, relation.timed});
    }
    for (const Schema::Relation& added : std::span(schema.relations).subspan(place))
      part.attempt([&] { claim(added.name, names, kOthers); });
  }
  names.clear();
  for (const TargetPart& target : typed.targets) {
    target.attempt([&] { claim(target.name, names, "target"); });
    const auto type = static_cast<std::uint32_t>(target.owner);
    schema.targets.push_back(
        {target.name,
         target.on_edges ? schema.relations[places[target.owner]].edge_table.value_or(0) : type,
         target.has_examples()});
  }
  check_count(typed.types.size(), kMaxNodeTypes, "node types");
  check_count(schema.relations.size(), kMaxRelations, "relations, with references and reverses");
  check_count(schema.targets.size(), kMaxTargets, "targets");
  return schema;
}

void add_counts(const Counts& more, Counts& counts) {
  for (const auto field :
       {&Counts::edges_read, &Counts::reverse_edges_added, &Counts::duplicates_dropped,
        &Counts::duplicates_kept, &Counts::self_loops_dropped, &Counts::self_loops_kept,
        &Counts::nodes_without_features, &Counts::cells_filled, &Counts::unlabelled_nodes})
    counts.*field += more.*field;
}

/// The writers call each row a node.
std::string about(const std::string& rows, std::string text) {
  if (rows == "node") return text;
  for (const std::string words :
       {"every node has", " a node, ", " node without", " nodes without", "unlabelled node"})
    boost::replace_all(
        text, words,
        words == " a node, " ? " an " + rows + ", " : boost::replace_all_copy(words, "node", rows));
  return text;
}

void add_report(const std::string& entry, const TypedPart& part, const std::string& rows,
                Report& report) {
  for (const auto& [topic, text, unused] : part.report.decisions)
    report.decisions.push_back({topic, about(rows, text), entry});
  for (const std::string& warning : part.report.warnings) report.warn("{}: {}", part.name, warning);
  add_counts(part.report.counts, report.counts);
  report.weighted = report.weighted || part.report.weighted;
}

class TypedWriter {
 public:
  TypedWriter(TypedParts typed, const Work& work)
      : typed_(std::move(typed)),
        work_(&work),
        beside_times_(work),
        schema_(schema_of(typed_, places_)),
        type_ranges_(typed_.types.size()),
        relation_ranges_(typed_.relations.size()) {}

  void write(const Destination& out) {
    for (std::size_t type = 0; type < typed_.types.size(); ++type) open_type(type);
    for (RelationPart& relation : typed_.relations) {
      if (relation.has_table) open_table(relation);
    }
    staged_ = stage_dataset(out, disk_needed(), /*typed=*/true);
    DatasetShape total;
    for (std::size_t type = 0; type < typed_.types.size(); ++type) total.nodes += settle(type);
    read_times();
    for (std::size_t relation = 0; relation < typed_.relations.size(); ++relation)
      total.edges += typed_.relations[relation].attempt([&] { return write_edges(relation); });
    for (std::size_t type = 0; type < typed_.types.size(); ++type) {
      if (!scope_of(type).mentions.empty())
        typed_.types[type].attempt([&] { tables_[type].numbering->check_ends(); });
    }
    // Before the features, which take longest, so that a fault here is met early.
    for (std::size_t target = 0; target < typed_.targets.size(); ++target)
      typed_.targets[target].attempt([&] { write_labels_of(target); });
    if (times_) schema_.times = span_of(std::exchange(times_, {})->unit());
    for (std::size_t table = 0; table < tables_.size(); ++table)
      tables_[table].part->attempt([&] { write_table(table); });
    write_atomically(staged_->path() / "manifest.json", typed_manifest(schema_));
    check_stop(work_->stop);
    total.nodes = std::min(total.nodes, kMaxNodes);  // Each type may have that many.
    commit_dataset(*staged_, total);
  }

  void report_to(Report& report) const {
    for (const NodeTypePart& type : typed_.types)
      add_report("nodes " + type.name, type, "node", report);
    for (const RelationPart& relation : typed_.relations) {
      add_report(
          fmt::format("edges {}, from {} to {}", relation.name, typed_.types[relation.source].name,
                      typed_.types[relation.target].name),
          relation, "edge", report);
    }
    for (std::size_t place = 0; const TargetPart& target : typed_.targets) {
      const char* const rows = target.has_examples() ? "example" : "node";
      add_report(fmt::format("target {}, for {}", target.name,
                             schema_.tables[schema_.targets[place++].table].name),
                 target, target.on_edges ? "edge" : rows, report);
    }
  }

 private:
  /// A node type, or a relation's table of edges.
  struct TableWriter {
    TypedPart* part = nullptr;
    std::unique_ptr<FeatureWriter> features;
    std::unique_ptr<Numbering> numbering;
    Parts rows;  ///< For edges: the relation's parts but for its edges, with the number of rows.
  };

  Path made(const Path& folder) const {
    create_folder(staged_->path() / folder);
    return staged_->path() / folder;
  }

  TypeScope scope_of(std::size_t type) const {
    TypeScope scope{.name = typed_.types[type].name,
                    .is_open = typed_.types[type].is_open,
                    .types = typed_.types.size()};
    for (const RelationPart& relation : typed_.relations) {
      const EdgeSource& edges = relation.parts.edges;
      if (relation.source == type && !relation.referrer)
        scope.mentions.push_back({edges.table, edges.src});
      if (relation.target == type) {
        scope.mentions.push_back(
            {edges.table, edges.dst, relation.referrer ? &relation.options.missing : nullptr});
      }
    }
    for (const TargetPart& target : typed_.targets) {
      if (target.on_edges || target.owner != type) continue;
      std::ranges::copy(node_tables(target.parts), std::back_inserter(scope.labelled));
    }
    return scope;
  }

  TableWriter& open_table(TypedPart& part) {
    TableWriter& table = tables_.emplace_back();
    table.part = &part;
    part.options.keeps_columns_raw = typed_.time_unit.has_value();
    table.features = part.attempt([&] {
      return std::make_unique<FeatureWriter>(part.parts.features, part.options, *work_,
                                             part.report);
    });
    return table;
  }

  void open_type(std::size_t place) {
    NodeTypePart& type = typed_.types[place];
    open_table(type).numbering = type.attempt([&] {
      return std::make_unique<Numbering>(type.parts, type.options, *work_, type.report,
                                         scope_of(place));
    });
  }

  /// The dataset, and the scratch file in which the largest relation is sorted.
  std::uint64_t disk_needed() const {
    std::uint64_t bytes = 0;
    std::uint64_t sorting = 0;
    for (const RelationPart& relation : typed_.relations) {
      const EdgeSource& edges = relation.parts.edges;
      const std::uint64_t rows = std::min(edges.table->estimated_rows, kMaxEdges);
      const std::uint64_t each = 4 + (edges.weight ? 8 : 0) + (relation.has_table ? 8 : 0);
      // A time is stored each way, in any table, and as it was read.
      const bool timed = typed_.has_times(relation);
      bytes += rows * (each * (relation.reverse ? 2 : 1) + (timed ? 8 : 0) +
                       (relation.is_timed() ? 24 : 0));
      sorting =
          std::max(sorting, rows * (timed ? 24 : each + 2) * (is_undirected(relation) ? 2 : 1));
    }
    for (const TableWriter& table : tables_) {
      std::uint64_t rows = table.numbering ? table.numbering->known_size().value_or(0) : 0;
      for (const NodeTable* nodes : node_tables(table.part->parts))
        rows = std::max(rows, nodes->table->estimated_rows);
      bytes += table.features->bytes(rows) + capped_product({rows, 4 + 8 + 4});
    }
    return bytes + sorting - std::min(sorting, work_->memory / 2);
  }

  std::uint64_t settle(std::size_t place) {
    NodeTypePart& type = typed_.types[place];
    Numbering& numbering = *tables_[place].numbering;
    return type.attempt([&] {
      numbering.settle(staged_->path() / "numbering");
      const std::uint64_t nodes = numbering.ids().size();
      if (nodes == 0) {
        fail(Kind::kInvalid,
             "there is no such node: the type has no file, and no edge or reference names one.");
      }
      // No writer reads a table that has only ids, so its repeats are looked for here.
      for (const FeatureSource& source : type.parts.features) {
        const auto* const table = std::get_if<FeatureTable>(&source);
        if (table && table->nodes.id_column && table->columns.empty()) {
          numbering.for_each_node(table->nodes, {}, Order::kRows,
                                  [](const Rows& /*rows*/, std::span<const NodeId> /*nodes*/) {});
        }
      }
      type.report.note("nodes", "{}", commas(nodes));
      return nodes;
    });
  }

  /// Returns the edges of the relation and of its reverse.
  std::uint64_t write_edges(std::size_t index) {
    RelationPart& part = typed_.relations[index];
    const std::uint32_t place = places_[index];
    const Schema::Relation& relation = schema_.relations[place];
    RelationFolders folders{made(relation_folder(place)), {}, {}};
    if (relation.reverse == place + 1) folders.reverse = made(relation_folder(place + 1));
    if (relation.edge_table) folders.table = made(table_folder(schema_, *relation.edge_table));
    const auto [edges, range] = write_relation(
        part, *tables_[part.source].numbering, *tables_[part.target].numbering,
        times_ ? std::optional(times_->of_relation(index)) : std::nullopt, folders, beside_times_);
    relation_ranges_[index] = range;
    if (part.is_timed()) note_range(range, times_->unit(), part.report);
    if (relation.edge_table) {
      TableWriter& table = tables_[*relation.edge_table];
      table.rows = part.parts;
      table.rows.edges = {};
      table.rows.nodes =
          Stated{part.report.counts.edges_read, part.parts.edges.table->name + " has rows for"};
      table.numbering = std::make_unique<Numbering>(table.rows, part.options, *work_, part.report,
                                                    TypeScope{part.name});
    }
    return folders.reverse ? 2 * edges : edges;
  }

  /// Also writes the node types' times.bin.
  void read_times() {
    if (!typed_.time_unit) return;
    const TimeUnit unit = *typed_.time_unit;
    std::vector<Numbering*> numberings(typed_.types.size());
    for (std::size_t type = 0; type < numberings.size(); ++type)
      numberings[type] = tables_[type].numbering.get();
    times_ = std::make_unique<DatasetTimes>(typed_, unit, numberings, staged_->path(), *work_);
    beside_times_.memory -= std::min(times_->bytes(), work_->memory / 4 * 3);
    for (std::size_t type = 0; type < numberings.size(); ++type) {
      const std::span times = times_->of_type(type);
      if (times.empty()) continue;
      for (const Time time : times) type_ranges_[type].add(time);
      const OutputFile file(made(table_folder(schema_, type)) / arrays::kRowTimes.file);
      file.write(0, times);
      file.sync();
    }
  }

  /// The times of its examples count only in a dataset that has no others.
  TimeSpan span_of(TimeUnit unit) const {
    TimeRange range;
    for (const auto* const ranges : {&type_ranges_, &relation_ranges_}) {
      for (const TimeRange each : *ranges) range.add(each);
    }
    if (range.empty()) range = example_range_;
    return range.empty() ? TimeSpan{unit} : TimeSpan{unit, range.first, range.last};
  }

  void write_labels_of(std::size_t place) {
    TargetPart& target = typed_.targets[place];
    const std::size_t table = schema_.targets[place].table;
    const Path rows = staged_->path() / table_folder(schema_, table);
    TargetScope scope{
        .typed = &typed_, .rows = tables_[table].numbering.get(), .times = times_.get()};
    if (target.on_edges) {
      const RelationPart& relation = typed_.relations[target.owner];
      scope.edges = {rows, &tables_[relation.source].numbering->ids(),
                     &tables_[relation.target].numbering->ids(), is_undirected(relation)};
    }
    if (schema_.tables[table].timed) scope.row_times = rows / arrays::kRowTimes.file;
    if (const std::optional<EventSource>& events = target.events)
      scope.events = (events->on_edges ? relation_ranges_ : type_ranges_)[events->place];
    example_range_.add(write_target(target, scope, made(target_folder(place)), beside_times_));
  }

  void write_table(std::size_t place) {
    const TableWriter& table = tables_[place];
    const Path folder = made(table_folder(schema_, place));
    const NodeIds& ids = table.numbering->ids();
    const ManifestEntries entries{
        .ids = write_original_ids(ids, folder, table.part->report),
        .features = table.features->write(ids.size(), table.numbering.get(), folder)};
    const DatasetShape shape{.nodes = ids.size(),
                             .feature_dim = entries.features.width,
                             .feature_type = entries.features.type};
    write_manifest(folder, shape, table.part->parts, entries);
    write_meta(folder, shape);
  }

  TypedParts typed_;
  const Work* work_;
  Work beside_times_;  ///< With the memory that the nodes' times leave.
  std::vector<std::uint32_t> places_;
  Schema schema_;
  std::vector<TimeRange> type_ranges_;
  std::vector<TimeRange> relation_ranges_;
  TimeRange example_range_;
  std::unique_ptr<DatasetTimes> times_;
  std::deque<TableWriter> tables_;  ///< As the schema's.
  std::unique_ptr<StagedFolder> staged_;
};

}  // namespace

void write_typed(TypedParts typed, const Destination& out, const Work& work, Report& report) {
  TypedWriter writer(std::move(typed), work);
  writer.write(out);
  writer.report_to(report);
}

}  // namespace millrace::importers
