#include "importers/times/dataset_times.h"

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "engine/dataset/periods.h"
#include "importers/times/time_reader.h"

namespace millrace::importers {
namespace {

void note_source(const TimeReader& reader, TypedPart& part) {
  part.report.note("time", "{}", reader.describe());
  if (part.parts.times && part.options.time.columns.empty() && part.options.time.file.empty())
    part.report.note("time", "taken by its name (--time-column none takes none)");
}

}  // namespace

std::vector<Time> EdgeTimes::of(const Edges& edges) const {
  std::vector<Time> times(edges.src.size(), kAlways);
  if (own) {
    if (const std::uint64_t known = own->size() / sizeof(Time);
        edges.first_row + times.size() > known)
      fail(Kind::kInvalid, "there are more edges than their {}. Give each one.",
           counted(known, "time"));
    own->read(edges.first_row, std::span(times));
  }
  for (const auto& [of_node, nodes] : {std::pair(sources, edges.src), {targets, edges.dst}}) {
    for (std::size_t i = 0; !of_node.empty() && i < times.size(); ++i)
      times[i] = std::max(times[i], of_node[nodes[i]]);
  }
  return times;
}

DatasetTimes::DatasetTimes(TypedParts& typed, TimeUnit unit, std::vector<Numbering*> numberings,
                           Path scratch, const Work& work)
    : typed_(&typed),
      unit_(unit),
      numberings_(std::move(numberings)),
      scratch_(std::move(scratch)),
      work_(&work),
      types_(typed.types.size()),
      relations_(typed.relations.size()) {
  for (std::size_t type = 0; type < types_.size(); ++type) {
    std::vector<std::size_t> chain;
    read_type(type, chain);
  }
  // Only now, so that no row takes such a node's time from it.
  for (std::size_t type = 0; type < types_.size(); ++type) date_nodes_without_rows(type);
  for (std::size_t place = 0; place < relations_.size(); ++place) {
    const RelationPart& relation = typed.relations[place];
    if (relation.is_timed()) relation.attempt([&] { read_relation(place); });
  }
}

std::uint64_t DatasetTimes::bytes() const {
  std::uint64_t nodes = 0;
  for (const std::vector<Time>& times : types_) nodes += times.size();
  return nodes * sizeof(Time);
}

EdgeTimes DatasetTimes::of_relation(std::size_t relation) const {
  const RelationPart& part = typed_->relations[relation];
  const std::optional<InputFile>& own = relations_[relation];
  return {types_[part.source], types_[part.target], own ? &*own : nullptr};
}

void DatasetTimes::ask_about_strays(const EventSource& events, TimeRange range,
                                    Report& report) const {
  if (range.first >= range.last || (events.on_edges && !relations_[events.place])) return;
  const auto count_until = [&](double share) -> std::uint64_t {
    const Time end =
        range.last - static_cast<Time>((1 - share) * static_cast<double>(range.last - range.first));
    if (const std::optional<InputFile>* file =
            events.on_edges ? &relations_[events.place] : nullptr;
        file && *file)
      return period_until(**file, end).count;
    return std::ranges::count_if(types_[events.place], [&](Time time) { return time <= end; });
  };
  const std::uint64_t all = count_until(1);
  const std::uint64_t early = count_until(0.7);
  const std::uint64_t late = all - count_until(0.85);
  if (500 * std::min(early, late) > all) return;
  report.ask(
      Ambiguity::kStrayTimes,
      fmt::format(
          "the events of {} lie from {} to {}, and only {} of the {} lie in the {} of that span.",
          excerpt(events.forecast.from), time_text(range.first, unit_),
          time_text(range.last, unit_), commas(std::min(early, late)), commas(all),
          late < early ? "last 15 %" : "first 70 %"),
      "A mistyped date or a stand-in would give false labels to all the time between: mend or "
      "remove "
      "those rows. If their times are right");
}

Time DatasetTimes::offset_of(const TypedPart& part) const {
  const std::string& offset = part.options.time.offset;
  return offset.empty() ? 0 : flag_duration(offset, unit_, "--time-offset");
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as there are types.
void DatasetTimes::read_type(std::size_t type, std::vector<std::size_t>& chain) {
  NodeTypePart& part = typed_->types[type];
  if (!part.is_timed() || !types_[type].empty()) return;
  if (part.time_from) {
    const RelationPart& reference = typed_->relations[*part.time_from];
    chain.push_back(type);
    part.attempt([&] {
      if (std::ranges::count(chain, reference.target) > 0)
        fail(Kind::kInvalid, "time_from leads in a circle. Give one of its types a time_column.");
    });
    read_type(reference.target, chain);
  }
  std::vector<Time>& times = types_[type];
  times.assign(numberings_[type]->ids().size(), kAlways);
  part.attempt([&] {
    if (part.time_from) inherit(type, typed_->relations[*part.time_from]);
    if (!part.parts.times) return;
    const TimeSource& source = *part.parts.times;
    const TimeReader reader(source, part.options, *work_);
    work_->progress->begin("reading the times");
    numberings_[type]->for_each_node(source.rows, source.columns, Order::kAny,
                                     [&](const Rows& rows, std::span<const NodeId> nodes) {
                                       for (std::size_t row = 0; row < rows.count; ++row)
                                         times[nodes[row]] = reader.at(rows, row);
                                     });
    note_source(reader, part);
  });
}

void DatasetTimes::inherit(std::size_t type, const RelationPart& reference) {
  NodeTypePart& part = typed_->types[type];
  const Time offset = offset_of(part);
  const std::size_t column = reference.parts.edges.dst;
  const std::string title = reference.parts.edges.table->title(column);
  const std::string& other = typed_->types[reference.target].name;
  Numbering& others = *numberings_[reference.target];
  const auto take = [&](const Rows& rows, std::span<const NodeId> nodes) {
    Rows filled;
    const std::vector kept = others.keep_filled(rows, reference.options.missing, filled);
    std::vector<NodeId> found(kept.size());
    others.find_ends(filled, 0, {}, found);
    for (std::size_t row = 0; row < rows.count; ++row) {
      const bool names_one = row < kept.size() && kept[row] == row;
      const Time time = names_one ? types_[reference.target][found[row]] : kAlways;
      if (time == kAlways) {
        rows.refuse(row,
                    "{} names no row of {}, so this row has no time.\nMend that cell, remove the "
                    "row, or give the table a time_column.",
                    title, excerpt(other));
      }
      types_[type][nodes[row]] = shifted(time, offset);
    }
  };
  work_->progress->begin("reading the times");
  numberings_[type]->for_each_node(reference.referrer.value_or(NodeTable()), {column}, Order::kAny,
                                   take);
  part.report.note("time", "that of each row's {} in {}{}", title, other,
                   offset == 0 ? "" : ", moved by " + duration_text(offset, unit_));
}

void DatasetTimes::date_nodes_without_rows(std::size_t type) {
  std::vector<Time>& times = types_[type];
  if (times.empty()) return;
  TimeRange range;
  for (const Time time : times) {
    if (time != kAlways) range.add(time);
  }
  Report& report = typed_->types[type].report;
  note_range(range, unit_, report);
  const auto lacking = std::ranges::count(times, kAlways);
  if (lacking == 0) return;
  std::ranges::replace(times, kAlways, range.first);
  report.note("time", "the first of those for {} without a row", counted(lacking, "node"));
}

void DatasetTimes::read_relation(std::size_t place) {
  RelationPart& part = typed_->relations[place];
  const Path path = scratch_ / "edges' times";
  const OutputFile file(path);
  const auto copy = [&](const Table& table, std::span<const std::size_t> columns,
                        const auto& fill) {
    work_->progress->begin("reading the times");
    table.scan(columns, Order::kAny, *work_, [&](const Rows& rows) {
      std::vector<Time> times(rows.count);
      fill(rows, times);
      file.write(rows.first, std::span(times));
    });
  };
  if (const std::optional<TimeSource>& source = part.parts.times) {
    const TimeReader reader(*source, part.options, *work_);
    copy(*source->rows.table, source->columns, [&](const Rows& rows, std::span<Time> times) {
      for (std::size_t row = 0; row < rows.count; ++row) times[row] = reader.at(rows, row);
    });
    note_source(reader, part);
  } else {
    const EdgeSource& edges = part.parts.edges;
    const std::size_t type = part.time_from == 0 ? part.source : part.target;
    const std::array column{part.time_from == 0 ? edges.src : edges.dst};
    const Time offset = offset_of(part);
    copy(*edges.table, column, [&](const Rows& rows, std::span<Time> times) {
      std::vector<NodeId> nodes(rows.count);
      numberings_[type]->find_ends(rows, 0, edges.rows_from, nodes);
      for (std::size_t row = 0; row < rows.count; ++row)
        times[row] = shifted(types_[type][nodes[row]], offset);
    });
    part.report.note("time", "that of each row's {}{}", edges.table->title(column[0]),
                     offset == 0 ? "" : ", moved by " + duration_text(offset, unit_));
  }
  relations_[place].emplace(path);
  std::filesystem::remove(path);
}

void note_range(TimeRange range, TimeUnit unit, Report& report) {
  if (range.empty()) return;
  report.note("time", "from {} to {}", time_text(range.first, unit), time_text(range.last, unit));
  // From 1990 to 2050. Few counts of steps start so high.
  if (unit == TimeUnit::kTicks && range.first > 32'873 && range.last < 54'790)
    report.warn(
        "the times are taken as ticks. If they are a spreadsheet's days, pass --time-unit excel.");
  const Time now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  if (unit == TimeUnit::kTicks || range.last < now + 3650 * kDay) return;
  report.warn(
      "the times reach {}. Is that a stand-in for no time, another --time-unit, or a year of two "
      "digits? Those from 00 to 68 are read as 2000 to 2068.",
      time_text(range.last, unit));
}

}  // namespace millrace::importers
