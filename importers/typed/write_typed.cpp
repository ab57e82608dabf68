#include "importers/typed/write_typed.h"

#include <boost/algorithm/string/replace.hpp>
#include <deque>

#include "base/text.h"
#include "engine/dataset/typed_layout.h"
#include "importers/typed/write_relation.h"
#include "importers/writers/graph.h"
#include "importers/writers/manifest.h"
#include "importers/writers/splits.h"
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
    schema.tables.push_back({type.name});
  }
  for (const RelationPart& part : typed.relations) {
    const std::uint32_t place = places.emplace_back(schema.relations.size());
    Schema::Relation relation{part.name, static_cast<std::uint32_t>(part.source),
                              static_cast<std::uint32_t>(part.target)};
    if (part.has_table) {
      relation.edge_table = schema.tables.size();
      schema.tables.push_back({part.name, place});
    }
    if (part.reverse) relation.reverse = place + 1;
    if (is_undirected(part)) relation.reverse = place;
    schema.relations.push_back(relation);
    if (relation.reverse == place + 1) {
      schema.relations.push_back(
          {"rev_" + part.name, relation.target, relation.source, place, relation.edge_table});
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
         target.on_edges ? schema.relations[places[target.owner]].edge_table.value_or(0) : type});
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
std::string about_edges(std::string text) {
  for (const std::string words :
       {"every node has", " a node, ", " node without", " nodes without", "unlabelled node"})
    boost::replace_all(
        text, words,
        words == " a node, " ? " an edge, " : boost::replace_all_copy(words, "node", "edge"));
  return text;
}

void add_report(const std::string& entry, const TypedPart& part, bool on_edges, Report& report) {
  for (const auto& [topic, text, unused] : part.report.decisions)
    report.decisions.push_back({topic, on_edges ? about_edges(text) : text, entry});
  for (const std::string& warning : part.report.warnings) report.warn("{}: {}", part.name, warning);
  add_counts(part.report.counts, report.counts);
  report.weighted = report.weighted || part.report.weighted;
}

class TypedWriter {
 public:
  TypedWriter(TypedParts typed, const Work& work)
      : typed_(std::move(typed)), work_(&work), schema_(schema_of(typed_, places_)) {}

  void write(const Destination& out) {
    for (std::size_t type = 0; type < typed_.types.size(); ++type) open_type(type);
    for (RelationPart& relation : typed_.relations) {
      if (relation.has_table) open_table(relation);
    }
    staged_ = stage_dataset(out, disk_needed(), /*typed=*/true);
    DatasetShape total;
    for (std::size_t type = 0; type < typed_.types.size(); ++type) total.nodes += settle(type);
    for (std::size_t relation = 0; relation < typed_.relations.size(); ++relation)
      total.edges += typed_.relations[relation].attempt([&] { return write_edges(relation); });
    for (std::size_t type = 0; type < typed_.types.size(); ++type) {
      if (!scope_of(type).mentions.empty())
        typed_.types[type].attempt([&] { tables_[type].numbering->check_ends(); });
    }
    // Before the features, which take longest, so that a fault here is met early.
    for (std::size_t target = 0; target < typed_.targets.size(); ++target)
      typed_.targets[target].attempt([&] { write_target(target); });
    for (std::size_t table = 0; table < tables_.size(); ++table)
      tables_[table].part->attempt([&] { write_table(table); });
    write_atomically(staged_->path() / "manifest.json", typed_manifest(schema_));
    check_stop(work_->stop);
    total.nodes = std::min(total.nodes, kMaxNodes);  // Each type may have that many.
    commit_dataset(*staged_, total);
  }

  void report_to(Report& report) const {
    for (const NodeTypePart& type : typed_.types)
      add_report("nodes " + type.name, type, /*on_edges=*/false, report);
    for (const RelationPart& relation : typed_.relations) {
      add_report(
          fmt::format("edges {}, from {} to {}", relation.name, typed_.types[relation.source].name,
                      typed_.types[relation.target].name),
          relation, /*on_edges=*/true, report);
    }
    for (std::size_t place = 0; const TargetPart& target : typed_.targets) {
      add_report(fmt::format("target {}, for {}", target.name,
                             schema_.tables[schema_.targets[place++].table].name),
                 target, target.on_edges, report);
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
      if (!target.on_edges && target.owner == type)
        std::ranges::copy(node_tables(target.parts), std::back_inserter(scope.labelled));
    }
    return scope;
  }

  TableWriter& open_table(TypedPart& part) {
    TableWriter& table = tables_.emplace_back();
    table.part = &part;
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
      bytes += rows * each * (relation.reverse ? 2 : 1);
      sorting = std::max(sorting, rows * (each + 2) * (is_undirected(relation) ? 2 : 1));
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
    const std::uint64_t edges = write_relation(part, *tables_[part.source].numbering,
                                               *tables_[part.target].numbering, folders, *work_);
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

  void write_target(std::size_t place) {
    TargetPart& target = typed_.targets[place];
    const std::size_t table = schema_.targets[place].table;
    const Numbering& numbering = *tables_[table].numbering;
    const Path folder = made(target_folder(place));
    Labels labels =
        write_labels(target.parts.labels, numbering, target.options, folder, *work_, target.report);
    if (labels.of_node.empty())
      fail(Kind::kInvalid, "the column of labels is empty. Pass --label-column none.");
    std::optional<EdgeRows> edges;
    if (target.on_edges) {
      const RelationPart& relation = typed_.relations[target.owner];
      edges = {staged_->path() / table_folder(schema_, table),
               &tables_[relation.source].numbering->ids(),
               &tables_[relation.target].numbering->ids(), is_undirected(relation)};
    }
    const DatasetShape shape{
        .nodes = numbering.ids().size(),
        .classes = labels.class_names.size(),
        .splits = write_splits(target.parts, numbering, labels, target.options, folder, *work_,
                               target.report, edges ? &*edges : nullptr),
        .task = labels.task};
    write_manifest(folder, shape, target.parts,
                   {.ids = {0, "", ""},
                    .class_names = std::move(labels.class_names),
                    .target_offsets = labels.target_offsets});
    write_meta(folder, shape);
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
  std::vector<std::uint32_t> places_;
  Schema schema_;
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
