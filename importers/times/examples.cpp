#include "importers/times/examples.h"

#include <algorithm>

#include "base/text.h"
#include "importers/times/time_reader.h"
#include "importers/writers/appender.h"

namespace millrace::importers {
namespace {

struct RowExample {
  Time time;
  NodeId node;
  std::uint32_t row;

  auto operator<=>(const RowExample&) const = default;
};

std::string place_of_row(const Table& table, std::uint64_t row, const Work& work) {
  std::string place;
  table.scan(std::array<std::size_t, 1>{}, Order::kRows, work, [&](const Rows& rows) {
    if (row >= rows.first && row - rows.first < rows.count) place = rows.place(row - rows.first);
  });
  return place;
}

}  // namespace

Examples write_examples(TargetPart& target, const DatasetTimes& times, const Path& folder,
                        const Work& work) {
  const TimeSource source = target.parts.times.value_or(TimeSource());
  const NodeTable& labelled = *labelled_rows(target.parts.labels);
  const TimeReader reader(source, target.options, work);
  std::vector<RowExample> all;
  work.progress->begin("reading the examples");
  times.numbering(target.owner)
      .for_each_node(
          labelled, {}, Order::kRows,
          [&](const Rows& rows, std::span<const NodeId> nodes) {
            if (rows.first + rows.count > kMaxNodes)
              fail(Kind::kInvalid, "a target's examples are limited to {}.", commas(kMaxNodes));
            for (const NodeId node : nodes)
              all.push_back({0, node, static_cast<std::uint32_t>(all.size())});
          },
          /*may_repeat=*/true);
  const std::span<const Time> starts = times.of_type(target.owner);
  const auto take_times = [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count && rows.first + row < all.size(); ++row) {
      RowExample& example = all[rows.first + row];
      example.time = reader.at(rows, row);
      if (starts.empty() || starts[example.node] <= example.time) continue;
      rows.refuse(row,
                  "this example is at {}, and its node exists only from {}. Remove the row, or "
                  "mend one of those times.",
                  time_text(example.time, times.unit()),
                  time_text(starts[example.node], times.unit()));
    }
  };
  if (const std::uint64_t count =
          source.rows.table->scan(source.columns, Order::kAny, work, take_times);
      count != all.size()) {
    fail(Kind::kInvalid, "{} has {}, and {} has {}. Give each row a time.", labelled.table->name,
         counted(all.size(), "row"), source.rows.table->name, counted(count, "time"));
  }

  std::ranges::sort(all);
  Examples examples{std::vector<NodeId>(all.size()), {}};
  Appender<Time> time_file(folder / arrays::kRowTimes.file);
  Appender<NodeId> node_file(folder / arrays::kExampleRows.file);
  for (NodeId place = 0; place < all.size(); ++place) {
    const auto [time, node, row] = all[place];
    if (place > 0 && all[place - 1].time == time && all[place - 1].node == node) {
      fail(Kind::kInvalid,
           "{}: this id and time are also those of {}. Keep one row for each, with all its labels.",
           place_of_row(*labelled.table, row, work),
           place_of_row(*labelled.table, all[place - 1].row, work));
    }
    examples.of_row[row] = place;
    examples.range.add(time);
    time_file.add(time);
    node_file.add(node);
  }
  time_file.finish();
  node_file.finish();
  target.report.note("time", "{}", reader.describe());
  note_range(examples.range, times.unit(), target.report);
  return examples;
}

}  // namespace millrace::importers
