#include "store/job_facts.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <boost/algorithm/string.hpp>
#include "engine/dataset/id_hashes.h"
#include "job/checks.h"
#include "job/shapes.h"
#include "job/subject.h"

namespace millrace {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobFacts, card, inherited_layers, positive, baseline_prediction,
                                   class_shares, target_offsets)

namespace {

/// Whether a target in time is of no and yes. Which is the rarer may change with the period.
bool asks_whether(const Dataset& target) {
  const std::string names = boost::to_lower_copy(boost::join(class_names_of(target), " "));
  return target.find(arrays::kRowTimes) != nullptr &&
         (names == "0 1" || names == "false true" || names == "no yes");
}

}  // namespace

JobFacts facts_of(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs) {
  const Manifest& manifest = dataset.manifest;
  const bool links = config.on_links();
  JobFacts facts{.inherited_layers = inputs.inherited_layers,
                 .baseline_prediction = {0},
                 .target_offsets = manifest.target_offsets};
  Metadata& card = facts.card;
  if (config.revision < 2) {
    card["features"] = manifest.features;
  } else {
    add_encodings(inputs.shape.typed, inputs.encodings, card);
  }
  std::vector<std::string_view> random;
  if (inputs.random_features) random.emplace_back("features");
  if (!dataset.has_labels() && !links) random.emplace_back("labels");
  if (!random.empty()) card["random"] = fmt::to_string(fmt::join(random, " and "));
  if (!manifest.undirected.empty() && !inputs.shape.typed.typed())
    card["undirected"] = manifest.undirected;
  if (links && !inputs.shape.typed.timing)
    card["edge_split"] = fmt::format("{} by {}seed {}", fmt::join(config.edge_split, ","),
                                     config.revision >= 2 ? "ids and " : "", inputs.split_seed);
  if (!links) {
    card["class_names"] = output_names(config, dataset);
    if (!inputs.earlier_edge_split.empty()) card["edge_split"] = inputs.earlier_edge_split;
  }
  return facts;
}

void add_label_facts(const JobConfig& config, const Dataset& dataset, const LabelledNodes& labelled,
                     JobFacts& facts) {
  const DatasetShape shape = shape_for(config, dataset.shape);
  const std::span training = labelled.of(kTrainSplit);
  facts.baseline_prediction =
      shape.task->baseline_prediction({shape.task, shape.classes}, labelled.labels, training);
  if (!dataset.has_labels()) return;
  if (shape.task->labels == LabelKind::kClass && shape.classes == 2) {
    const std::vector counts = count_classes(labelled.labels.classes, shape.classes, training);
    if (config.revision >= 2)
      facts.positive = given_positive(config, dataset)
                           .value_or(counts[0] < counts[1] && !asks_whether(dataset) ? 0 : 1);
  }
  if (config.revision < 2) return;
  if (shape.task->labels == LabelKind::kClass && shape.classes == 2)
    facts.card["positive_class"] = class_names_of(dataset).at(facts.positive);
}

void record_trained_nodes(const JobConfig& config, const Dataset& dataset,
                          const LabelledNodes& labelled, const std::string& table, NodeSet trained,
                          const std::stop_token& stop, JobFacts& facts) {
  const std::span training = config.refit ? labelled.nodes : labelled.of(kTrainSplit);
  if (config.revision < 2 || !dataset.has_labels() ||
      trained.size() + training.size() > NodeSet::kMostNodes)
    return;
  std::vector<bool> trains(dataset.shape.nodes);
  for (const NodeId node : training) trains[node] = true;
  std::vector<std::uint64_t> hashes;
  for_each_id_hash(dataset, stop, [&](NodeId node, std::uint64_t hash) {
    if (trains[node]) hashes.push_back(hash_in(table, hash));
  });
  trained.add(hashes);
  facts.card[kTrainedNodes] = trained.text();
}

std::string serialize(const JobFacts& facts) {
  return nlohmann::json(facts).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

JobFacts parse_facts(std::span<const char> text) {
  return nlohmann::json::parse(text.begin(), text.end());
}

}  // namespace millrace
