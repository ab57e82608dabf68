#include "job/options.h"

#include <gmock/gmock.h>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/resume.h"
#include "tests/support/small_job.h"

namespace millrace {
namespace {

class EveryOption : public SmallJob {
 protected:
  static constexpr std::uint64_t kSteps = 4;

  /// Values other than the job's: each other name, or else one.
  std::vector<Words> other_values(const Option& option) const {
    const std::map<std::string_view, Words> examples{{"dataset", {dir / "copy"}},
                                                     {"out_dir", {dir / "elsewhere"}},
                                                     {"slot_bytes", {"1000000"}},
                                                     {"memory_limit_bytes", {"4000000000"}},
                                                     {"sampler_devices", {"cpu"}},
                                                     {"trainer_devices", {"cuda:0"}},
                                                     {"edge_split", {"0.5", "0.25", "0.25"}}};
    if (examples.contains(option.key)) return {examples.at(option.key)};
    const Words now = option.get(config);
    const double number = now.empty() ? 1 : std::strtod(now[0].c_str(), nullptr);
    switch (option.type) {
      case Option::kFlag:
        return {{now[0] == "true" ? "false" : "true"}};
      case Option::kInteger:
        return {{fmt::to_string(number + 1)}};
      case Option::kNumber:
        return {{fmt::to_string(number > 0 ? number / 2 : 0.125)}};
      case Option::kName: {
        std::vector<Words> names;
        for (const std::string& name : option.names) names.push_back({name});
        std::erase(names, now);
        // A dataset has one of these anyway, and a job that names another is refused.
        for (const LabelKind labels : {LabelKind::kClass, LabelKind::kFlags, LabelKind::kValues})
          std::erase(names, Words{std::string(default_task(labels)->name)});
        std::erase(names, Words{"f32"});
        return names;
      }
      default:
        return {{"other"}};
    }
  }

  /// Trains, and opens the checkpoint of step kSteps.
  static CheckpointFile run(const JobConfig& job) {
    create_folder(job.out_dir);
    remove_checkpoints(job.out_dir);
    run_local_job(job);
    return CheckpointFile(job.out_dir / checkpoint_name(kSteps));
  }
};

/// This goes by what training does, so a row that understates its effect fails it.
TEST_F(EveryOption, BlocksAResumeOrWarnsOfRoundingOrLeavesTheWeightsAsTheyWere) {
  std::filesystem::copy(config.dataset, dir / "copy");
  config.max_steps = config.checkpoint_steps = kSteps;
  config.keep_checkpoints = 3;
  for (const RateSchedule schedule : {RateSchedule::kConstant, RateSchedule::kCosine}) {
    config.lr_schedule = schedule;
    const CheckpointFile first = run(config);
    for (const Option& option : options()) {
      for (const Words& value : other_values(option)) {
        SCOPED_TRACE(option.flag() + " " + value[0]);
        JobConfig changed = config;
        option.write(changed, value);
        std::optional<std::string> warning;
        try {
          warning = check_resumable(first, changed, shape, first.state().dataset);
        } catch (const Error& refusal) {
          EXPECT_THAT(refusal.what(), testing::HasSubstr(option.flag() + " "));
          EXPECT_TRUE(option.effect == Option::kWeights ||
                      (option.effect == Option::kLength && schedule != RateSchedule::kConstant));
          continue;
        }
        EXPECT_NE(option.effect, Option::kWeights);
        if (warning) {
          EXPECT_EQ(option.effect, Option::kRounding);
        } else {
          EXPECT_THAT(run(changed).arrays().at("weights"),
                      testing::ElementsAreArray(first.arrays().at("weights")));
        }
      }
    }
  }
}

}  // namespace
}  // namespace millrace
