#include "importers/typed/open_times.h"

#include <algorithm>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/time_columns.h"
#include "importers/tables/time_cells.h"
#include "importers/typed/write_relation.h"

namespace millrace::importers {
namespace {

/// Nothing for a table without rows.
std::optional<TimeUnit> unit_of(const TypedPart& part) {
  if (!part.parts.times || part.parts.times->field().sample.empty()) return std::nullopt;
  return spelling_of(part.parts.times->field(), part.options.time.scale).unit();
}

std::string time_title(const TypedPart& part) {
  const TimeSource source = part.parts.times.value_or(TimeSource());
  return fmt::format("{} of {}", source.rows.table->title(source.columns[0]),
                     source.rows.table->name);
}

std::vector<TypedPart*> types_and_relations(TypedParts& typed) {
  std::vector<TypedPart*> parts;
  parts.reserve(typed.types.size() + typed.relations.size());
  for (TypedPart& type : typed.types) parts.push_back(&type);
  for (TypedPart& relation : typed.relations) parts.push_back(&relation);
  return parts;
}

void refuse_mixed_units(const TypedPart& part, TypedParts& typed) {
  const std::optional<TimeUnit> unit = unit_of(part);
  if (!typed.time_unit) typed.time_unit = unit;
  if (!unit || unit == typed.time_unit) return;
  std::vector others = types_and_relations(typed);
  for (TypedPart& target : typed.targets) others.push_back(&target);
  const TypedPart& other = **std::ranges::find_if(
      others, [&](const TypedPart* each) { return unit_of(*each) == typed.time_unit; });
  const bool has_ticks = unit == TimeUnit::kTicks;
  fail(Kind::kInvalid,
       "{} holds real times, and {} holds ticks: numbers of no known unit. They cannot be put in "
       "one order.\nWrite both as dates, or say what the numbers count with --time-unit.",
       time_title(has_ticks ? other : part), time_title(has_ticks ? part : other));
}

/// The relations of a type's references.
std::vector<std::size_t> references_of(const TypedParts& typed, std::size_t type) {
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < typed.relations.size(); ++place) {
    if (typed.relations[place].referrer && typed.relations[place].source == type)
      places.push_back(place);
  }
  return places;
}

std::size_t reference_in(const TypedParts& typed, std::span<const std::size_t> references,
                         const std::string& column, std::string_view key) {
  for (const std::size_t place : references) {
    const EdgeSource& edges = typed.relations[place].parts.edges;
    if (edges.dst == find_column(*edges.table, column, key)) return place;
  }
  fail(Kind::kInvalid,
       "{} is {}, which is no such reference. Name a column that is under references.", key,
       excerpt(column));
}

/// 0 for the column of an edge's source, and 1 for that of its target.
std::size_t end_in(const EdgeSource& edges, const std::string& column, std::string_view key) {
  if (!has_name(*edges.table, column) && (column == "source" || column == "target"))
    return column == "source" ? 0 : 1;
  const std::size_t found = find_column(*edges.table, column, key);
  if (found == edges.src || found == edges.dst) return found == edges.src ? 0 : 1;
  fail(Kind::kInvalid, "{} is {}, and must name an end of the edges: source or target.", key,
       excerpt(column));
}

void require_timed(const NodeTypePart& type) {
  if (type.is_timed() || !type.options.time.from.empty()) return;
  fail(Kind::kInvalid, "time_from leads to {}, which has no times. Give that type a time_column.",
       excerpt(type.name));
}

/// Its rows cannot have existed before those that they name, and without times every example would
/// see them all.
void refuse_untimed_referrer(const TypedParts& typed, const NodeTypePart& type,
                             std::span<const std::size_t> references) {
  if (type.is_timed() || type.options.time.is_none()) return;
  for (const std::size_t place : references) {
    const RelationPart& reference = typed.relations[place];
    const NodeTypePart& other = typed.types[reference.target];
    if (!other.is_timed() && other.options.time.from.empty()) continue;
    fail(Kind::kInvalid,
         "its rows have no times, and {} refers to {}, whose rows do. Every example would see them "
         "all, the later ones too.\n"
         "Give it a time_column, or name that column under time_from. If the rows have always "
         "existed, pass --time-column none.",
         reference.parts.edges.table->title(reference.parts.edges.dst), excerpt(other.name));
  }
}

void choose_ends(const RelationPart& relation, std::size_t owner, EventSource& events) {
  const EdgeSource& edges = relation.parts.edges;
  const std::vector<std::string>& by = events.forecast.by;
  events.by_source = by.empty() && relation.source == owner;
  events.by_target = by.empty() && relation.target == owner;
  if (events.by_source && events.by_target && !is_undirected(relation)) {
    fail(Kind::kInvalid,
         "both ends of {} are of this type. Say whose events they are with by: source, by: target "
         "or by: [source, target].",
         excerpt(relation.name));
  }
  for (const std::string& column : by)
    (end_in(edges, column, "by") == 0 ? events.by_source : events.by_target) = true;
  if ((events.by_source && relation.source != owner) ||
      (events.by_target && relation.target != owner))
    fail(Kind::kInvalid, "by names an end of {} that is of another type.", excerpt(relation.name));
}

void choose_references(const TypedParts& typed, std::size_t owner, EventSource& events) {
  std::vector all = references_of(typed, events.place);
  std::erase_if(all, [&](std::size_t place) { return typed.relations[place].target != owner; });
  for (const std::string& column : events.forecast.by) {
    const std::size_t place = reference_in(typed, all, column, "by");
    if (std::ranges::count(events.references, place) == 0) events.references.push_back(place);
  }
  if (!events.forecast.by.empty()) return;
  events.references = all;
  if (all.size() < 2) return;
  std::vector<std::size_t> columns(all.size());
  std::ranges::transform(all, columns.begin(),
                         [&](std::size_t place) { return typed.relations[place].parts.edges.dst; });
  fail(
      Kind::kInvalid,
      "{} of {} all refer to this type. Say whose events they are with by: one of them, or a list.",
      list_columns(*typed.relations[all[0]].parts.edges.table, columns),
      excerpt(events.forecast.from));
}

}  // namespace

