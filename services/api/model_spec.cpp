#include "services/api/model_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "artifacts/model_card.h"
#include "engine/sampling/methods.h"
#include "services/api/spec_limits.h"

namespace millrace {
namespace {

template <class Names, class NameOf = std::identity>
std::size_t place_among(const Names& names, std::string_view flag, const std::string& given,
                        NameOf name_of = {}) {
  std::vector<std::string_view> words(names.size());
  std::ranges::transform(names, words.begin(), name_of);
  const auto found = std::ranges::find(words, given);
  if (found == words.end())
    fail(Kind::kInvalid, "{} is {}, and this release has {}.", flag, excerpt(given),
         fmt::join(words, ", "));
  return found - words.begin();
}

void check_fanout(std::string_view flag,
                  const google::protobuf::RepeatedField<std::int32_t>& numbers) {
  constexpr std::int32_t kMaxFanout = 100'000;
  if (std::cmp_greater(numbers.size(), kMaxLayers))
    fail(Kind::kInvalid, "{} has {} numbers, one for each layer, and the limit is {}.", flag,
         numbers.size(), kMaxLayers);
  for (const std::int32_t fanout : numbers) {
    if (fanout != kAllNeighbors && (fanout < 1 || fanout > kMaxFanout))
      fail(Kind::kInvalid, "{} has {}. Each number must be from 1 to {}, or -1 for all neighbours.",
           flag, fanout, commas(kMaxFanout));
  }
}

/// For a flag that the rest of the job would leave without effect.
void check_use(std::string_view flags, bool given, bool used, std::string_view need) {
  if (given && !used) fail(Kind::kInvalid, "{} only with {}.", flags, need);
}

void check_architecture(const v1::JobSpec& spec, const JobConfig& config) {
  check_use("--aggregation works", spec.has_aggregation(), config.model->has_aggregation,
            "--model sage");
  check_use("--heads works", spec.has_heads(), config.model->has_heads, "--model gat");
  check_use("--layer-norm works", spec.layer_norm(), spec.fanout_size() > 1,
            "a hidden layer, and so two numbers in --fanout");
  check_use("--residual works", spec.residual(), spec.fanout_size() > 2,
            "two hidden layers, and so three numbers in --fanout");
  if (config.hidden % config.heads != 0)
    fail(Kind::kInvalid, "--hidden is {}, and must be a multiple of --heads, which is {}.",
         config.hidden, config.heads);
  check_number("--input-dropout", spec.input_dropout(),
               spec.input_dropout() >= 0 && spec.input_dropout() < 1, "at least 0 and below 1");
}

void check_sampling(const v1::JobSpec& spec, const JobConfig& config) {
  if (spec.eval_fanout_size() > 1 && spec.eval_fanout_size() != spec.fanout_size())
    fail(Kind::kInvalid,
         "--eval-fanout has {} numbers, and --fanout {}. Give as many, or one for all layers.",
         spec.eval_fanout_size(), spec.fanout_size());
  const bool walks = config.method->walks;
  check_use("--num-random-walk, --random-walk-length and --random-walk-restart-prob work",
            spec.has_num_random_walk() || spec.has_random_walk_length() ||
                spec.has_random_walk_restart_prob(),
            walks, "--sample-type random_walk");
  check_range("--num-random-walk", spec.has_num_random_walk(), spec.num_random_walk(), 1,
              kMostVisits);
  check_range("--random-walk-length", spec.has_random_walk_length(), spec.random_walk_length(), 1,
              kMostVisits);
  check_range("--num-random-walk times --random-walk-length", walks,
              std::int64_t{config.walks.count} * config.walks.length, 1, kMostVisits);
  check_number("--random-walk-restart-prob", config.walks.stop,
               config.walks.stop >= 0 && config.walks.stop <= 1, "from 0 to 1");
  if (walks && (sampling_of(config).needs_norms() || config.reduce == Reduce::kSum))
    fail(Kind::kInvalid,
         "GCN and --aggregation sum estimate a sum over a node's edges, which random walks leave. "
         "Choose another --sample-type.");
}

void check_task(const v1::JobSpec& spec, const JobConfig& config) {
  check_use("--negatives and --edge-split work", spec.has_negatives() || !spec.edge_split().empty(),
            config.on_links(), "--task link");
  check_range("--negatives", spec.has_negatives(), spec.negatives(), 1, 1000);
  const auto [train, valid, test] = config.edge_split;
  if (const bool fair =
          train > 0 && valid >= 0 && test >= 0 && std::abs(train + valid + test - 1) < 1e-6;
      !spec.edge_split().empty() && (spec.edge_split_size() != 3 || !fair)) {
    fail(Kind::kInvalid,
         "--edge-split is {}. Give the shares of training, validation and test edges: the first "
         "above 0, and together 1.",
         fmt::join(spec.edge_split(), ","));
  }
  for (const double weight : spec.class_weights())
    check_number("one of --class-weights", weight, weight > 0 && weight <= 1e9,
                 "above 0 and at most 1e9");
  if (spec.balance_classes() && !spec.class_weights().empty())
    fail(
        Kind::kInvalid,
        "--balance-classes chooses the weights that --class-weights gives. Leave one of them out.");
  check_number("--downsample", spec.downsample(),
               !spec.has_downsample() || (spec.downsample() > 0 && spec.downsample() <= 1),
               "above 0 and at most 1");
}

void read_names(const v1::JobSpec& spec, JobConfig& config) {
  if (spec.has_model())
    config.model = kModels.at(place_among(kModels, "--model", spec.model(), &ModelType::name));
  if (spec.has_aggregation())
    config.reduce =
        static_cast<Reduce>(place_among(kReduceNames, "--aggregation", spec.aggregation()));
  if (spec.has_sample_type())
    config.method = kSamplerTypes.at(
        place_among(kSamplerTypes, "--sample-type", spec.sample_type(), &SamplerType::name));
  if (spec.has_task())
    config.task = kTaskTypes.at(place_among(kTaskTypes, "--task", spec.task(), &Task::name));
  if (spec.has_lr_schedule())
    config.rate_schedule = static_cast<RateSchedule>(
        place_among(kRateScheduleNames, "--lr-schedule", spec.lr_schedule()));
  if (spec.has_select_metric())
    config.select_metric =
        static_cast<Metric>(place_among(kMetricNames, "--select-metric", spec.select_metric()));
}

}  // namespace

bool leaves_architecture_open(const v1::JobSpec& given) {
  return !given.has_model() && given.fanout().empty() && !given.has_hidden() &&
         given.sample_type() != kRandomWalks.name && given.defaults() != kGnnLabDefaults &&
         given.revision() != 1;
}

int layers_for(const v1::JobSpec& given, int usual) {
  if (given.eval_fanout_size() > 1) return given.eval_fanout_size();
  return given.residual() ? 3 : usual;
}

void set_model_defaults(const v1::JobSpec& given, v1::JobSpec& spec) {
  if (given.model() == "gat") spec.set_heads(4);
  if (given.model() == "gcn" && given.defaults() == kGnnLabDefaults && given.revision() != 1) {
    spec.clear_fanout();
    for (const int fanout : {5, 10, 15}) spec.add_fanout(fanout);
    spec.set_weight_decay(0.0005);
  }
  const bool walks = given.sample_type() == kRandomWalks.name;
  if (given.has_model() ? given.model() != "pinsage" : !walks) return;
  // These are GNNLab's.
  spec.set_model("pinsage");
  spec.set_sample_type(kRandomWalks.name);
  spec.clear_fanout();
  for (int layer = 0; layer < kPinSageLayers; ++layer) spec.add_fanout(kPinSageNeighbors);
}

void check_model_spec(const v1::JobSpec& spec) {
  if (spec.has_defaults())
    place_among(std::array<std::string_view, 2>{"auto", kGnnLabDefaults}, "--defaults",
                spec.defaults());
  JobConfig config;
  config.hidden = spec.hidden();
  read_model_spec(spec, config);
  check_fanout("--fanout", spec.fanout());
  check_fanout("--eval-fanout", spec.eval_fanout());
  check_range("--heads", spec.has_heads(), spec.heads(), 1, 64);
  // The rest of the architecture is still to come from the first model.
  if (spec.init_from().empty() || !spec.chosen().empty()) {
    check_sampling(spec, config);
    check_architecture(spec, config);
  }

  check_task(spec, config);
  check_range("--patience", spec.has_patience(), spec.patience(), 0, kMaxEpochs);
  check_range("--eval-every", spec.has_eval_every(), spec.eval_every(), 1, kMaxEpochs);
  check_range("--warmup-steps", spec.has_warmup_steps(), spec.warmup_steps(), 0, kMaxSteps);
  check_number("--clip-norm", spec.clip_norm(), !spec.has_clip_norm() || spec.clip_norm() > 0,
               "a finite number above 0");
}

void read_model_spec(const v1::JobSpec& spec, JobConfig& config) {
  read_names(spec, config);
  if (spec.has_heads()) config.heads = spec.heads();
  config.residual = spec.residual();
  config.layer_norm = spec.layer_norm();
  config.input_dropout = spec.input_dropout();
  config.init_from = spec.init_from();
  config.degree_input = spec.degree_input();
  config.scales = !spec.no_scaling();
  config.timing_only = spec.timing_only();
  if (spec.has_positive()) config.positive = spec.positive();
  if (spec.has_num_random_walk()) config.walks.count = spec.num_random_walk();
  if (spec.has_random_walk_length()) config.walks.length = spec.random_walk_length();
  if (spec.has_random_walk_restart_prob()) config.walks.stop = spec.random_walk_restart_prob();
  config.eval_fanout.assign(spec.eval_fanout().begin(), spec.eval_fanout().end());
  if (spec.eval_fanout_size() == 1)
    config.eval_fanout.assign(spec.fanout_size(), spec.eval_fanout(0));
  if (spec.has_negatives()) config.negatives = spec.negatives();
  if (spec.edge_split_size() == 3) std::ranges::copy(spec.edge_split(), config.edge_split.begin());
  config.class_weights.assign(spec.class_weights().begin(), spec.class_weights().end());
  config.balance_classes = spec.balance_classes();
  if (spec.has_downsample()) config.downsample = spec.downsample();
  config.warmup_steps = spec.warmup_steps();
  if (spec.has_clip_norm()) config.clip_norm = spec.clip_norm();
  if (spec.has_eval_every()) config.eval_every = spec.eval_every();
  if (spec.patience() > 0) config.patience = spec.patience();
}

}  // namespace millrace
