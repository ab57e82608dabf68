#include "job/timing.h"

#include "base/error.h"
#include "base/memo.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/periods.h"
#include "engine/sampling/methods.h"

namespace millrace {
namespace {

/// A job that waits is planned again every second.
JobTiming remembered(const std::string& key, const std::function<JobTiming()>& find) {
  static Memo<JobTiming> latest(64);
  return latest.get(key, find);
}

TimeSpan span_of(const Dataset& dataset) {
  return dataset.schema().times.value_or(TimeSpan());
}

/// The shares divide what the given times leave open. Events of one instant stay together.
JobTiming divide_events(const JobConfig& config, const Dataset& relation, TimeUnit unit) {
  const InputFile& times = *relation.find(arrays::kEdgeTimes);
  const auto end_before = [&](const std::optional<std::string>& from, std::string_view flag) {
    return from ? std::optional(parse_time(*from, unit, flag) - 1) : std::nullopt;
  };
  const std::optional<Time> given_training = end_before(config.valid_from, "--valid-from");
  const std::optional<Time> given_validation = end_before(config.test_from, "--test-from");
  const auto end_at = [&](std::uint64_t after, std::uint64_t among, double share) {
    const std::uint64_t count = after + std::llround(share * static_cast<double>(among));
    return count == 0 ? kAlways : nth_time(times, count - 1);
  };
  const auto [train, valid, test] = config.edge_split;
  const std::uint64_t all = relation.shape.edges;
  Timing timing{Timing::kEvents, unit};
  if (given_training) {
    timing.training_end = *given_training;
  } else if (given_validation) {
    timing.training_end =
        end_at(0, period_until(times, *given_validation).count, train / (train + valid));
  } else {
    timing.training_end = end_at(0, all, train);
  }
  const Period training = period_until(times, timing.training_end);
  timing.validation_end =
      given_validation
          ? *given_validation
          : std::max(timing.training_end, end_at(training.count, all - training.count,
                                                 valid > 0 ? valid / (valid + test) : 0));
  if (timing.validation_end < timing.training_end)
    fail(Kind::kInvalid, "--test-from is before --valid-from. The test comes last.");
  if (training.count == 0)
    fail(Kind::kInvalid, "no event is left to train on: the first is at {}. {}",
         time_text(period_until(times, kLatestTime).first, unit),
         given_training || given_validation ? "Give a later --valid-from and --test-from."
                                            : "Raise the first share of --edge-split.");
  timing.cycles = training.cycles(unit);
  const std::uint64_t untested = period_until(times, timing.validation_end).count;
  return {timing, {training.count, untested - training.count, all - untested}};
}

}  // namespace

JobTiming link_timing(const JobConfig& config, const Dataset& dataset, std::size_t relation) {
  if (!dataset.schema().relations[relation].timed)
    fail(Kind::kInvalid,
         "{} has times, and the edges of {} have none of their own, so there is no moment to "
         "predict "
         "them at. Import them with a time column, or add --ignore-times.",
         dataset.folder.native(), excerpt(dataset.schema().relations[relation].name));
  const Dataset& edges = dataset.relations[relation];
  return remembered(
      fmt::format("{}\n{}\n{}\n{}", identity_of(edges), fmt::join(config.edge_split, " "),
                  config.valid_from.value_or("\n"), config.test_from.value_or("\n")),
      [&] { return divide_events(config, edges, span_of(dataset).unit); });
}

JobTiming target_timing(const Dataset& dataset, std::size_t target) {
  const TimeSpan span = span_of(dataset);
  const Dataset& examples = dataset.targets[target];
  if (!examples.find(arrays::kRowTimes)) return {{Timing::kLatest, span.unit, span.last}};
  return remembered(identity_of(examples), [&] {
    const Period training = training_period(examples);
    return JobTiming{
        {.examples = dataset.schema().targets[target].timed ? Timing::kForecasts : Timing::kEvents,
         .unit = span.unit,
         .training_end = training.last,
         .cycles = training.cycles(span.unit)}};
  });
}

bool has_all_the_times(const Dataset& dataset, std::uint32_t relation) {
  const Schema& schema = dataset.schema();
  for (std::uint32_t r = 0; r < schema.relations.size(); ++r) {
    if (schema.relations[r].timed != (r == relation || schema.relations[r].reverse == relation))
      return false;
  }
  return std::ranges::none_of(
      schema.tables, [](const Schema::Table& table) { return table.timed && !table.edges_of; });
}

double share_of_repeats(const Dataset& relation, Time end) {
  constexpr std::uint64_t kEnoughEvents = 1 << 20;
  std::vector<EdgeOffset> offsets(relation.shape.nodes + 1);
  load_offsets(relation, offsets, {});
  std::uint64_t events = 0;
  std::uint64_t repeats = 0;
  std::vector<Time> times;
  std::vector<NodeId> sources;
  for (std::size_t node = 0; node < relation.shape.nodes && events < kEnoughEvents; ++node) {
    times.resize(std::min(kEnoughEvents, offsets[node + 1] - offsets[node]));
    read_times(*relation.find(arrays::kEdgeTimes), offsets[node], times);
    sources.resize(std::ranges::upper_bound(times, end) - times.begin());
    relation.neighbors().read(offsets[node], std::span(sources));
    std::ranges::sort(sources);
    events += sources.size();
    repeats += std::ranges::unique(sources).size();
  }
  return static_cast<double>(repeats) / static_cast<double>(std::max<std::uint64_t>(1, events));
}

void check_timed_options(const JobConfig& config, const Topology& topology) {
  if (!topology.timing) {
    if (config.sample_type == &kRecent ||
        (!config.snapshot && (config.valid_from || config.test_from)))
      fail(Kind::kInvalid,
           "--sample-type recent, --valid-from and --test-from need times, and this job has none. "
           "Leave them out, or import the dataset with a time column.");

    return;
  }
  if (std::ranges::count(kTimedSamplers, config.sample_type) == 0)
    fail(Kind::kInvalid,
         "--sample-type {} cannot keep an example from later events. Choose recent, uniform or "
         "uniform_replace.",
         config.sample_type->name);
  if (config.model->only_embeddings || config.loss == LinkLoss::kSoftmax ||
      config.hard_negatives > 0)
    fail(Kind::kInvalid,
         "--model lightgcn, --loss softmax and --hard-negatives give a node one row at all times, "
         "which would show examples their future. Leave them out, or for links add --snapshot.");
  if (config.degree_input)
    fail(Kind::kInvalid,
         "--degree-input would count later events. Leave it out: with times, a model gets each "
         "node's earlier events anyway.");
}

}  // namespace millrace
