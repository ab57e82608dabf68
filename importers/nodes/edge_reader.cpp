#include "importers/nodes/edge_reader.h"

#include <bit>
#include <cmath>

#include "base/text.h"
#include "importers/sources/edge_list.h"

namespace millrace::importers {
namespace {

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

}  // namespace

void read_edges(const EdgeSource& edges, const Translate& translate, const Work& work,
                Report& report,
                const std::function<void(const Rows&, std::span<std::uint32_t>)>& visit) {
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
  std::vector<std::vector<std::uint32_t>> blocks(work.threads);
  work.progress->begin("reading the edges");
  report.counts.edges_read = edges.table->scan(columns, Order::kAny, work, [&](const Rows& rows) {
    std::vector<std::uint32_t>& block = blocks[rows.thread];
    block.resize(width * rows.count);
    if (edges.direction) require_one_direction(edges, rows, width);
    for (const std::size_t end : {0, 1})
      translate(rows, end, std::span(block).subspan(end * rows.count, rows.count));
    for (std::size_t row = 0; edges.weight && row < rows.count; ++row) {
      block[2 * rows.count + row] = std::bit_cast<std::uint32_t>(weight_of(rows, 2, row));
    }
    visit(rows, block);
  });
  if (const std::uint64_t lines = edges.table->comments_passed; lines > 0)
    report.note("edges", "{} among them passed over", counted(lines, "comment"));
}

Edges edges_of(int thread, std::span<const std::uint32_t> block, bool weighted) {
  const std::size_t count = block.size() / (weighted ? 3 : 2);
  return {thread,
          block.first(count),
          block.subspan(count, count),
          {reinterpret_cast<const float*>(block.data() + 2 * count), weighted ? count : 0}};
}

void check_edge_count(const EdgeSource& edges, const ImportOptions& options, Report& report) {
  const std::uint64_t read = report.counts.edges_read;
  if (!options.edge_text.header) refuse_line_of_counts(edges, read);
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
    report.ask(Ambiguity::kEdgeCount, text,
               read < stated ? "It may be cut short: copy it again. If edges were removed"
                             : "It may be joined to another: copy it again. If edges were added");
  }
}

}  // namespace millrace::importers
