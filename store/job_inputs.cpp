#include "store/job_inputs.h"

#include <fmt/ranges.h>

#include <list>
#include <mutex>

#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/fingerprint.h"
#include "engine/features/drift.h"
#include "engine/features/encode.h"
#include "engine/features/fit.h"
#include "engine/features/graph_inputs.h"
#include "job/options.h"
#include "job/shapes.h"
#include "job/subject.h"

namespace millrace {
namespace {

/// A job that waits is planned again every second, so the latest fits are remembered.
Encoding fit_once(const Dataset& dataset, const FitOptions& options) {
  constexpr std::size_t kRemembered = 16 + kMaxNodeTypes + kMaxRelations;
  static std::mutex mutex;
  static std::list<std::pair<std::string, Encoding>> fits;
  const std::string key =
      fmt::format("{} {} {} {} {}", identity_of(dataset), dataset.manifest.features,
                  dataset.manifest.fill.value_or(NAN), options.scale, options.labels);
  {
    const std::scoped_lock lock(mutex);
    for (const auto& [known, encoding] : fits) {
      if (known == key) return encoding;
    }
  }
  Encoding encoding = fit_encoding(dataset, options);
  const std::scoped_lock lock(mutex);
  fits.emplace_front(key, encoding);
  if (fits.size() > kRemembered) fits.pop_back();
  return encoding;
}

Encoding own_encoding(const JobConfig& config, const Dataset& table, bool is_part) {
  if (is_part && !table.has_features()) return {};
  const FitOptions options{!config.no_scaling && table.manifest.imported, !config.on_links()};
  const bool fits = config.revision >= 2 && (table.has_features() || config.degree_input) &&
                    (options.scale || config.degree_input || table.manifest.raw);
  Encoding encoding =
      fits ? fit_once(table, options) : copy_of(table.manifest.columns, table.shape.feature_dim);
  encoding.missing_words = table.manifest.missing_words;
  encoding.fill = config.revision >= 2 ? table.manifest.fill : NAN;
  return encoding;
}

std::vector<Encoding> own_encodings(const JobConfig& config, const Dataset& dataset,
                                    const Topology& topology) {
  TopologyParts parts = parts_of(topology, dataset);
  // With its labels, by which its dates' cycles are chosen.
  if (!config.on_links()) parts.tables[topology.seeds[0]] = &subject_of(config, dataset);
  std::vector<Encoding> encodings;
  encodings.reserve(parts.tables.size());
  for (const Dataset* const table : parts.tables)
    encodings.push_back(own_encoding(config, *table, dataset.typed()));
  if (!config.no_neighbor_means) add_neighbor_means(topology, encodings);
  add_degrees(topology, parts, config.degree_input && config.revision >= 2, encodings);
  return encodings;
}

/// The first model's, in the order of this job's tables.
std::vector<Encoding> inherited_encodings(const SavedCard& saved, const ModelCard& card,
                                          const Dataset& dataset, const Topology& topology) {
  const TopologyParts theirs = parts_of(card.topology, dataset, saved.name);
  const TopologyParts ours = parts_of(topology, dataset);
  for (std::uint32_t r = 0; r < ours.relations.size(); ++r) {
    if (topology.is_end(r) || std::ranges::count(theirs.relations, ours.relations[r]) > 0) continue;
    fail(Kind::kInvalid, "{} has no weights for the relation {}. Import {} with the same schema.",
         saved.name, excerpt(topology.relations[r].name), dataset.folder.native());
  }
  std::vector<Encoding> encodings(ours.tables.size());
  for (std::size_t table = 0; table < encodings.size(); ++table) {
    const auto found = std::ranges::find(theirs.tables, ours.tables[table]);
    if (found != theirs.tables.end()) {
      encodings[table] = card.encodings[found - theirs.tables.begin()];
    } else if (!topology.tables[table].of_edges) {
      fail(Kind::kInvalid,
           "{} has no weights for the node type {}. Import {} with the same schema.", saved.name,
           excerpt(topology.tables[table].name), dataset.folder.native());
    }
    for (const Encoder& encoder : encodings[table].encoders) {
      const auto along =
          std::ranges::find(topology.relations, encoder.relation, &Topology::Relation::name);
      if (encoder.method != Encoder::kMean ||
          !topology.has_links(along - topology.relations.begin()))
        continue;
      fail(Kind::kInvalid,
           "{} reads the mean of the neighbours along {}, which would show it the links that this "
           "job predicts. Train it again with --no-neighbor-means, or leave --init-from out.",
           saved.name, excerpt(encoder.relation));
    }
  }
  return encodings;
}

void check_same_architecture(const SavedCard& saved, const ModelCard& card,
                             const JobConfig& config) {
  const JobConfig& first = card.config;
  std::vector<std::string> changes;
  if (first.fanout.size() != config.fanout.size())
    changes.push_back(fmt::format("numbers in --fanout \"{}\" (now {})", first.fanout.size(),
                                  config.fanout.size()));
  for (const Option& option : options()) {
    if (option.architecture && option.get(first) != option.get(config))
      changes.push_back(fmt::format("{} \"{}\" (now {})", option.flag(), option.get(first)[0],
                                    option.get(config)[0]));
  }
  if (!changes.empty())
    fail(Kind::kInvalid,
         "{} is of another architecture: it has {}.\nLeave those flags out, and the job takes the "
         "model's.",
         saved.name, fmt::join(changes, ", "));
}

/// The test must hold nothing that the first model trained on.
void inherit_split(const SavedCard& saved, const ModelCard& card, const JobConfig& config,
                   JobInputs& inputs) {
  const bool links = config.on_links();
  if (config.revision < 2) return;
  if (!links && card.split_seed) inputs.earlier_edge_split = saved.metadata.at("edge_split");
  if (links == (card.objective.task->on_links()) &&
      (links ? !card.split_seed : !saved.metadata.contains(kTrainedNodes))) {
    inputs.warnings.push_back(
        fmt::format("{} does not record the {} that it trained on. If any are in this job's test, "
                    "the results will read too high.",
                    saved.name, links ? "edges" : "nodes"));
  }
  if (!links || !card.split_seed) return;
  if (card.config.edge_split != config.edge_split)
    fail(Kind::kInvalid,
         "{} was trained with --edge-split {}, so it has seen edges that another split would test "
         "on. Leave the flag out.",
         saved.name, fmt::join(card.config.edge_split, ","));
  inputs.split_seed = *card.split_seed;
}

void inherit(const SavedCard& saved, const JobConfig& config, const Dataset& dataset,
             JobInputs& inputs) {
  const ModelCard card = read_model_card(saved);
  check_same_architecture(saved, card, config);
  inherit_split(saved, card, config, inputs);
  const Topology& topology = inputs.shape.typed;
  inputs.encodings = inherited_encodings(saved, card, dataset, topology);
  for (std::size_t table = 0; Encoding& encoding : inputs.encodings) {
    const Dataset& part = dataset.table(table++);
    if (part.has_features() && !is_encoded(encoding, part, saved.name))
      std::ranges::copy(follow_drift(encoding, part), std::back_inserter(inputs.warnings));
  }
  const DatasetShape shape = shape_for(config, inputs.shape);
  const std::string& names = subject_of(config, dataset).manifest.class_names;
  // A list of names that only one of them has is no difference.
  const auto theirs = saved.metadata.find("class_names");
  const bool renamed = theirs != saved.metadata.end() && theirs->second != "[]" && names != "[]" &&
                       theirs->second != names;
  const auto seeds_of = [](const Topology& of) {
    return std::pair(of.tables[of.seeds.front()].name, of.tables[of.seeds.back()].name);
  };
  if (card.objective.task == shape.task && card.objective.outputs == shape.classes && !renamed &&
      seeds_of(card.topology) == seeds_of(topology)) {
    inputs.inherited_layers = model_shape(config, shape).layers;
    return;
  }
  const bool only_the_head = card.topology.has_head() && topology.has_head();
  inputs.inherited_layers = config.fanout.size() - (only_the_head ? 0 : 1);
  inputs.warnings.push_back(
      fmt::format("{} predicts something else, so the last layer starts afresh.", saved.name));
}

/// A typed job bounds its repeats by the relation that has the most.
void count_repeats(const JobConfig& config, const Dataset& dataset, DatasetShape& shape) {
  const Topology& topology = shape.typed;
  const auto takes_all = [](const Fanout& fanout) {
    return std::ranges::count(fanout, kAllNeighbors) > 0;
  };
  const TopologyParts parts = parts_of(topology, dataset);
  for (std::uint32_t r = 0; r < parts.relations.size() && !config.on_links(); ++r) {
    const Topology::Relation& relation = topology.relations[r];
    if (relation.target == topology.seeds[0] && !topology.is_end(r) &&
        (takes_all(config.fanout) || takes_all(config.eval_fanout) || takes_all(relation.fanout)))
      count_repeats(subject_of(config, dataset), *parts.relations[r], shape);
  }
}

void check_width(const Encoding& encoding, const Dataset& table, bool may_have_none) {
  if ((encoding.inputs() > 0 || may_have_none) && encoding.inputs() <= kMaxFeatureDim) return;
  fail(Kind::kInvalid, "the columns of {} give {}. {}", table.folder.native(),
       counted(encoding.inputs(), "input"),
       encoding.inputs() == 0
           ? "Free text is not learnt from. Import other columns, or add --degree-input."
           : fmt::format("The limit is {}: import fewer.", commas(kMaxFeatureDim)));
}

}  // namespace

JobInputs plan_inputs(const JobConfig& config, const Dataset& dataset,
                      const std::optional<SavedCard>& initial) {
  JobInputs inputs{
      .shape = stored_shape(config, dataset), .encodings = {}, .split_seed = config.seed};
  Topology& topology = inputs.shape.typed;
  count_repeats(config, dataset, inputs.shape);
  if (initial) {
    inherit(*initial, config, dataset, inputs);
  } else {
    inputs.encodings = own_encodings(config, dataset, topology);
  }
  inputs.random_features = !dataset.typed() && !dataset.has_features() && !config.degree_input &&
                           inputs.encodings[0].inputs() == dataset.shape.feature_dim;
  inputs.can_be_mapped = !inputs.random_features;

  std::string recipe;
  for (std::size_t place = 0; const Encoding& encoding : inputs.encodings) {
    Topology::Table& table = topology.tables[place];
    const Dataset& part = dataset.table(place++);
    check_width(encoding, part, table.of_edges);
    const bool encoded = !inputs.random_features && encoding.inputs() > 0 &&
                         !is_encoded(encoding, part, initial ? initial->name : "the job");
    if (dataset.typed()) {
      table.width = encoding.inputs();
      table.encoded = encoded;
    } else if (encoded) {
      inputs.shape.encoded_dim = encoding.inputs();
    }
    if (!encoded) continue;
    // Degrees are counted without the edges that a link job holds out.
    const bool own_degrees = encoding.has_degree() && config.on_links();
    recipe += fmt::format("{}{} {} {} {}", table.name, columns_json(encoding.columns),
                          encoders_json(encoding.encoders), encoding.fill.has_value(),
                          part.manifest.features) +
              fmt::to_string(fmt::join(encoding.missing_words, "\n")) +
              (own_degrees ? fmt::format("{} {}", config.edge_split, inputs.split_seed) : "");
  }
  for (Topology::Relation& relation : topology.relations) {
    if (relation.edge_table && topology.tables[*relation.edge_table].width == 0)
      relation.edge_table.reset();
  }
  if (topology.links) recipe += topology.relations[*topology.links].name;
  if (!recipe.empty()) inputs.form = digest_of(std::as_bytes(std::span(recipe)));
  return inputs;
}

}  // namespace millrace
