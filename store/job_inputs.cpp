#include "store/job_inputs.h"

#include <fmt/ranges.h>

#include "base/memo.h"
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
  static Memo<Encoding> fits(16 + kMaxNodeTypes + kMaxRelations);
  const std::string key =
      fmt::format("{} {} {} {} {} {}", identity_of(dataset), dataset.manifest.features,
                  dataset.manifest.fill.value_or(NAN), options.scale, options.labels,
                  options.timing ? options.timing->training_end : INT64_MAX);
  return fits.get(key, [&] { return fit_encoding(dataset, options); });
}

Encoding own_encoding(const JobConfig& config, const Dataset& table, const Topology& topology) {
  if (topology.typed() && !table.has_features()) return {};
  const FitOptions options{!config.no_scaling && table.manifest.imported,
                           !config.on_links() && !topology.timing, topology.timing};
  const bool fits = config.revision >= 2 && (table.has_features() || config.degree_input) &&
                    (options.scale || config.degree_input || table.manifest.raw || topology.timing);
  Encoding encoding =
      fits ? fit_once(table, options) : copy_of(table.manifest.columns, table.shape.feature_dim);
  encoding.missing_words = table.manifest.missing_words;
  encoding.fill = config.revision >= 2 ? table.manifest.fill : NAN;
  return encoding;
}

/// Whether a node's own time can differ from that of the event which leads to it.
bool needs_own_time(const Schema& schema, const Topology& topology, std::uint32_t table) {
  if (!topology.tables[table].timed || topology.tables[table].of_edges) return false;
  if (topology.forecasts() && topology.seeds[0] == table) return true;
  return std::ranges::any_of(schema.relations, [&](const Schema::Relation& relation) {
    return (relation.timed || relation.edge_table) &&
           (relation.source == table || relation.target == table);
  });
}

/// Gives a table of a job with times its dates, and the inputs that its head must not read.
void add_dates(const Dataset& dataset, const Encoding& encoding, std::uint32_t place,
               const Topology* inherited, Topology& topology) {
  Topology::Table& table = topology.tables[place];
  if (!topology.timing || (table.of_edges && place != topology.seeds[0])) return;
  table.dates = encoding.ages() + (needs_own_time(dataset.schema(), topology, place) ? 1 : 0);
  for (const Topology::Table& theirs :
       inherited ? std::span(inherited->tables) : std::span<const Topology::Table>()) {
    if (theirs.name == table.name && !table.of_edges) table.dates = theirs.dates;
  }
  for (const Encoder& encoder : encoding.encoders) {
    if (table.hidden > 0 || reads_label(dataset, place, encoding, encoder))
      table.hidden += encoder.inputs();
  }
}

std::vector<Encoding> own_encodings(const JobConfig& config, const Dataset& dataset,
                                    const Topology& topology) {
  TopologyParts parts = parts_of(topology, dataset);
  // With its labels, by which its dates' cycles are chosen.
  if (!config.on_links() && !topology.timing)
    parts.tables[topology.seeds[0]] = &subject_of(config, dataset);
  std::vector<Encoding> encodings;
  encodings.reserve(parts.tables.size());
  for (const Dataset* const table : parts.tables) {
    const std::size_t place = encodings.size();
    // Encoders of a snapshot's edges would be fitted on the later ones too.
    const bool is_read = !config.snapshot || !topology.tables[place].of_edges;
    Encoding& encoding =
        encodings.emplace_back(is_read ? own_encoding(config, *table, topology) : Encoding());
    // Labels go last. Only with times may the other edges' labels be read, since they are earlier.
    const auto labels = std::ranges::stable_partition(
        encoding.encoders,
        [&](const Encoder& encoder) { return !reads_label(dataset, place, encoding, encoder); });
    const auto unread = std::ranges::remove_if(labels, [&](const Encoder& encoder) {
      return !topology.tables[place].timed || encoder.method == Encoder::kAge;
    });
    encoding.encoders.erase(unread.begin(), unread.end());
  }
  if (!config.no_neighbor_means && !topology.timing) add_neighbor_means(topology, encodings);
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
  if (config.revision < 2 || (card.trained_until && (links || inputs.shape.typed.forecasts())))
    return;
  if (!links && card.split_seed) inputs.earlier_edge_split = saved.metadata.at("edge_split");
  const bool lists = inputs.shape.listed_links[0] + inputs.shape.listed_links[1] > 0;
  if (links == (card.objective.task->on_links()) &&
      (links ? !card.split_seed || (lists && !card.records_links)
             : !saved.metadata.contains(kTrainedNodes))) {
    inputs.warnings.push_back(
        fmt::format("{} does not record the {} that it trained on. If any are in this job's test, "
                    "the results will read too high.",
                    saved.name, links ? "edges" : "nodes"));
  }
  if (!links || !card.split_seed) return;
  if (card.config.edge_split != config.edge_split && !card.records_links)
    fail(Kind::kInvalid,
         "{} was trained with --edge-split {}, so it has seen edges that another split would test "
         "on. Leave the flag out.",
         saved.name, fmt::join(card.config.edge_split, ","));
  inputs.split_seed = *card.split_seed;
}