void find_times(TypedPart& part, const std::optional<NodeTable>& table,
                std::span<const std::size_t> taken) {
  const TimeOptions& given = part.options.time;
  if (std::ranges::count(std::array{given.columns.empty() || given.is_none(), given.file.empty(),
                                    given.from.empty()},
                         false) > 1)
    fail(Kind::kInvalid, "--time-column, --times and time_from each give the times. Keep one.");
  if (!given.file.empty()) {
    const TimeSource& source = part.parts.times.emplace(open_time_file(given.file, part.options));
    if (live_columns(*source.rows.table).size() > source.columns.size()) {
      fail(Kind::kInvalid,
           "{} has more than times, and --times takes one for each row, in order. Make it the "
           "entry's own file, and name its --time-column.",
           given.file);
    }
  } else if (table) {
    std::vector columns = time_columns(*table->table, part.options, taken);
    for (const std::size_t column : columns) {
      if (std::ranges::count(taken, column) == 0) continue;
      fail(Kind::kInvalid, "--time-column names {} of {}, which holds ids or weights.",
           table->table->title(column), table->table->name);
    }
    if (!columns.empty()) part.parts.times = {*table, std::move(columns)};
  } else if (!given.columns.empty() && !given.is_none()) {
    fail(Kind::kInvalid,
         "--time-column needs a table to look in. Give an array of times as --times.");
  }
  if (!part.parts.times && given.from.empty() && (given.scale || !given.offset.empty())) {
    fail(Kind::kInvalid,
         "--time-unit and --time-offset are about times, and no column holds any. Name it with "
         "--time-column.");
  }
}

void settle_times(TypedParts& typed) {
  const std::vector parts = types_and_relations(typed);
  const bool has_real_times = std::ranges::any_of(
      parts, [](const TypedPart* part) { return unit_of(*part) == TimeUnit::kMicroseconds; });
  for (TypedPart* const part : parts) {
    if (has_real_times && unit_of(*part) == TimeUnit::kTicks && !part->options.time.is_given()) {
      part->report.warn(
          "{} is not taken for times, since its numbers have no known unit and others are dates. "
          "If "
          "it holds times, say what they count with --time-unit.",
          time_title(*part));
      part->parts.times.reset();
    }
    part->attempt([&] { refuse_mixed_units(*part, typed); });
  }
  for (std::size_t place = 0; NodeTypePart& type : typed.types) {
    const std::vector references = references_of(typed, place++);
    type.attempt([&] {
      if (type.options.time.from.empty()) {
        refuse_untimed_referrer(typed, type, references);
        return;
      }
      type.time_from = reference_in(typed, references, type.options.time.from, "time_from");
      require_timed(typed.types[typed.relations[*type.time_from].target]);
    });
  }
  for (RelationPart& relation : typed.relations) {
    if (relation.options.time.from.empty()) continue;
    relation.attempt([&] {
      relation.time_from = end_in(relation.parts.edges, relation.options.time.from, "time_from");
      require_timed(typed.types[relation.time_from == 0 ? relation.source : relation.target]);
    });
  }
  if (!typed.time_unit && std::ranges::any_of(parts, &TypedPart::is_timed))
    typed.time_unit = TimeUnit::kMicroseconds;
}

void check_unread_times(TypedPart& part, const Table& table, std::span<const std::size_t> taken,
                        const TypedParts& typed) {
  if (part.is_timed() || part.options.time.is_none()) return;
  const std::vector columns = possible_time_columns(table, part.options, taken);
  if (columns.empty()) return;
  const std::string text = fmt::format(
      "{} of {} may hold its rows' times. Without those, an example can see later rows. Name it "
      "with "
      "--time-column, or pass --time-column none.",
      table.title(columns[0]), table.name);
  if (typed.time_unit) fail(Kind::kInvalid, "{}", text);
  part.report.warn("{}", text);
}

void check_target_times(const TargetPart& target, TypedParts& typed) {
  refuse_mixed_units(target, typed);
}

EventSource find_events(const Forecast& forecast, std::size_t owner, const TypedParts& typed) {
  const auto type = std::ranges::find(typed.types, forecast.from, &TypedPart::name);
  EventSource events{forecast, type == typed.types.end()};
  bool is_timed = false;
  if (events.on_edges) {
    const auto relation = std::ranges::find(typed.relations, forecast.from, &TypedPart::name);
    events.place = relation - typed.relations.begin();
    is_timed = typed.has_times(*relation);
    choose_ends(*relation, owner, events);
  } else {
    events.place = type - typed.types.begin();
    is_timed = type->is_timed();
    choose_references(typed, owner, events);
  }
  if (!events.by_source && !events.by_target && events.references.empty()) {
    fail(Kind::kInvalid,
         "from is {}, whose rows do not name {}. Give a table with such a reference, or edges with "
         "such an end.",
         excerpt(forecast.from), excerpt(typed.types[owner].name));
  }
  if (!is_timed) {
    fail(Kind::kInvalid, "from is {}, which has no times. Give it a time_column or time_from.",
         excerpt(forecast.from));
  }
  return events;
}

}  // namespace millrace::importers
