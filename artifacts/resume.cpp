#include "artifacts/resume.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "job/schedule.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// These are recorded only where they are not the default.
Settings optional_settings(const JobConfig& config) {
  const auto text = [](const auto& value) { return value ? fmt::to_string(*value) : "none"; };
  return {
      {"aggregation", std::string(kReduceNames.at(static_cast<std::size_t>(config.reduce)))},
      {"heads", fmt::to_string(config.heads)},
      {"residual", fmt::to_string(config.residual)},
      {"layer-norm", fmt::to_string(config.layer_norm)},
      {"input-dropout", fmt::to_string(config.input_dropout)},
      {"degree-input", fmt::to_string(config.degree_input)},
      {"no-scaling", fmt::to_string(!config.scales)},
      {"positive", config.positive ? excerpt(*config.positive) : "none"},
      {"init-from", config.init_from.empty() ? "none" : "a model"},
      {"sample-type", std::string(config.method->name)},
      {"num-random-walk", fmt::to_string(config.walks.count)},
      {"random-walk-length", fmt::to_string(config.walks.length)},
      {"random-walk-restart-prob", fmt::to_string(config.walks.stop)},
      {"eval-fanout",
       config.eval_fanout.empty() ? "none" : fmt::to_string(fmt::join(config.eval_fanout, ","))},
      {"task", config.on_links() ? "link" : "on nodes"},
      {"negatives", fmt::to_string(config.negatives)},
      {"edge-split", fmt::to_string(fmt::join(config.edge_split, ","))},
      {"class-weights", config.class_weights.empty()
                            ? "none"
                            : fmt::to_string(fmt::join(config.class_weights, ","))},
      {"balance-classes", fmt::to_string(config.balance_classes)},
      {"downsample", text(config.downsample)},
      {"lr-schedule",
       std::string(kRateScheduleNames.at(static_cast<std::size_t>(config.rate_schedule)))},
      {"warmup-steps", fmt::to_string(config.warmup_steps)},
      {"clip-norm", text(config.clip_norm)},
      {"eval-every", fmt::to_string(config.eval_every)},
      {"select-metric",
       std::string(config.select_metric ? kMetricNames.at(*config.select_metric) : "none")}};
}

/// The epochs, the steps and the patience are left out, so that a run can be made longer, unless
/// the learning rate depends on its length.
Settings model_settings(const JobConfig& config, const DatasetShape& dataset) {
  Settings settings{{"model", std::string(config.model->name)},
                    {"fanout", fmt::to_string(fmt::join(config.fanout, ","))},
                    {"batch-size", fmt::to_string(config.batch_size)},
                    {"batches-per-step", fmt::to_string(config.batches_per_step)},
                    {"hidden", fmt::to_string(config.hidden)},
                    {"lr", fmt::to_string(config.learning_rate)},
                    {"dropout", fmt::to_string(config.dropout)},
                    {"weight-decay", fmt::to_string(config.weight_decay)},
                    {"seed", fmt::to_string(config.seed)},
                    {"no-eval", fmt::to_string(!config.evaluate)},
                    {"feature-dtype", std::string(name_of(held_type(config, dataset)))}};
  settings.merge(unusual_settings(config));
  if (config.rate_schedule != RateSchedule::kConstant) {
    settings["epochs"] = fmt::to_string(config.epochs);
    settings["max-steps"] = config.max_steps ? fmt::to_string(*config.max_steps) : "none";
  }
  return settings;
}

Settings with_the_usual(Settings settings) {
  settings.merge(optional_settings({}));
  return settings;
}

Settings rounding_settings(const JobConfig& config) {
  const bool on_gpu = trains_on_gpu(config);
  return {{"trainers", fmt::to_string(all_trainers(config))},
          {"threads", fmt::to_string(config.threads)},
          {"precision",
           std::string(name_of(on_gpu || config.precision == Precision::kBf16 ? config.precision
                                                                              : Precision::kF32))},
          {"library", products_name(on_gpu)}};
}

/// "--hidden 32 (now 64)", for each.
std::vector<std::string> changes(const Settings& then, const Settings& now,
                                 std::string_view prefix) {
  std::vector<std::string> found;
  for (const auto& [name, value] : then) {
    const auto present = now.find(name);
    if (present != now.end() && present->second != value)
      found.push_back(fmt::format("{}{} {} (now {})", prefix, name, value, present->second));
  }
  return found;
}

}  // namespace

Settings unusual_settings(const JobConfig& config) {
  const Settings usual = optional_settings({});
  Settings settings = optional_settings(config);
  std::erase_if(settings,
                [&](const auto& setting) { return setting.second == usual.at(setting.first); });
  return settings;
}

Checkpoint first_checkpoint(const JobConfig& config, const DatasetShape& dataset,
                            const Fingerprint& fingerprint) {
  Checkpoint checkpoint;
  checkpoint.model = model_settings(config, dataset);
  checkpoint.rounding = rounding_settings(config);
  checkpoint.dataset = fingerprint;
  checkpoint.revision = config.revision;
  checkpoint.choices = config.choices;
  return checkpoint;
}

void check_same_model(const CheckpointFile& file, const JobConfig& config,
                      const DatasetShape& dataset) {
  const auto changed = changes(with_the_usual(file.state().model),
                               with_the_usual(model_settings(config, dataset)), "--");
  if (!changed.empty()) {
    fail(Kind::kInvalid,
         "{} is of another model: it was trained with {}.\nGive the flags that the run began with, "
         "or start a new run in another --out.",
         file.path().native(), fmt::join(changed, ", "));
  }
  if (const std::uint64_t steps = Schedule(config, dataset.splits).total_steps();
      steps < file.state().steps) {
    fail(Kind::kInvalid,
         "{} is at step {}, and this job ends at step {}. Raise --epochs or --max-steps.",
         file.path().native(), commas(file.state().steps), commas(steps));
  }
}

std::optional<std::string> check_resumable(const CheckpointFile& file, const JobConfig& config,
                                           const DatasetShape& dataset,
                                           const Fingerprint& fingerprint) {
  const Checkpoint& state = file.state();
  check_same_model(file, config, dataset);
  if (const auto part = first_difference(state.dataset, fingerprint)) {
    fail(Kind::kInvalid,
         "{} is not the dataset that {} was trained on: they differ in their {}.\nPut the earlier "
         "dataset back, or start a new run.",
         config.dataset.native(), file.path().filename().native(), *part);
  }
  const auto changed = changes(state.rounding, rounding_settings(config), "");
  if (changed.empty()) return std::nullopt;
  return fmt::format(
      "the job ran with {}, so its weights will agree with an unbroken run's only to rounding.",
      fmt::join(changed, ", "));
}

}  // namespace millrace
