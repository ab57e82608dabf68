#include "engine/dataset/typed_layout.h"

#include <set>

#include "base/error.h"
#include "engine/dataset/manifest.h"
#include "engine/stored_json.h"

namespace millrace {
namespace {

std::uint32_t place_of(const auto& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, [](const auto& entry) { return entry.name; });
  if (found == list.end()) throw std::out_of_range(name);
  return static_cast<std::uint32_t>(found - list.begin());
}

bool are_named_apart(const auto& list, std::size_t most) {
  std::set<std::string> names;
  return list.size() <= most && std::ranges::all_of(list, [&](const auto& entry) {
           return !entry.name.empty() && entry.name.size() <= kLongestName &&
                  names.insert(entry.name).second;
         });
}

/// Joins each relation to its reverse, and gives the first of the two its table of edges.
void pair_relations(const StoredJson& entries, Schema& schema) {
  for (std::uint32_t r = 0; r < entries.size(); ++r) {
    Schema::Relation& relation = schema.relations[r];
    if (entries[r].value("has_table", false)) {
      relation.edge_table = schema.tables.size();
      const bool timed = relation.timed || schema.tables[relation.source].timed ||
                         schema.tables[relation.target].timed;
      schema.tables.push_back({relation.name, r, timed});
    }
    if (!entries[r].contains("reverse_of")) continue;
    const std::uint32_t first = place_of(schema.relations, entries[r]["reverse_of"]);
    Schema::Relation& other = schema.relations[first];
    if (first > r || other.reverse || other.source != relation.target ||
        other.target != relation.source || other.timed != relation.timed ||
        (first < r && relation.edge_table))
      throw std::invalid_argument(relation.name);
    other.reverse = r;
    relation.reverse = first;
    relation.edge_table = other.edge_table;
  }
}

void read_times(const StoredJson& json, Schema& schema) {
  const auto is_timed = [](const auto& entry) { return entry.timed; };
  const auto is_on_edges = [&](const Schema::Target& target) {
    return target.timed && schema.tables[target.table].edges_of;
  };
  if (std::ranges::none_of(schema.tables, is_timed) &&
      std::ranges::none_of(schema.relations, is_timed) &&
      std::ranges::none_of(schema.targets, is_timed))
    return;
  const StoredJson& times = json.at("times");
  const TimeUnit unit =
      times.at("unit") == name_of(TimeUnit::kTicks) ? TimeUnit::kTicks : TimeUnit::kMicroseconds;
  const TimeSpan span{unit, times.at("first"), times.at("last")};
  if (times["unit"] != name_of(unit) || span.first < -kLatestTime || span.last < span.first ||
      span.last > kLatestTime || std::ranges::any_of(schema.targets, is_on_edges))
    throw std::invalid_argument("times");
  schema.times = span;
}

}  // namespace

Path table_folder(const Schema& schema, std::size_t table) {
  const std::optional<std::uint32_t> relation = schema.tables.at(table).edges_of;
  return relation ? fmt::format("edges/{}", *relation) : fmt::format("nodes/{}", table);
}

Path relation_folder(std::size_t relation) {
  return fmt::format("relations/{}", relation);
}

Path target_folder(std::size_t target) {
  return fmt::format("targets/{}", target);
}

std::string typed_manifest(const Schema& schema) {
  StoredJson json = StoredJson::parse(plain_manifest());
  json["format_version"] = kTypedFormatVersion;
  json["requires"].push_back("types");
  if (const std::optional<TimeSpan> times = schema.times) {
    json["requires"].push_back("times");
    json["times"] = {
        {"unit", name_of(times->unit)}, {"first", times->first}, {"last", times->last}};
  }
  for (const char* const list : {"node_types", "relations", "targets"})
    json[list] = StoredJson::array();
  for (const Schema::Table& table : schema.tables) {
    if (table.edges_of) continue;
    json["node_types"].push_back({{"name", table.name}});
    if (table.timed) json["node_types"].back()["timed"] = true;
  }
  for (std::uint32_t r = 0; const Schema::Relation& relation : schema.relations) {
    StoredJson entry{{"name", relation.name},
                     {"source", schema.tables.at(relation.source).name},
                     {"target", schema.tables.at(relation.target).name}};
    if (relation.reverse && *relation.reverse <= r)
      entry["reverse_of"] = schema.relations.at(*relation.reverse).name;
    if (relation.edge_table && schema.tables.at(*relation.edge_table).edges_of == r)
      entry["has_table"] = true;
    if (relation.timed) entry["timed"] = true;
    if (relation.reference) entry["reference"] = true;
    json["relations"].push_back(std::move(entry));
    ++r;
  }
  for (const Schema::Target& target : schema.targets) {
    json["targets"].push_back(
        {{"name", target.name}, {"for", schema.tables.at(target.table).name}});
    if (target.timed) json["targets"].back()["timed"] = true;
  }
  return json.dump(2, ' ', false, StoredJson::error_handler_t::replace) + "\n";
}

Schema parse_schema(const std::string& manifest) {
  const StoredJson json = StoredJson::parse(manifest);
  const auto list = [&](const char* key) { return json.at(key).get<std::vector<StoredJson>>(); };
  Schema schema{{}, {}, {}};
  for (const StoredJson& entry : list("node_types"))
    schema.tables.push_back({entry.at("name"), {}, entry.value("timed", false)});
  if (schema.tables.empty() || !are_named_apart(schema.tables, kMaxNodeTypes))
    throw std::invalid_argument("node_types");
  for (const StoredJson& entry : list("relations"))
    schema.relations.push_back({entry.at("name"),
                                place_of(schema.tables, entry.at("source")),
                                place_of(schema.tables, entry.at("target")),
                                {},
                                {},
                                entry.value("timed", false),
                                entry.value("reference", false)});
  if (schema.relations.empty() || !are_named_apart(schema.relations, kMaxRelations))
    throw std::invalid_argument("relations");
  pair_relations(json["relations"], schema);
  for (const StoredJson& entry : list("targets"))
    schema.targets.push_back(
        {entry.at("name"), place_of(schema.tables, entry.at("for")), entry.value("timed", false)});
  if (!are_named_apart(schema.tables, SIZE_MAX) || !are_named_apart(schema.targets, kMaxTargets))
    throw std::invalid_argument("names");
  read_times(json, schema);
  return schema;
}

}  // namespace millrace
