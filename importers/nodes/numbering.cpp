#include "importers/nodes/numbering.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "importers/nodes/similar_ids.h"
#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/tables/column_names.h"

namespace millrace::importers {
namespace {

/// The tables that say something of their nodes, as a list of a split's nodes does not.
std::vector<const NodeTable*> node_tables(const Parts& parts) {
  std::vector<const NodeTable*> tables;
  const auto add = [&](const NodeTable& nodes) {
    if (std::ranges::count(tables, nodes.table, &NodeTable::table) == 0) tables.push_back(&nodes);
  };
  for (const FeatureSource& source : parts.features) {
    if (const auto* features = std::get_if<FeatureTable>(&source)) add(features->nodes);
  }
  if (const auto* labels = std::get_if<LabelTable>(&parts.labels)) add(labels->nodes);
  if (const auto* targets = std::get_if<TargetTable>(&parts.labels)) add(targets->nodes);
  for (const SplitRule& rule : parts.splits) {
    if (!rule.lists_nodes) add(rule.nodes);
  }
  return tables;
}

bool names_a_total(const Cell& id) {
  const std::string name = simplified(to_text(id));
  return name == "total" || name == "totals" || name == "grandtotal" || name == "sum";
}

float weight_of(const Rows& rows, std::size_t column, std::size_t row) {
  const Cell cell = rows.columns[column].at(row);
  const auto weight = static_cast<float>(to_number(cell, rows.decimal_mark).value_or(NAN));
  if (!std::isfinite(weight)) {
    const std::string text = to_text(cell);
    rows.refuse(row, "the weight {} is no finite number. {}, or pass --weight-column none.",
                excerpt(text),
                text.find_first_of(".,") != std::string::npos && looks_numeric(text)
                    ? "Pass --decimal-mark point or comma"
                    : "Mend that row");
  }
  return weight + 0.0F;  // Turns -0 into 0.
}

void require_row_each(const Table& table, std::uint64_t total, std::uint64_t nodes) {
  if (total != nodes) {
    fail(Kind::kInvalid,
         "{} has {} and no column of ids, but there are {}.\nGive it a row for each node, in "
         "order, or a column of ids.{}",
         table.name, counted(total, "row"), counted(nodes, "node"),
         total == nodes + 1 ? " If its first row is a header, pass --node-header yes." : "");
  }
}

[[noreturn]] void refuse_repeat(const Table& table, const Rows& rows, std::size_t column,
                                std::size_t row) {
  rows.refuse(
      row, "node {} has another row too. Keep one row for each node.{}",
      excerpt(to_text(rows.columns[column].at(row))),
      table.may_have_header ? " If the first is pandas' header, pass --node-header yes." : "");
}

/// A block is its edges' sources, then their targets, and then any weights.
Edges edges_of(int thread, std::span<const std::uint32_t> block, bool weighted) {
  const std::size_t count = block.size() / (weighted ? 3 : 2);
  return {thread,
          block.first(count),
          block.subspan(count, count),
          {reinterpret_cast<const float*>(block.data() + 2 * count), weighted ? count : 0}};
}

}  // namespace

Numbering::Numbering(const Parts& parts, const ImportOptions& options, const Work& work,
                     Report& report)
    : parts_(&parts), options_(&options), work_(&work), report_(&report) {
  const EdgeSource& edges = parts.edges;
  const auto cells_for = [&](std::initializer_list<const Field*> columns) {
    return IdCells{options.id_type.value_or(id_type_of(columns)), options.id_type.has_value()};
  };
  const IdCells cells =
      cells_for({&edges.table->fields[edges.src], &edges.table->fields[edges.dst]});
  if (const auto& listed = parts.row_ids) {
    const std::size_t column = listed->id_column.value_or(0);
    work.progress->begin("reading the nodes' ids");
    const IdCells own = listed->ids_are_text && !options.id_type
                            ? IdCells{IdType::kText, true}
                            : cells_for({&listed->table->fields[column]});
    ids_ = listed_ids(*listed->table, column, own, work);
    report.note("ids", "each row's is in {}", listed->table->name);
  }
  const std::optional<Stated> count = count_rows();
  if (!count) {
    if (options.first_id)
      fail(Kind::kInvalid,
           "--first-id gives the id of an array's first row, and these files name their nodes by "
           "id. Leave it out, or add --nodes.");
    auto gathered = std::make_unique<GatheredIds>(cells, work.memory);
    gathered_ = gathered.get();
    ids_ = std::move(gathered);
    return;
  }
  const std::string why = fmt::format("{} {}", count->by, counted(count->number, "node"));
  if (count->number == 0 || count->number > kMaxNodes)
    fail(Kind::kInvalid, "{}, and a graph has from 1 to {}.", why, commas(kMaxNodes));
  const IdCells numbers{IdType::kInteger, true};
  rows_ = counted_ids(0, count->number, why, numbers);
  if (edges.rows_from) edge_rows_ = counted_ids(*edges.rows_from, count->number, why, numbers);
  if (ids_) return;
  if (cells.type == IdType::kText && !edges.rows_from) {
    fail(Kind::kInvalid,
         "{} calls its nodes by name, but {}, known only by their order.\nPass --node-ids with a "
         "file of each row's name.",
         edges.table->name, why);
  }
  ids_ =
      counted_ids(options.first_id.value_or(parts.first_id.value_or(edges.rows_from.value_or(0))),
                  count->number, why, cells);
}

/// The number of nodes, if a flag or file states it or some part has a row for each. They must
/// agree.
std::optional<Stated> Numbering::count_rows() const {
  std::vector<Stated> counts;
  if (options_->nodes) counts.push_back({*options_->nodes, "--nodes says"});
  if (parts_->nodes) counts.push_back(*parts_->nodes);
  if (const auto& listed = parts_->row_ids)
    counts.push_back({ids_->size(), listed->table->name + " lists"});
  for (const FeatureSource& source : parts_->features) {
    if (const auto* array = std::get_if<Array>(&source); array && !array->shape.empty())
      counts.push_back({array->shape[0], array->name + " has rows for"});
    if (const auto* sparse = std::get_if<SparseFeatures>(&source))
      counts.push_back({sparse->rows, "the sparse features have rows for"});
  }
  for (const NodeTable* nodes : node_tables(*parts_)) {
    // Any others are counted as they are read.
    if (nodes->id_column || !counts.empty()) continue;
    work_->progress->begin("counting the nodes");
    counts.push_back({nodes->table->count_rows(*work_), nodes->table->name + " has rows for"});
  }
  if (counts.empty()) return std::nullopt;
  for (const Stated& other : counts) {
    if (other.number == counts[0].number) continue;
    fail(Kind::kInvalid,
         "{} {}, but {} {}. Are they from the same graph? An array needs a row for each node, in "
         "its first dimension.",
         counts[0].by, counted(counts[0].number, "node"), other.by, commas(other.number));
  }
  return counts[0];
}

std::optional<std::uint64_t> Numbering::known_size() const {
  return gathered_ ? std::nullopt : std::optional(ids_->size());
}

std::uint64_t Numbering::expected_edges() const {
  return gathered_ ? report_->counts.edges_read : parts_->edges.table->estimated_rows;
}

void Numbering::settle(const Path& scratch_file) {
  if (!gathered_) return;
  try {
    gather(scratch_file);
  } catch (const NameAmongIntegers&) {
    spool_.reset();
    spooled_ = {};
    ids_.reset();
    auto as_names = std::make_unique<GatheredIds>(IdCells{IdType::kText}, work_->memory);
    gathered_ = as_names.get();
    ids_ = std::move(as_names);
    gather(scratch_file);
  }
}

void Numbering::gather(const Path& scratch_file) {
  Spool& spool = spool_.emplace(scratch_file, work_->memory / 4);
  read_edges([&](const Rows& rows, std::size_t column,
                 std::span<NodeId> keys) { gathered_->gather(rows, column, keys); },
             [&](int /*thread*/, std::span<std::uint32_t> block) {
               spool.push(spooled_, std::as_bytes(block));
             });
  const GatheredIds::Extent of_edges = gathered_->extent();
  if (of_edges.count == 0) fail(Kind::kInvalid, "{} holds no edges.", parts_->edges.table->name);
  for (const NodeTable* nodes : node_tables(*parts_)) gather_table(*nodes, of_edges);
  work_->progress->begin("numbering the nodes");
  gathered_->seal();
  check_edge_count();
  ask_about_similar_ids(gathered_->names(), of_edges.count, *report_);
}

void Numbering::gather_table(const NodeTable& nodes, const GatheredIds::Extent& of_edges) {
  const Table& table = *nodes.table;
  const std::size_t column = nodes.id_column.value_or(0);
  const std::uint64_t before = gathered_->extent().count;
  work_->progress->begin("reading the nodes' ids");
  std::atomic<std::uint64_t> total_ends_at = 0;
  std::atomic<bool> first_is_new = false;
  const std::uint64_t rows =
      table.scan(std::array{column}, Order::kAny, *work_, [&](const Rows& some) {
        std::vector<std::uint32_t> keys(some.count);
        gathered_->gather(some, 0, keys);
        if (some.first == 0 && some.count > 0) {
          first_is_new =
              gathered_->type() == IdType::kText ? keys[0] >= of_edges.count : of_edges.least > 0;
        }
        if (some.count > 0 && names_a_total(some.columns[0].at(some.count - 1)))
          total_ends_at = some.first + some.count;
      });
  const std::uint64_t matched = rows - (gathered_->extent().count - before);
  if (table.may_have_header && first_is_new) {
    fail(Kind::kInvalid,
         "the first row of {} may be the numbers that pandas gives its columns, since no edge has "
         "its node. Pass --node-header yes or --node-header no.",
         table.name);
  }
  if (total_ends_at == rows && matched < rows) {
    report_->ask(Ambiguity::kTotalsRow,
                 fmt::format("the last row of {} seems to hold totals.", table.name),
                 "If it does, remove it. If it is a node");
  }
  ask_about_unmatched(nodes, rows, matched, of_edges);
}

void Numbering::ask_about_unmatched(const NodeTable& nodes, std::uint64_t rows,
                                    std::uint64_t matched,
                                    const GatheredIds::Extent& of_edges) const {
  const Table& table = *nodes.table;
  const std::size_t column = nodes.id_column.value_or(0);
  const GatheredIds::Extent all = gathered_->extent();
  // Either side may have nodes of its own, but hardly both.
  const bool few_match = 2 * matched < std::min(rows, of_edges.count) ||
                         (2 * matched < rows && 10 * matched < 9 * of_edges.count);
  if (few_match || matched == 0) {
    const EdgeSource& edges = parts_->edges;
    const auto example = [](const Field& field) {
      return excerpt(field.sample.empty() ? "" : field.sample[0]);
    };
    const std::string text = fmt::format(
        "only {} of the {} in {} of {} are among the edges' ids: it has {} where they have {}.",
        commas(matched), counted(rows, "id"), table.title(column), table.name,
        example(table.fields[column]), example(edges.table->fields[edges.src]));
    const std::string advice =
        fmt::format("Spell the ids alike in both, {}or name the column of ids with --id-column.",
                    gathered_->type() == IdType::kText && !is_mostly_text(table.fields[column])
                        ? "pass --id-type integer if all are numbers, "
                        : "");
    if (matched == 0) fail(Kind::kInvalid, "{}\n{}", text, advice);
    report_->ask(Ambiguity::kUnmatchedIds, text, advice + " If the others have no edges");
  } else if (rows + 1 == all.count && all.count == all.largest - all.least + 1 &&
             (all.least + 1 == of_edges.least) != (all.largest == of_edges.largest + 1)) {
    report_->ask(
        Ambiguity::kUnmatchedIds,
        fmt::format("the edges' ids run from {} to {}, and those of {} seem to be off by one.",
                    of_edges.least, of_edges.largest, table.name),
        "If one file counts from 0 and the other from 1, make them count alike. If they "
        "already do");
  }
}

void Numbering::read_edges(const Translate& translate,
                           const std::function<void(int, std::span<std::uint32_t>)>& visit) {
  const EdgeSource& edges = parts_->edges;
  std::vector columns{edges.src, edges.dst};
  if (edges.weight) columns.push_back(*edges.weight);
  for (const std::size_t column : columns) {
    if (!edges.table->fields[column].has_lists) continue;
    fail(Kind::kInvalid,
         "{} of {} holds lists, and a row must be one edge. Use DataFrame.explode first.",
         edges.table->title(column), edges.table->name);
  }
  const std::size_t width = columns.size();
  if (edges.direction) columns.push_back(*edges.direction);
  edges.table->comments_passed = 0;
  std::vector<std::vector<std::uint32_t>> blocks(work_->threads);
  work_->progress->begin("reading the edges");
  report_->counts.edges_read =
      edges.table->scan(columns, Order::kAny, *work_, [&](const Rows& rows) {
        std::vector<std::uint32_t>& block = blocks[rows.thread];
        block.resize(width * rows.count);
        if (edges.direction) require_one_direction(edges, rows, width);
        for (const std::size_t end : {0, 1})
          translate(rows, end, std::span(block).subspan(end * rows.count, rows.count));
        for (std::size_t row = 0; edges.weight && row < rows.count; ++row) {
          block[2 * rows.count + row] = std::bit_cast<std::uint32_t>(weight_of(rows, 2, row));
        }
        visit(rows.thread, block);
      });
  if (const std::uint64_t lines = edges.table->comments_passed; lines > 0)
    report_->note("edges", "{} among them passed over", counted(lines, "comment"));
}

/// A header that was counted as a row would move every node's row down by one.
void Numbering::refuse_doubtful_header() const {
  const auto is_array = [](const FeatureSource& each) {
    return std::holds_alternative<Array>(each);
  };
  if (parts_->nodes || options_->nodes || std::ranges::any_of(parts_->features, is_array)) return;
  for (const NodeTable* nodes : node_tables(*parts_)) {
    if (nodes->id_column || !nodes->table->may_have_header) continue;
    fail(Kind::kInvalid,
         "the first row of {} may be the numbers that pandas gives its columns, since no edge has "
         "its last row's node. Pass --node-header yes or --node-header no.",
         nodes->table->name);
  }
}

/// Whether row k of a file without ids is taken for the id k, though nothing says so.
bool Numbering::assumes_row_ids() const {
  return gathered_ == nullptr && !parts_->row_ids && !parts_->nodes && !options_->nodes &&
         !options_->first_id;
}

/// For when no edge has the id 0. Ids from 1 would give every node its neighbour's row.
void Numbering::refuse_ids_from_one() const {
  if (!assumes_row_ids() || parts_->edges.rows_from) return;
  for (const NodeTable* nodes : node_tables(*parts_)) {
    if (nodes->id_column &&
        std::ranges::count(nodes->table->fields[*nodes->id_column].sample, "0") > 0)
      return;
  }
  fail(
      Kind::kInvalid,
      "no edge of {} has the id 0, and the nodes' rows have no ids. Pass --first-id 1 if the first "
      "row is node 1, or --first-id 0 if it is node 0.",
      parts_->edges.table->name);
}

void Numbering::check_edge_count() const {
  const EdgeSource& edges = parts_->edges;
  const std::uint64_t read = report_->counts.edges_read;
  if (!options_->edge_text.header) refuse_line_of_counts(edges, read);
  if (!edges.count || edges.count->number == read) return;
  const std::uint64_t stated = edges.count->number;
  const std::string text = fmt::format("{} holds {}, but {} {}.", edges.table->name,
                                       counted(read, "edge"), edges.count->by, commas(stated));
  if (edges.count_binds) {
    fail(Kind::kInvalid, "{}{} Copy it again, or correct the number.", text,
         read < stated ? " It may be cut short." : "");
  }
  // SNAP counts an undirected edge once, even where its file has both directions.
  if (read != 2 * stated) {
    report_->ask(Ambiguity::kEdgeCount, text,
                 read < stated ? "It may be cut short: copy it again. If edges were removed"
                               : "It may be joined to another: copy it again. If edges were added");
  }
}

void Numbering::for_each_edge(const std::function<void(const Edges&)>& visit) {
  const bool weighted = parts_->edges.weight.has_value();
  if (!spool_) {
    const NodeIds& ends = edge_rows_ ? *edge_rows_ : *ids_;
    std::atomic<bool> first_has_edge = false;
    std::atomic<bool> last_has_edge = false;
    read_edges(
        [&](const Rows& rows, std::size_t column, std::span<NodeId> out) {
          ends.find(rows, column, out);
          if (!first_has_edge && std::ranges::count(out, 0) > 0) first_has_edge = true;
          if (!last_has_edge && std::ranges::count(out, static_cast<NodeId>(ends.size() - 1)) > 0)
            last_has_edge = true;
        },
        [&](int thread, std::span<std::uint32_t> block) {
          visit(edges_of(thread, block, weighted));
        });
    check_edge_count();
    if (!last_has_edge) refuse_doubtful_header();
    if (!first_has_edge) refuse_ids_from_one();
    return;
  }
  work_->progress->begin("numbering the edges", spooled_.bytes);
  std::vector<std::vector<std::uint32_t>> blocks(work_->threads);
  Spool& spool = *spool_;
  const auto take = [&](int thread) {
    spool.trim_to(spooled_);
    blocks[thread].resize(spooled_.top.bytes / sizeof(std::uint32_t));
    return spooled_.bytes > 0 &&
           spool.pop(spooled_, std::as_writable_bytes(std::span(blocks[thread]))) > 0;
  };
  run_pipeline(*work_, take, [&](int thread, const InTurn& /*in_turn*/) {
    const std::span block(blocks[thread]);
    const Edges edges = edges_of(thread, block, weighted);
    gathered_->resolve(block.first(2 * edges.src.size()));
    visit(edges);
    work_->progress->advance(block.size_bytes());
  });
  spool_.reset();
}

std::uint64_t Numbering::for_each_node(const NodeTable& nodes, std::vector<std::size_t> columns,
                                       Order order, const NodeVisit& visit, bool may_repeat) const {
  const Table& table = *nodes.table;
  const std::size_t id_at = columns.size();
  if (nodes.id_column) columns.push_back(*nodes.id_column);
  const NodeIds& known = nodes.ids_are_rows && rows_ ? *rows_ : *ids_;
  Bits seen(ids_->size());
  std::atomic<bool> in_order = true;
  const std::uint64_t total = table.scan(columns, order, *work_, [&](const Rows& rows) {
    std::vector<NodeId> found(rows.count);
    if (nodes.id_column) known.find(rows, id_at, found);
    if (!nodes.id_column && rows.first + rows.count > ids_->size()) return;  // Only counted.
    for (std::size_t row = 0; row < rows.count; ++row) {
      if (!nodes.id_column) found[row] = rows.first + row;
      if (found[row] != rows.first + row && in_order) in_order = false;
      if (nodes.id_column && !seen.add(found[row]) && !may_repeat)
        refuse_repeat(table, rows, id_at, row);
    }
    visit(rows, found);
  });
  if (!nodes.id_column) require_row_each(table, total, ids_->size());
  // An array that was saved beside a table often has the table's order, and not that of the ids.
  if (!in_order && !may_repeat && total == ids_->size() && assumes_row_ids()) {
    fail(Kind::kInvalid,
         "{0} is not in the order of its ids, and another file has a row for each node and no "
         "ids.\nPass --node-ids {0} if its rows follow that table's, or --first-id 0 if row k is "
         "node k.",
         table.name);
  }
  return total;
}

}  // namespace millrace::importers
