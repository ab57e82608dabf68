#include "job/option_checks.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "job/shapes.h"

namespace millrace {
namespace {

void check_fanout(std::string_view flag, const Fanout& numbers) {
  constexpr std::int32_t kMaxFanout = 100'000;
  if (numbers.size() > kMaxLayers)
    fail(Kind::kInvalid, "{} has {} numbers, one for each layer, and the limit is {}.", flag,
         numbers.size(), kMaxLayers);
  for (const std::int32_t fanout : numbers) {
    if (fanout != kAllNeighbors && (fanout < 1 || fanout > kMaxFanout))
      fail(Kind::kInvalid, "{} has {}. Each number must be from 1 to {}, or -1 for all neighbours.",
           flag, fanout, commas(kMaxFanout));
  }
}

void check_architecture(const JobConfig& config) {
  if (!config.eval_fanout.empty() && config.eval_fanout.size() != config.fanout.size())
    fail(Kind::kInvalid,
         "--eval-fanout has {} numbers, and --fanout {}. Give as many, or one for all layers.",
         config.eval_fanout.size(), config.fanout.size());
  if (const std::int64_t visits = std::int64_t{config.num_random_walk} * config.random_walk_length;
      visits > kMostVisits)
    fail(Kind::kInvalid,
         "--num-random-walk times --random-walk-length is {}, and must be from 1 to {}.", visits,
         commas(kMostVisits));
  if (const EdgeValues values = sampling_of(config).values;
      config.sample_type->walks && (values == EdgeValues::kSum || values == EdgeValues::kGcn))
    fail(Kind::kInvalid,
         "{} estimates a sum over a node's edges, which random walks leave. Choose another "
         "--sample-type.",
         config.model->has_aggregation ? "--aggregation sum" : config.model->title);
  if (config.hidden % config.heads != 0)
    fail(Kind::kInvalid, "--hidden is {}, and must be a multiple of --heads, which is {}.",
         config.hidden, config.heads);
}

void check_task_options(const JobConfig& config) {
  const auto [train, valid, test] = config.edge_split;
  if (const bool fair =
          train > 0 && valid >= 0 && test >= 0 && std::abs(train + valid + test - 1) < 1e-6;
      !fair) {
    fail(Kind::kInvalid,
         "--edge-split is {}. Give the shares of training, validation and test edges: the first "
         "above 0, and together 1.",
         fmt::join(config.edge_split, ","));
  }
  if (config.balance_classes && !config.class_weights.empty())
    fail(
        Kind::kInvalid,
        "--balance-classes chooses the weights that --class-weights gives. Leave one of them out.");
}

void check_recovery(const JobConfig& config) {
  if (config.min_hosts < 1 || config.min_hosts > config.hosts)
    fail(Kind::kInvalid, "--min-hosts is {}, and must be from 1 to --hosts, which is {}.",
         config.min_hosts, config.hosts);
  if (config.keep_checkpoints == 0 && (config.checkpoint_steps || config.checkpoint_seconds))
    fail(Kind::kInvalid,
         "--keep-checkpoints 0 turns checkpoints off, and another flag says when to make them. "
         "Leave one of them out.");
}

}  // namespace

void check_together(const JobConfig& config, bool architecture_known) {
  check_fanout("--fanout", config.fanout);
  check_fanout("--eval-fanout", config.eval_fanout);
  if (architecture_known) check_architecture(config);
  check_task_options(config);
  check_recovery(config);
}

}  // namespace millrace