void inherit(const SavedCard& saved, const ModelCard& card, const JobConfig& config,
             const Dataset& dataset, JobInputs& inputs) {
  check_same_architecture(saved, card, config);
  std::optional<Timing>& timing = inputs.shape.typed.timing;
  if (timing.has_value() != card.topology.timing.has_value())
    fail(
        Kind::kInvalid,
        "{} was trained {} times, and this job is not. Leave --init-from out, or train both alike.",
        saved.name, timing ? "without" : "with");
  if (timing && card.topology.timing) timing->cycles = card.topology.timing->cycles;
  inherit_split(saved, card, config, inputs);
  for (Topology::Table& table : inputs.shape.typed.tables) {
    const auto theirs = std::ranges::find(card.topology.tables, table.name, &Topology::Table::name);
    if (!table.name.empty() && theirs != card.topology.tables.end())
      table.learned = theirs->learned;
  }
  const Topology& topology = inputs.shape.typed;
  inputs.encodings = inherited_encodings(saved, card, dataset, topology);
  for (std::size_t table = 0; Encoding& encoding : inputs.encodings) {
    const Dataset& part = dataset.table(table++);
    if (part.has_features() && !is_encoded(encoding, part, saved.name))
      std::ranges::copy(follow_drift(encoding, part), std::back_inserter(inputs.warnings));
  }
  const DatasetShape shape = shape_for(config, inputs.shape);
  const std::string names = output_names(config, subject_of(config, dataset));
  // A list of names that only one of them has is no difference.
  const auto theirs = saved.metadata.find("class_names");
  const bool renamed = theirs != saved.metadata.end() && theirs->second != "[]" && names != "[]" &&
                       theirs->second != names;
  const auto seeds_of = [](const Topology& of) {
    return std::pair(of.tables[of.seeds.front()].name, of.tables[of.seeds.back()].name);
  };
  if (card.objective.task == shape.task && card.objective.outputs == shape.classes && !renamed &&
      seeds_of(card.topology) == seeds_of(topology)) {
    inputs.inherited_layers =
        model_shape(config, shape).layers + (card.config.pair_features ? 1 : 0);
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
  for (std::uint32_t r = 0; r < parts.relations.size() && !config.on_links() && !topology.timing;
       ++r) {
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
  const std::optional<ModelCard> card =
      initial ? std::optional(read_model_card(*initial)) : std::nullopt;
  const Topology* inherited = nullptr;
  if (initial && card) {
    inherited = &card->topology;
    inherit(*initial, *card, config, dataset, inputs);
  } else {
    inputs.encodings = own_encodings(config, dataset, topology);
  }
  inputs.random_features = !dataset.typed() && !dataset.has_features() && !config.degree_input &&
                           inputs.encodings[0].inputs() == dataset.shape.feature_dim;
  inputs.can_be_mapped = !inputs.random_features;

  std::string recipe;
  for (std::size_t place = 0; const Encoding& encoding : inputs.encodings) {
    Topology::Table& table = topology.tables[place];
    add_dates(dataset, encoding, place, inherited, topology);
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
