#include "importers/nodes/numbering.h"

#include <algorithm>

#include "base/text.h"
#include "importers/nodes/similar_ids.h"
#include "importers/sources/columns.h"
#include "importers/tables/column_names.h"

namespace millrace::importers {
namespace {

bool names_a_total(const Cell& id) {
  const std::string name = simplified(to_text(id));
  return name == "total" || name == "totals" || name == "grandtotal" || name == "sum";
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
      row,
      "node {} has another row too. Keep one row for each node, or choose another --id-column.{}",
      excerpt(to_text(rows.columns[column].at(row))),
      table.may_have_header ? " If the first is pandas' header, pass --node-header yes." : "");
}

}  // namespace

std::vector<const NodeTable*> node_tables(const Parts& parts) {
  std::vector<const NodeTable*> tables;
  const auto add = [&](const NodeTable& nodes) {
    if (std::ranges::count(tables, nodes.table, &NodeTable::table) == 0) tables.push_back(&nodes);
  };
  for (const FeatureSource& source : parts.features) {
    if (const auto* features = std::get_if<FeatureTable>(&source)) add(features->nodes);
  }
  if (const NodeTable* const labelled = labelled_rows(parts.labels)) add(*labelled);
  // Those of a target are its examples', and not one for each node.
  if (parts.times && !labelled_rows(parts.labels)) add(parts.times->rows);
  for (const SplitRule& rule : parts.splits) {
    if (!rule.lists_nodes) add(rule.nodes);
  }
  return tables;
}

Numbering::Numbering(const Parts& parts, const ImportOptions& options, const Work& work,
                     Report& report, std::optional<TypeScope> type)
    : parts_(&parts), options_(&options), work_(&work), report_(&report), type_(std::move(type)) {
  const EdgeSource& edges = parts.edges;
  const auto cells_for = [&](const std::vector<const Field*>& columns) {
    return IdCells{options.id_type.value_or(id_type_of(columns)), options.id_type.has_value()};
  };
  cells_ = cells_for(id_fields());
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
    start_gathering();
    return;
  }
  const std::string why = fmt::format("{} {}", count->by, counted(count->number, "node"));
  if (count->number == 0 || count->number > kMaxNodes)
    fail(Kind::kInvalid, "{}, and a graph has from 1 to {}.", why, commas(kMaxNodes));
  const IdCells numbers{IdType::kInteger, true};
  for (const std::int64_t first : {0, 1})
    rows_.at(first) = counted_ids(first, count->number, why, numbers);
  if (ids_) return;
  if (cells_.type == IdType::kText && !edges.rows_from) {
    fail(Kind::kInvalid,
         "{} calls its nodes by name, but {}, known only by their order.\nPass --node-ids with a "
         "file of each row's name.",
         type_ ? "a table" : edges.table->name, why);
  }
  ids_ =
      counted_ids(options.first_id.value_or(parts.first_id.value_or(edges.rows_from.value_or(0))),
                  count->number, why, cells_);
}

/// A table of labels may name nodes that no edge has, unless the type has a table of its own.
std::vector<const NodeTable*> Numbering::tables() const {
  std::vector found = node_tables(*parts_);
  if (!type_) return found;
  for (const NodeTable* nodes : type_->labelled) {
    if ((type_->is_open || !nodes->id_column) &&
        std::ranges::count(found, nodes->table, &NodeTable::table) == 0)
      found.push_back(nodes);
  }
  return found;
}

/// The columns that tell whether ids are numbers or names. The edges' come first.
std::vector<const Field*> Numbering::id_fields() const {
  const EdgeSource& edges = parts_->edges;
  if (!type_) return {&edges.table->fields[edges.src], &edges.table->fields[edges.dst]};
  std::vector<const Field*> fields;
  for (const Mention& mention : type_->mentions) {
    // A reference may spell "nobody" in words.
    if (type_->is_open || !mention.blanks) fields.push_back(&mention.table->fields[mention.column]);
  }
  for (const NodeTable* nodes : tables()) {
    if (nodes->id_column) fields.push_back(&nodes->table->fields[*nodes->id_column]);
  }
  return fields;
}

