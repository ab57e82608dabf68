#include "job/subject.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>
#include <charconv>

#include <nlohmann/json.hpp>
#include "base/text.h"
#include "engine/dataset/parts.h"
#include "job/shapes.h"
#include "job/timing.h"

namespace millrace {
namespace {

std::string name_list(const auto& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const auto& entry : entries) names.push_back(excerpt(entry.name));
  return fmt::to_string(fmt::join(names, ", "));
}

/// In any letter case, if no name is just so.
std::uint32_t place_named(const auto& entries, const std::string& name, std::string_view flag,
                          const Dataset& dataset) {
  for (const bool exactly : {true, false}) {
    const auto found = std::ranges::find_if(entries, [&](const auto& entry) {
      return exactly ? entry.name == name : boost::iequals(entry.name, name);
    });
    if (found != entries.end()) return static_cast<std::uint32_t>(found - entries.begin());
  }
  fail(Kind::kInvalid, "{} names {}, and {} has {}.", flag, excerpt(name), dataset.folder.native(),
       entries.empty() ? "none" : name_list(entries));
}

std::uint32_t chosen_target(const JobConfig& config, const Dataset& dataset) {
  const std::vector<Schema::Target>& targets = dataset.schema().targets;
  if (config.target) return place_named(targets, *config.target, "--target", dataset);
  if (targets.empty()) {
    fail(Kind::kInvalid,
         "{} has no labels, so there is nothing to learn. Import it again with a target or a label "
         "column, or learn its edges with --task link.",
         dataset.folder.native());
  }
  if (targets.size() == 1) return 0;
  fail(Kind::kInvalid, "{} has the targets {}. Choose one with --target.", dataset.folder.native(),
       name_list(targets));
}

std::uint32_t chosen_relation(const JobConfig& config, const Dataset& dataset) {
  const std::vector<Schema::Relation>& relations = dataset.schema().relations;
  if (config.relation) return place_named(relations, *config.relation, "--relation", dataset);
  std::vector<Schema::Relation> forward;
  for (std::uint32_t r = 0; r < relations.size(); ++r) {
    if (relations[r].reverse.value_or(r) >= r) forward.push_back(relations[r]);
  }
  if (forward.size() == 1) return 0;
  fail(Kind::kInvalid, "{} has the relations {}. Choose the one to predict with --relation.",
       dataset.folder.native(), name_list(forward));
}

void check_snapshot(const JobConfig& config, const Dataset& dataset, std::uint32_t relation) {
  if (config.ignore_times || !has_all_the_times(dataset, relation))
    fail(Kind::kInvalid,
         "--snapshot cuts the edges of {} at a time, so those must have times, and nothing else in "
         "{} may. Leave it out{}.",
         excerpt(dataset.schema().relations[relation].name), dataset.folder.native(),
         config.ignore_times ? ", or --ignore-times" : "");
  link_timing(config, dataset, relation);
}

[[noreturn]] void refuse_fanouts(const std::string& part) {
  fail(Kind::kInvalid,
       "--relation-fanout has {}. Give each relation once, with one number or one for each layer, "
       "as in cites=15,10,writes=5. A number is from 0 to {}, or -1 for all neighbours.",
       excerpt(part), commas(kMaxFanout));
}

void set_fanouts(const std::string& text, const Dataset& dataset, Topology& topology) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(","));
  Fanout* fanout = nullptr;
  for (const std::string& part : parts) {
    const std::size_t equals = part.rfind('=');
    if (equals != std::string::npos) {
      const std::string name = boost::trim_copy(part.substr(0, equals));
      fanout = &topology
                    .relations[place_named(dataset.schema().relations, name, "--relation-fanout",
                                           dataset)]
                    .fanout;
      if (!fanout->empty()) refuse_fanouts(part);
    }
    const std::string digits = boost::trim_copy(part.substr(equals + 1));
    std::int32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (!fanout || error != std::errc() || end != digits.data() + digits.size() ||
        number < kAllNeighbors || number > kMaxFanout)
      refuse_fanouts(part);
    fanout->push_back(number);
  }
}

}  // namespace

const Dataset& subject_of(const JobConfig& config, const Dataset& dataset) {
  if (dataset.typed()) {
    return config.on_links() ? dataset.relations[chosen_relation(config, dataset)]
                             : dataset.targets[chosen_target(config, dataset)];
  }
  if (config.snapshot)
    fail(Kind::kInvalid, "--snapshot needs edges with times, and {} has none. Leave it out.",
         dataset.folder.native());
  if (config.target || config.relation || config.relation_fanout) {
    fail(Kind::kInvalid,
         "{} has one node type and one relation, with no names. Leave out --target, --relation and "
         "--relation-fanout, or import it from a schema.",
         dataset.folder.native());
  }
  return dataset.table(0);
}

DatasetShape stored_shape(const JobConfig& config, const Dataset& dataset) {
  DatasetShape shape = subject_of(config, dataset).shape;
  if (!dataset.typed()) return shape;
  Topology& topology = shape.typed;
  const bool timed = dataset.schema().times && !config.ignore_times && !config.snapshot;
  if (config.on_links()) {
    const std::uint32_t relation = chosen_relation(config, dataset);
    std::optional<Timing> timing;
    if (timed) {
      const JobTiming periods = link_timing(config, dataset, relation);
      timing = periods.timing;
      shape.splits = periods.events;
    }
    topology = topology_of(dataset, 0, timing);
    topology.links = relation;
    if (config.snapshot) check_snapshot(config, dataset, relation);
    const Topology::Relation& links = topology.relations[*topology.links];
    topology.seeds = {links.source};
    if (links.target != links.source) topology.seeds.push_back(links.target);
    shape.nodes += topology.link_shift();
    if (shape.nodes > kMaxNodes)
      fail(Kind::kInvalid, "{} joins {}, and the limit for links is {}.", excerpt(links.name),
           counted(shape.nodes, "node"), commas(kMaxNodes));
  } else {
    const std::uint32_t place = chosen_target(config, dataset);
    const Schema::Target& target = dataset.schema().targets[place];
    if (target.timed && !timed)
      fail(Kind::kInvalid,
           "the examples of {} are at times of their own. Leave --ignore-times out.",
           excerpt(target.name));
    topology =
        topology_of(dataset, target.table,
                    timed ? std::optional(target_timing(dataset, place).timing) : std::nullopt);
    topology.target = target.name;
    shape.edges = topology.edges();
  }
  for (std::size_t place = 0; Topology::Table& table : topology.tables) {
    const bool featureless =
        !dataset.tables[place++].has_features() && table.rows <= kMostDefaultEmbeddings;
    if (!table.of_edges && (config.embed == Embedded::kAll || featureless))
      table.learned = config.node_embeddings;
  }
  if (config.relation_fanout) set_fanouts(*config.relation_fanout, dataset, topology);
  shape.feature_type = common_feature_type(dataset);
  return shape;
}

std::string output_names(const JobConfig& config, const Dataset& subject) {
  if (subject.shape.late_classes == 0) return subject.manifest.class_names;
  std::vector<std::string> names = class_names_of(subject);
  names.resize(shape_for(config, subject.shape).classes);
  return nlohmann::json(names).dump();
}

}  // namespace millrace
