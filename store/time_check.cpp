#include "store/time_check.h"

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/contents.h"

namespace millrace {
namespace {

constexpr std::uint64_t kTimesPerChunk = 1 << 16;

[[noreturn]] void refuse_value(const InputFile& file, std::uint64_t position, std::int64_t value,
                               std::string_view why) {
  fail(Kind::kInvalid, "{} holds {} at position {}, {}.\nCopy or import the dataset again.",
       file.path().native(), value, commas(position), why);
}

template <class T>
std::vector<T> read_values(const InputFile& file, std::uint64_t first, std::uint64_t count) {
  std::vector<T> values(count);
  file.read(first, std::span(values));
  return values;
}

/// Empty if it has none.
std::vector<Time> times_of_table(const Dataset& table) {
  const InputFile* const file = table.find(arrays::kRowTimes);
  return file ? read_values<Time>(*file, 0, table.shape.nodes) : std::vector<Time>();
}

void check_span(const Dataset& dataset, const InputFile& file, const std::stop_token& stop) {
  const TimeSpan span = dataset.schema().times.value_or(TimeSpan());
  for_each_chunk(file.size() / sizeof(Time), kTimesPerChunk, stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   for (const Time time : read_values<Time>(file, first, count)) {
                     if (time < span.first || time > span.last) {
                       refuse_value(
                           file, first, time,
                           fmt::format("and manifest.json says that times run from {} to {}",
                                       span.first, span.last));
                     }
                     ++first;
                   }
                 });
}

}  // namespace

void check_row_times(const Dataset& dataset, std::size_t table, const std::stop_token& stop) {
  if (const InputFile* const file = dataset.tables[table].find(arrays::kRowTimes))
    check_span(dataset, *file, stop);
}

void check_edge_times(const Dataset& dataset, std::size_t relation, const std::stop_token& stop) {
  const Dataset& part = dataset.relations[relation];
  std::vector<EdgeOffset> offsets(part.shape.nodes + 1);
  load_offsets(part, offsets, stop);
  const InputFile* const file = part.find(arrays::kEdgeTimes);
  if (!file) return;
  check_span(dataset, *file, stop);
  const std::vector starts =
      times_of_table(dataset.tables[dataset.schema().relations[relation].source]);
  for_each_chunk(
      part.shape.edges, kTimesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
        // With the next chunk's first edge, to compare across their border.
        count = std::min(count + 1, part.shape.edges - first);
        const std::vector times = read_values<Time>(*file, first, count);
        const std::vector sources = read_values<NodeId>(part.neighbors(), first, count);
        for (std::uint64_t i = 0; i < count; ++i) {
          if (i > 0 && times[i] < times[i - 1] && !std::ranges::binary_search(offsets, first + i))
            refuse_value(*file, first + i, times[i], "after a later time of the same node's edges");
          if (!starts.empty() && times[i] < starts.at(sources[i]))
            refuse_value(*file, first + i, times[i], "which is before that edge's source exists");
        }
      });
}

void check_examples(const Dataset& dataset, std::size_t target, const std::stop_token& stop) {
  const Schema::Target& entry = dataset.schema().targets[target];
  if (!entry.timed) return;
  const Dataset& part = dataset.targets[target];
  const InputFile& time_file = *part.find(arrays::kRowTimes);
  const InputFile& row_file = *part.find(arrays::kExampleRows);
  const std::vector starts = times_of_table(dataset.tables[entry.table]);
  for_each_chunk(
      part.shape.nodes, kTimesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
        count = std::min(count + 1, part.shape.nodes - first);
        const std::vector times = read_values<Time>(time_file, first, count);
        const std::vector rows = read_values<NodeId>(row_file, first, count);
        for (std::uint64_t i = 0; i < count; ++i) {
          if (rows[i] >= part.shape.sources) {
            refuse_value(row_file, first + i, rows[i],
                         fmt::format("and its type has {}", counted(part.shape.sources, "node")));
          }
          if (times[i] < -kLatestTime || times[i] > kLatestTime)
            refuse_value(time_file, first + i, times[i], "which is no time");
          if (!starts.empty() && times[i] < starts[rows[i]])
            refuse_value(time_file, first + i, times[i],
                         "which is before that example's node exists");
          if (i > 0 && std::pair(times[i], rows[i]) <= std::pair(times[i - 1], rows[i - 1]))
            refuse_value(time_file, first + i, times[i],
                         "and examples must rise by time and then by node");
        }
      });
}

}  // namespace millrace
