#include "loader/description.h"

#include "base/version.h"
#include "engine/dataset/weights.h"
#include "loader/epoch_order.h"

namespace millrace {
namespace {

std::int64_t or_none(std::optional<std::uint32_t> place) {
  return place ? std::int64_t{*place} : -1;
}

}  // namespace

StoredJson describe_schema(const Dataset& dataset) {
  const Schema& schema = dataset.schema();
  StoredJson json{{"version", version()}, {"identity", identity_of(dataset)}, {"times", nullptr}};
  if (const std::optional<TimeSpan> span = schema.times)
    json["times"] = {{"unit", name_of(span->unit)}, {"first", span->first}, {"last", span->last}};
  for (std::size_t place = 0; const Schema::Table& table : schema.tables) {
    const Dataset& part = dataset.table(place++);
    constexpr std::array kIdTypes{"counted", "<i8", "<u8", "text"};
    const IdSource& ids = part.manifest.ids;
    json["tables"].push_back({{"name", table.name},
                              {"rows", part.shape.nodes},
                              {"edges_of", or_none(table.edges_of)},
                              {"id_type", kIdTypes.at(ids.type)},
                              {"id_file", (part.folder / ids.file()).native()},
                              {"first_id", ids.first}});
  }
  for (std::size_t r = 0; const Schema::Relation& relation : schema.relations) {
    json["relations"].push_back({{"name", relation.name},
                                 {"source", relation.source},
                                 {"target", relation.target},
                                 {"reverse", or_none(relation.reverse)},
                                 {"weighted", has_drawable_weights(dataset.relation(r++))}});
  }
  json["targets"] = StoredJson::array();
  for (std::size_t place = 0; const Schema::Target& target : schema.targets) {
    const Dataset& part = dataset.target(place++);
    if (!dataset.typed() && !part.has_labels() && part.shape.seeds() == 0) continue;
    json["targets"].push_back(
        {{"name", target.name},
         {"table", target.table},
         {"timed", target.timed},
         {"classes", part.has_labels() ? class_names_of(part) : std::vector<std::string>()}});
  }
  return json;
}

StoredJson describe_loaded(const LoadedData& data) {
  StoredJson json{{"examples", data.examples()},
                  {"batches", EpochOrder(data.request, data.examples()).batches()},
                  {"encoders", encoders_text(data)},
                  {"warnings", ""}};
  for (const Topology::Table& table : data.topology.tables) json["widths"].push_back(table.width);
  if (data.request.split >= 0 && data.request.target >= 0) {
    const std::span text = data.segments.as<char>(segment_of("warnings", data.request.target));
    json["warnings"] = std::string(text.begin(), text.end());
  }
  return json;
}

}  // namespace millrace
