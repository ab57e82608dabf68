#include "engine/dataset/parts.h"

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/weights.h"

namespace millrace {
namespace {

template <class Entry>
std::optional<std::size_t> find_named(const std::vector<Entry>& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, &Entry::name);
  return found == list.end() ? std::nullopt : std::optional<std::size_t>(found - list.begin());
}

class PartFinder {
 public:
  PartFinder(const Topology& topology, const Dataset& dataset, const std::string& owner)
      : topology_(&topology), dataset_(&dataset), schema_(&dataset.schema()), owner_(&owner) {}

  const Dataset* table(std::uint32_t number) const {
    const Topology::Table& wanted = topology_->tables[number];
    const auto place = find_named(schema_->tables, wanted.name);
    if (place && schema_->tables[*place].edges_of.has_value() == wanted.of_edges) {
      if (topology_->timing && wanted.timed != schema_->tables[*place].timed)
        refuse(fmt::format("{} {} times", excerpt(wanted.name), wanted.timed ? "with" : "without"));
      return &dataset_->tables[*place];
    }
    if (!wanted.of_edges) refuse("the node type " + excerpt(wanted.name));
    if (wanted.width > 0) refuse("the features of the edges " + excerpt(wanted.name));
    if (number == topology_->seeds[0])
      refuse("a row for each edge of " + excerpt(wanted.name),
             "Give that relation an id_column or a target, and import it again.");
    // It only held the labels of another target.
    static const Dataset none{};
    return &none;
  }

  const Dataset* relation(std::uint32_t r) const {
    const Topology::Relation& wanted = topology_->relations[r];
    const std::string& source = topology_->tables[wanted.source].name;
    const std::string& target = topology_->tables[wanted.target].name;
    if (topology_->is_end(r)) {
      const Dataset* const edges = table(wanted.target);
      const bool second = r + 1 == topology_->relations.size();
      const Schema::Relation& whole =
          *std::ranges::find(schema_->relations, target, &Schema::Relation::name);
      if (schema_->tables[second ? whole.target : whole.source].name == source)
        return &edges->relations[second ? 1 : 0];
    } else if (const auto place = find_named(schema_->relations, wanted.name)) {
      const Schema::Relation& found = schema_->relations[*place];
      const bool same_edges = !wanted.edge_table ||
                              (found.edge_table && schema_->tables[*found.edge_table].name ==
                                                       topology_->tables[*wanted.edge_table].name);
      if (schema_->tables[found.source].name == source &&
          schema_->tables[found.target].name == target && same_edges &&
          (found.reverse == place) == (wanted.reverse == r))
        return &dataset_->relations[check_times(wanted, *place)];
    }
    refuse(fmt::format("the {} relation {} from {} to {}",
                       wanted.reverse == r ? "undirected" : "directed", excerpt(wanted.name),
                       excerpt(source), excerpt(target)));
  }

 private:
  std::size_t check_times(const Topology::Relation& wanted, std::size_t place) const {
    if (topology_->timing && wanted.timed != schema_->has_edge_times(place))
      refuse(fmt::format("the relation {} {} times", excerpt(wanted.name),
                         wanted.timed ? "with" : "without"));
    return place;
  }

  [[noreturn]] void refuse(const std::string& what,
                           std::string_view advice = "Import it with the same schema.") const {
    fail(Kind::kInvalid, "{} needs {}, which {} lacks. {}", *owner_, what,
         dataset_->folder.native(), advice);
  }

  const Topology* topology_;
  const Dataset* dataset_;
  const Schema* schema_;
  const std::string* owner_;
};

}  // namespace

TopologyParts parts_of(const Topology& topology, const Dataset& dataset, const std::string& owner) {
  if (topology.typed() != dataset.typed()) {
    fail(Kind::kInvalid, "{} is for a graph {} node types, and {} has {}. Import it the same way.",
         owner, topology.typed() ? "with" : "without", dataset.folder.native(),
         dataset.typed() ? "some" : "none");
  }
  if (!topology.typed()) return {{&dataset}, {&dataset}};
  if (const std::optional<TimeSpan> times = dataset.schema().times;
      topology.timing && (!times || times->unit != topology.timing->unit))
    fail(Kind::kInvalid, "{} is for times in {}, and {} has {}. Import it the same way.", owner,
         name_of(topology.timing->unit), dataset.folder.native(),
         times ? name_of(times->unit) : "no times");
  const PartFinder finder(topology, dataset, owner);
  TopologyParts parts;
  for (std::uint32_t table = 0; table < topology.tables.size(); ++table)
    parts.tables.push_back(finder.table(table));
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r)
    parts.relations.push_back(finder.relation(r));
  return parts;
}

Topology topology_of(const Dataset& dataset, std::uint32_t seeds,
                     const std::optional<Timing>& timing) {
  const Schema& schema = dataset.schema();
  Topology topology{.tables = {}, .relations = {}, .seeds = {seeds}, .timing = timing};
  for (const Schema::Table& table : schema.tables) {
    const DatasetShape& shape = dataset.tables[topology.tables.size()].shape;
    const bool of_edges = table.edges_of.has_value();
    topology.tables.push_back(
        {table.name, of_edges, shape.nodes,
         std::max<std::uint64_t>(shape.feature_dim + shape.columns, of_edges ? 0 : 1),
         shape.feature_type});
    topology.tables.back().timed = timing && table.timed;
  }
  for (const auto& [name, source, target, reverse, edge_table, timed, reference] :
       schema.relations) {
    const Dataset& part = dataset.relations[topology.relations.size()];
    const bool has_features = edge_table && topology.tables[*edge_table].width > 0;
    topology.relations.push_back({name, source, target, reverse,
                                  has_features ? edge_table : std::nullopt, part.shape.edges,
                                  has_drawable_weights(part)});
    if (!timing) continue;
    Topology::Relation& added = topology.relations.back();
    added.timed = schema.has_edge_times(topology.relations.size() - 1);
    added.referenced = reverse && schema.relations[*reverse].reference;
    added.max_degree = std::min(part.manifest.max_degree, part.shape.edges);
  }
  if (const std::optional<std::uint32_t> relation = schema.tables[seeds].edges_of) {
    const Schema::Relation& whole = schema.relations[*relation];
    for (const auto& [end, type] :
         {std::pair(".source", whole.source), std::pair(".target", whole.target)}) {
      std::string name = whole.name + end;
      while (find_named(topology.relations, name)) name += '_';
      topology.relations.push_back({name, type, seeds, {}, {}, topology.tables[seeds].rows, false});
    }
  }
  return topology;
}

FeatureType common_feature_type(const Dataset& dataset) {
  const auto stores = [&](FeatureType type) {
    return std::ranges::any_of(dataset.tables, [&](const Dataset& table) {
      return table.features() != nullptr && table.shape.feature_type == type;
    });
  };
  for (const FeatureType type : {FeatureType::kF32, FeatureType::kF16, FeatureType::kInt8}) {
    if (stores(type)) return type;
  }
  return FeatureType::kF32;
}

}  // namespace millrace
