#include "engine/dataset/topology.h"

#include <algorithm>

#include <span>
#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/dataset/shape.h"
#include "engine/graph/schema.h"
#include "engine/stored_json.h"

namespace millrace {
namespace {

std::vector<std::uint32_t> marked(const std::vector<bool>& marks) {
  std::vector<std::uint32_t> places;
  for (std::uint32_t place = 0; place < marks.size(); ++place) {
    if (marks[place]) places.push_back(place);
  }
  return places;
}

std::optional<std::uint32_t> optional_place(const StoredJson& entry, const char* key) {
  return entry.contains(key) ? std::optional(entry[key].get<std::uint32_t>()) : std::nullopt;
}

constexpr std::array<std::string_view, 3> kExampleWords{"latest", "events", "forecasts"};

Timing parse_timing(const StoredJson& json) {
  const auto* const word = std::ranges::find(kExampleWords, json.at("examples").get<std::string>());
  return {static_cast<Timing::Examples>(word - kExampleWords.begin()),
          json.at("unit") == name_of(TimeUnit::kTicks) ? TimeUnit::kTicks : TimeUnit::kMicroseconds,
          json.at("training_end"), json.at("validation_end"), json.at("cycles")};
}

bool is_sound(const Timing& timing) {
  return timing.examples < kExampleWords.size() && timing.cycles >> kCycles.size() == 0;
}

bool is_sound(const Topology::Table& table, std::uint64_t embedding_width) {
  return !table.name.empty() && table.rows <= kMaxNodes && table.width <= kMaxFeatureDim &&
         (table.of_edges || table.width > 0) && table.dates <= kMaxFeatureDim &&
         table.hidden <= table.width && table.learned <= kWidestEmbedding &&
         (table.learned == 0 || (!table.of_edges && table.learned == embedding_width));
}

bool is_sound(const Topology& topology) {
  const std::size_t tables = topology.tables.size();
  const std::size_t relations = topology.relations.size();
  const auto is_of = [&](std::uint32_t table, bool edges) {
    return table < tables && topology.tables[table].of_edges == edges;
  };
  const auto table_is_sound = [&](const Topology::Table& table) {
    return is_sound(table, topology.embedding_width());
  };
  const auto relation_is_sound = [&](const Topology::Relation& relation) {
    return is_of(relation.source, false) && relation.target < tables &&
           relation.reverse.value_or(0) < relations && relation.edges <= kMaxEdges &&
           (!relation.edge_table || (is_of(*relation.edge_table, true) &&
                                     topology.tables[*relation.edge_table].width > 0)) &&
           std::ranges::all_of(
               relation.fanout,
               [](std::int32_t n) { return n >= kAllNeighbors && n <= kMaxFanout; });
  };
  if (tables == 0 || tables > kMaxNodeTypes + kMaxRelations || relations == 0 ||
      relations > kMaxRelations + 2 || !std::ranges::all_of(topology.tables, table_is_sound) ||
      !std::ranges::all_of(topology.relations, relation_is_sound))
    return false;
  if (topology.seeds.empty() || topology.seeds[0] >= tables) return false;
  for (std::uint32_t r = 0; r < relations; ++r) {
    const bool is_end = topology.on_edges() && r + 2 >= relations;
    const Topology::Relation& relation = topology.relations[r];
    if (topology.is_end(r) != is_end ||
        (is_end && (relations == 1 || relation.target != topology.seeds[0] ||
                    !relation.fanout.empty() || relation.edge_table)))
      return false;
    const Topology::Relation& reverse = topology.relations[relation.reverse.value_or(r)];
    if (relation.reverse && (reverse.reverse != r || reverse.source != relation.target ||
                             reverse.target != relation.source))
      return false;
  }
  if (!topology.links) return topology.seeds.size() == 1;
  if (*topology.links >= relations || topology.is_end(*topology.links)) return false;
  const Topology::Relation& links = topology.relations[*topology.links];
  return topology.seeds == (links.source == links.target ? std::vector{links.source}
                                                         : std::vector{links.source, links.target});
}

}  // namespace

std::uint64_t Topology::rows() const {
  std::uint64_t sum = 0;
  for (const Table& table : tables) sum += table.rows;
  return sum;
}

std::uint64_t Topology::values() const {
  std::uint64_t sum = 0;
  for (const Table& table : tables) sum += capped_product({table.rows, table.width});
  return sum;
}

std::uint64_t Topology::nodes() const {
  std::uint64_t sum = 0;
  for (const Table& table : tables) sum += table.of_edges ? 0 : table.rows;
  return sum;
}

std::uint64_t Topology::edges() const {
  std::uint64_t sum = 0;
  for (std::uint32_t r = 0; r < relations.size(); ++r) sum += is_end(r) ? 0 : relations[r].edges;
  return sum;
}

bool Topology::has_edge_features() const {
  return std::ranges::any_of(relations,
                             [](const Relation& each) { return each.edge_table.has_value(); });
}

std::uint64_t Topology::date_bytes() const {
  std::uint64_t sum = 0;
  for (const Table& table : tables) sum += capped_product({table.rows, table.dates, sizeof(Time)});
  return sum;
}

std::uint64_t Topology::embedding_width() const {
  return std::ranges::max(tables, {}, &Table::learned).learned;
}

std::uint64_t Topology::embeddings_before(std::size_t table) const {
  std::uint64_t sum = 0;
  for (const Table& each : std::span(tables).first(table)) sum += each.learned > 0 ? each.rows : 0;
  return sum;
}

std::uint64_t Topology::share_of(std::uint64_t cached, std::size_t table) const {
  __extension__ using Wide = unsigned __int128;
  return static_cast<std::uint64_t>(Wide{tables[table].rows} * cached / rows());
}

std::vector<Topology::Stage> Topology::stages(std::size_t layers) const {
  std::vector<Stage> all(layers);
  std::vector<bool> computed(tables.size());
  for (const std::uint32_t table : seeds) computed[table] = true;
  for (std::size_t layer = layers; layer-- > 0;) {
    Stage& stage = all[layer];
    stage.tables = marked(computed);
    const bool reads_none = timing && has_head() && !on_edges() && layer + 1 == layers;
    for (std::uint32_t r = 0; r < relations.size() && !reads_none; ++r) {
      if (computed[relations[r].target] && relations[r].own_fanout(layer) != 0)
        stage.relations.push_back(r);
    }
    for (const std::uint32_t table : stage.tables) computed[table] = !tables[table].of_edges;
    for (const std::uint32_t r : stage.relations) computed[relations[r].source] = true;
  }
  return all;
}

std::string Topology::name_of(std::string_view array, const std::string& part) {
  return part.empty() ? std::string(array) : fmt::format("{} of {}", array, part);
}

std::string to_json(const Topology& topology) {
  StoredJson json{{"tables", StoredJson::array()}, {"relations", StoredJson::array()}};
  for (const Topology::Table& table : topology.tables) {
    json["tables"].push_back({{"name", table.name},
                              {"of_edges", table.of_edges},
                              {"rows", table.rows},
                              {"inputs", table.width},
                              {"dtype", name_of(table.type)},
                              {"encoded", table.encoded}});
    if (table.learned > 0) json["tables"].back()["learned"] = table.learned;
    if (topology.timing)
      json["tables"].back().update(
          {{"timed", table.timed}, {"dates", table.dates}, {"hidden", table.hidden}});
  }
  for (const Topology::Relation& relation : topology.relations) {
    StoredJson entry{{"name", relation.name},         {"source", relation.source},
                     {"target", relation.target},     {"edges", relation.edges},
                     {"weighted", relation.weighted}, {"fanout", relation.fanout}};
    if (relation.reverse) entry["reverse"] = *relation.reverse;
    if (relation.edge_table) entry["edge_table"] = *relation.edge_table;
    if (topology.timing)
      entry.update({{"timed", relation.timed},
                    {"referenced", relation.referenced},
                    {"max_degree", relation.max_degree}});
    json["relations"].push_back(std::move(entry));
  }
  json["seeds"] = topology.seeds;
  json["target"] = topology.target;
  if (topology.links) json["links"] = *topology.links;
  if (const std::optional<Timing> timing = topology.timing) {
    json["timing"] = {{"examples", kExampleWords.at(timing->examples)},
                      {"unit", name_of(timing->unit)},
                      {"training_end", timing->training_end},
                      {"validation_end", timing->validation_end},
                      {"cycles", timing->cycles}};
  }
  return json.dump(-1, ' ', false, StoredJson::error_handler_t::replace);
}

std::optional<Topology> parse_topology(const std::string& json) {
  if (json.empty() || json_depth(json) > 8) return std::nullopt;
  try {
    const StoredJson read = StoredJson::parse(json);
    Topology topology{{}, {}, read.at("seeds"), optional_place(read, "links"), read.at("target")};
    for (const StoredJson& entry : read.at("tables")) {
      topology.tables.push_back(
          {entry.at("name"), entry.at("of_edges"), entry.at("rows"), entry.at("inputs"),
           feature_type_named(entry.at("dtype").get<std::string>()), entry.at("encoded"),
           entry.value("timed", false), entry.value("dates", 0U),
           entry.value("hidden", std::uint64_t{0}), entry.value("learned", std::uint64_t{0})});
    }
    for (const StoredJson& entry : read.at("relations")) {
      topology.relations.push_back(
          {entry.at("name"), entry.at("source"), entry.at("target"),
           optional_place(entry, "reverse"), optional_place(entry, "edge_table"), entry.at("edges"),
           entry.at("weighted"), entry.at("fanout"), entry.value("timed", false),
           entry.value("referenced", false), entry.value("max_degree", kMaxNodes)});
    }
    if (read.contains("timing")) topology.timing = parse_timing(read["timing"]);
    if (is_sound(topology) && is_sound(topology.timing.value_or(Timing()))) return topology;
  } catch (const StoredJson::exception&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace millrace
