#include "predict/example_times.h"

#include "base/text.h"
#include "engine/dataset/contents.h"
#include "importers/tables/time_cells.h"

namespace millrace {
namespace {

std::string id_text(const NodeNames& names, NodeId node) {
  return names.type() == NodeNames::Type::kText ? excerpt(names.text(node))
                                                : fmt::to_string(names.number(node));
}

}  // namespace

std::vector<Time> row_times(const Dataset& table) {
  const InputFile* const file = table.find(arrays::kRowTimes);
  std::vector<Time> times(file ? table.shape.nodes : 0);
  if (file) read_times(*file, 0, times);
  return times;
}

void set_example_times(const PredictionTask& task, const Dataset& dataset, const std::string& at,
                       std::span<const NodeNames* const> names, NodeList& examples) {
  const Topology& topology = task.shape.topology;
  const TimeSpan span = dataset.schema().times.value_or(TimeSpan());
  if (!at.empty() && !examples.times.empty())
    fail(Kind::kInvalid,
         "the list has a time for each row, and --at gives one for all. Leave --at out, or add "
         "--time-column none.");
  // A link is predicted from what is strictly earlier.
  const Time when = at.empty() ? span.last + (topology.links ? 1 : 0)
                               : importers::flag_time(at, span.unit, "--at");
  const std::size_t ends = task.top_k > 0 ? 1 : task.tables.size();
  const bool listed = !examples.nodes.empty();
  for (std::size_t end = 0; end < ends; ++end) {
    const Topology::Table& table = topology.tables[task.tables[end]];
    const std::vector<Time> own = row_times(*task.parts.tables[task.tables[end]]);
    for (NodeId row = 0; !listed && row < table.rows; ++row) {
      if (own.empty() || own[row] <= when) examples.nodes.push_back(row);
    }
    if (examples.nodes.empty())
      fail(Kind::kInvalid, "--at is {}, and the first row of {} is at {}. Give a later time.",
           time_text(when, span.unit), excerpt(table.name),
           time_text(std::ranges::min(own), span.unit));
    examples.times.resize(examples.nodes.size() / ends, when);
    for (std::size_t i = 0; i < examples.times.size() && !own.empty(); ++i) {
      const NodeId row = examples.nodes[i * ends + end];
      if (own[row] > examples.times[i])
        fail(Kind::kInvalid,
             "the list asks about {} of {} at {}, and that exists only from {}. Remove it, or give "
             "a later time.",
             id_text(*names[end], row), excerpt(table.name),
             time_text(examples.times[i], span.unit), time_text(own[row], span.unit));
      if (task.predicts_events()) examples.times[i] = own[row];
    }
  }
}

}  // namespace millrace
