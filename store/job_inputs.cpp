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
#include "job/options.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// A job that waits is planned again every second, so the latest fits are remembered.
Encoding fit_once(const Dataset& dataset, const FitOptions& options) {
  constexpr std::size_t kRemembered = 16;
  static std::mutex mutex;
  static std::list<std::pair<std::string, Encoding>> fits;
  const std::string key = fmt::format(
      "{} {} {} {} {} {}", identity_of(dataset), dataset.manifest.features,
      dataset.manifest.fill.value_or(NAN), options.scale, options.degree, options.labels);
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

Encoding own_encoding(const JobConfig& config, const Dataset& dataset) {
  const FitOptions options{!config.no_scaling && dataset.manifest.imported, config.degree_input,
                           !config.on_links()};
  const bool fits = config.revision >= 2 && (dataset.has_features() || options.degree) &&
                    (options.scale || options.degree || dataset.manifest.raw);
  Encoding encoding = fits ? fit_once(dataset, options)
                           : copy_of(dataset.manifest.columns, dataset.shape.feature_dim);
  encoding.missing_words = dataset.manifest.missing_words;
  encoding.fill = config.revision >= 2 ? dataset.manifest.fill : NAN;
  return encoding;
}

void check_same_architecture(const SavedCard& saved, const ModelCard& card,
                             const JobConfig& config) {
  JobConfig first = card.config;
  first.degree_input = card.encoding.has_degree();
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
  inputs.encoding = card.encoding;
  if (dataset.has_features() && !is_encoded(inputs.encoding, dataset, saved.name))
    std::ranges::copy(follow_drift(inputs.encoding, dataset), std::back_inserter(inputs.warnings));
  const DatasetShape shape = shape_for(config, dataset.shape);
  // A list of names that only one of them has is no difference.
  const auto theirs = saved.metadata.find("class_names");
  const bool renamed = theirs != saved.metadata.end() && theirs->second != "[]" &&
                       dataset.manifest.class_names != "[]" &&
                       theirs->second != dataset.manifest.class_names;
  inputs.inherited_layers = config.fanout.size();
  if (card.objective.task == shape.task && card.objective.outputs == shape.classes && !renamed)
    return;
  --inputs.inherited_layers;
  inputs.warnings.push_back(
      fmt::format("{} predicts something else, so the last layer starts afresh.", saved.name));
}

}  // namespace

JobInputs plan_inputs(const JobConfig& config, const Dataset& dataset,
                      const std::optional<SavedCard>& initial) {
  JobInputs inputs{.shape = dataset.shape, .encoding = {}, .split_seed = config.seed};
  if (!config.on_links() && (std::ranges::count(config.fanout, kAllNeighbors) > 0 ||
                             std::ranges::count(config.eval_fanout, kAllNeighbors) > 0))
    count_repeats(dataset, inputs.shape);
  if (initial) {
    inherit(*initial, config, dataset, inputs);
  } else {
    inputs.encoding = own_encoding(config, dataset);
  }
  const Encoding& encoding = inputs.encoding;
  if (encoding.inputs() == 0 || encoding.inputs() > kMaxFeatureDim) {
    fail(Kind::kInvalid, "the columns of {} give {}. {}", dataset.folder.native(),
         counted(encoding.inputs(), "input"),
         encoding.inputs() == 0
             ? "Free text is not learnt from. Import other columns, or add --degree-input."
             : fmt::format("The limit is {}: import fewer.", commas(kMaxFeatureDim)));
  }
  inputs.random_features = !dataset.has_features() && !config.degree_input &&
                           encoding.inputs() == dataset.shape.feature_dim;
  inputs.can_be_mapped = !inputs.random_features;
  if (inputs.random_features || is_encoded(encoding, dataset, initial ? initial->name : "the job"))
    return inputs;
  inputs.shape.encoded_dim = encoding.inputs();
  // Degrees are counted without the edges that a link job holds out.
  const bool own_degrees = encoding.has_degree() && config.on_links();
  const std::string recipe =
      fmt::format("{} {} {} {}", columns_json(encoding.columns), encoders_json(encoding.encoders),
                  encoding.fill.has_value(), dataset.manifest.features) +
      fmt::to_string(fmt::join(encoding.missing_words, "\n")) +
      (own_degrees ? fmt::format("{} {}", config.edge_split, inputs.split_seed) : "");
  inputs.form = digest_of(std::as_bytes(std::span(recipe)));
  return inputs;
}

}  // namespace millrace
