#include "artifacts/resume.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "job/options.h"
#include "job/schedule.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// As checkpoints have always recorded it.
std::string setting_of(const Option& option, const JobConfig& config) {
  const Words words = option.get(config);
  // The dataset's fingerprint tells its labels apart, and the first model's contents.
  if (option.key == "task" && !config.on_links() &&
      (!config.task || config.task == default_task(config.task->labels)))
    return "on nodes";
  if (words.empty()) return "none";
  if (option.key == "init_from") return "a model";
  return option.key == "positive" ? excerpt(words[0]) : fmt::to_string(fmt::join(words, ","));
}

Settings model_settings(JobConfig config, const DatasetShape& dataset) {
  config.feature_dtype = held_type(config, dataset);
  Settings settings;
  for (const Option& option : options()) {
    if (option.effect == Option::kWeights ||
        (option.effect == Option::kLength && config.lr_schedule != RateSchedule::kConstant))
      settings[option.flag().substr(2)] = setting_of(option, config);
  }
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
  Settings settings;
  for (const Option& option : options()) {
    if (option.effect == Option::kWeights && !option.stated &&
        setting_of(option, config) != setting_of(option, {}))
      settings[option.flag().substr(2)] = setting_of(option, config);
  }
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
  // An option that a checkpoint does not record had its default.
  Settings recorded = file.state().model;
  recorded.merge(model_settings({}, dataset));
  const auto changed = changes(recorded, model_settings(config, dataset), "--");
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