void Numbering::start_gathering() {
  ids_.reset();
  auto gathered = std::make_unique<GatheredIds>(cells_, work_->memory / (type_ ? type_->types : 1));
  if (type_ && !type_->is_open) {
    gathered->explain_absence(fmt::format(
        "is not in {}, which lists all of {}.\nAre both from the same export, and is this the "
        "right "
        "column and type? Add the missing rows, or remove those that name them. To make nodes of "
        "such ids, with missing features, pass --accept unmatched-ids.",
        tables().front()->table->name, excerpt(type_->name)));
  }
  gathered_ = gathered.get();
  ids_ = std::move(gathered);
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
  for (const NodeTable* nodes : tables()) {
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
    cells_ = {IdType::kText};
    start_gathering();
    gather(scratch_file);
  }
}

void Numbering::gather(const Path& scratch_file) {
  type_ ? gather_mentions() : spool_edges(scratch_file);
  const GatheredIds::Extent of_edges = gathered_->extent();
  for (const NodeTable* nodes : tables()) gather_table(*nodes, of_edges);
  work_->progress->begin("numbering the nodes");
  gathered_->seal();
  if (!type_) check_edge_count(parts_->edges, *options_, *report_);
  ask_about_similar_ids(gathered_->names(), of_edges.count, *report_);
}

void Numbering::spool_edges(const Path& scratch_file) {
  Spool& spool = spool_.emplace(scratch_file, work_->memory / 4);
  read_edges(
      parts_->edges,
      [&](const Rows& rows, std::size_t column, std::span<NodeId> keys) {
        gathered_->gather(rows, column, keys);
      },
      *work_, *report_,
      [&](const Rows& /*rows*/, std::span<std::uint32_t> block) {
        spool.push(spooled_, std::as_bytes(block));
      });
  if (report_->counts.edges_read == 0)
    fail(Kind::kInvalid, "{} holds no edges.", parts_->edges.table->name);
}

void Numbering::gather_mentions() {
  if (!type_ || !type_->is_open) return;
  for (const Mention& mention : type_->mentions) {
    work_->progress->begin("reading the ids of " + type_->name);
    mention.table->scan(std::array{mention.column}, Order::kAny, *work_, [&](const Rows& all) {
      Rows filled;
      if (mention.blanks) keep_filled(all, *mention.blanks, filled);
      const Rows& rows = mention.blanks ? filled : all;
      std::vector<std::uint32_t> keys(rows.count);
      gathered_->gather(rows, 0, keys);
    });
  }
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
  if (table.may_have_header && first_is_new && of_edges.count > 0) {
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
  if (of_edges.count > 0) ask_about_unmatched(nodes, rows, matched, of_edges);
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
    const auto example = [](const Field& field) {
      return excerpt(field.sample.empty() ? "" : field.sample[0]);
    };
    const std::string text = fmt::format(
        "only {} of the {} in {} of {} are among the edges' ids: it has {} where they have {}.",
        commas(matched), counted(rows, "id"), table.title(column), table.name,
        example(table.fields[column]), example(*id_fields().front()));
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

/// A header that was counted as a row would move every node's row down by one.
void Numbering::refuse_doubtful_header() const {
  const auto is_array = [](const FeatureSource& each) {
    return std::holds_alternative<Array>(each);
  };
  if (parts_->nodes || options_->nodes || std::ranges::any_of(parts_->features, is_array)) return;
  for (const NodeTable* nodes : tables()) {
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
  for (const NodeTable* nodes : tables()) {
    if (nodes->id_column &&
        std::ranges::count(nodes->table->fields[*nodes->id_column].sample, "0") > 0)
      return;
  }
  if (type_) {
    // Among many types, some node 0 is likely to have no edge by chance.
    report_->warn(
        "no edge has the id 0 of {}, whose rows have no ids. If the first row is node 1, pass "
        "--first-id 1.",
        excerpt(type_->name));
    return;
  }
  fail(
      Kind::kInvalid,
      "no edge of {} has the id 0, and the nodes' rows have no ids. Pass --first-id 1 if the first "
      "row is node 1, or --first-id 0 if it is node 0.",
      parts_->edges.table->name);
}

std::vector<std::uint32_t> Numbering::keep_filled(const Rows& rows,
                                                  const std::vector<std::string>& blanks,
                                                  Rows& filled) const {
  const bool has_names = ids_->type() == IdType::kText;
  const auto is_blank = [&](const Cell& cell) {
    if (is_empty(cell) ||
        (!blanks.empty() && std::ranges::count(blanks, category_of(cell, rows.decimal_mark)) > 0))
      return true;
    const auto* const text = std::get_if<std::string_view>(&cell);
    if (!text) return false;
    return has_names ? !cells_.is_certain && marks_missing(*text) : is_missing(cell);
  };
  filled = {
      rows.thread,    rows.first,       0, std::vector<Column>(1), rows.decimal_mark, rows.file,
      rows.has_lines, rows.first_place, {}};
  std::vector<std::uint32_t> kept;
  for (std::uint32_t row = 0; row < rows.count; ++row) {
    if (is_blank(rows.columns[0].at(row))) continue;
    kept.push_back(row);
    filled.columns[0].add(rows.columns[0].exact(row));
    filled.offsets.push_back(rows.offsets.empty() ? row : rows.offsets[row]);
  }
  filled.count = kept.size();
  return kept;
}

void Numbering::find_ends(const Rows& rows, std::size_t column,
                          std::optional<std::int64_t> rows_from, std::span<NodeId> out) {
  (rows_from && !gathered_ ? *rows_.at(*rows_from) : *ids_).find(rows, column, out);
  if (gathered_) return;
  if (!first_has_edge_ && std::ranges::count(out, 0) > 0) first_has_edge_ = true;
  if (!last_has_edge_ && std::ranges::count(out, static_cast<NodeId>(ids_->size() - 1)) > 0)
    last_has_edge_ = true;
}

void Numbering::check_ends() const {
  if (!last_has_edge_) refuse_doubtful_header();
  if (!first_has_edge_) refuse_ids_from_one();
}

void Numbering::for_each_edge(const EdgeVisit& visit) {
  const EdgeSource& source = parts_->edges;
  const bool weighted = source.weight.has_value();
  if (!spool_) {
    read_edges(
        source,
        [&](const Rows& rows, std::size_t column, std::span<NodeId> out) {
          find_ends(rows, column, source.rows_from, out);
        },
        *work_, *report_,
        [&](const Rows& rows, std::span<std::uint32_t> block) {
          visit(edges_of(rows.thread, block, weighted));
        });
    check_edge_count(source, *options_, *report_);
    check_ends();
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

std::span<const NodeId> Numbering::reordered(const Rows& rows,
                                             std::span<const NodeId> nodes) const {
  return node_of_row_.empty() ? nodes : node_of_row_.subspan(rows.first, rows.count);
}

std::uint64_t Numbering::for_each_node(const NodeTable& nodes, std::vector<std::size_t> columns,
                                       Order order, const NodeVisit& visit, bool may_repeat) const {
  const Table& table = *nodes.table;
  const std::size_t id_at = std::ranges::find(columns, nodes.id_column) - columns.begin();
  if (nodes.id_column && id_at == columns.size()) columns.push_back(*nodes.id_column);
  columns.resize(std::max<std::size_t>(columns.size(), 1));  // A scan needs one.
  const NodeIds& known = nodes.ids_are_rows && rows_[0] ? *rows_[0] : *ids_;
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
    visit(rows, reordered(rows, found));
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
