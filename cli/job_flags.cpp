#include "cli/job_flags.h"

#include <fmt/ranges.h>

#include <absl/strings/str_join.h>

#include "cli/job_file.h"
#include "cli/option_flags.h"
#include "cli/program.h"
#include "services/api/job_spec.h"
#include "services/api/spec_fields.h"
#include "services/program/flags.h"

namespace millrace {

JobFlags::JobFlags(CLI::App& command, const std::string& dataset_help, const std::string& out_help)
    : command_name_(command.get_name()) {
  command.add_option("DATASET", dataset_, dataset_help + ", or a job file")->type_name("");
  command
      .add_option("-f,--file", file_,
                  "A job in YAML or JSON, whose keys are these flags; a flag wins over its key")
      ->type_name("FILE");
  const std::size_t others = command.get_options().size();
  for (const Option& option : options()) {
    if (option.key == "fanout") {
      add_fanout_flag(command, option);
    } else if (!option.flags.empty()) {
      add_option_flag(command, option, spec_);
    }
  }
  command.get_option("--out")->description(out_help);
  add_gnnlab_flags(command);
  options_ = command.get_options();
  options_.erase(options_.begin(), options_.begin() + static_cast<std::ptrdiff_t>(others));
  command.option_defaults()->group("Output");
}

/// Unlike other lists, its numbers may be words of their own, as in GNNLab.
void JobFlags::add_fanout_flag(CLI::App& command, const Option& option) {
  command
      .add_option_function<Words>(
          option.flag(), [this](const Words& words) { fanout_ = words; },
          fmt::format("{} [{}]", option.help, option.default_text))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse()
      ->type_name("N");
}

namespace {

/// One that GNNLab's scripts pass, and that has no equivalent.
struct IdleFlag {
  const char* name;
  bool takes_value;
  const char* instead;
};

constexpr auto kIdleFlags = std::to_array<IdleFlag>({
    {"--no-pipeline", false, "Sampling and training always overlap."},
    {"--omp-thread-num", true, "--samplers and --threads share out the cores."},
    {"--max-sampling-jobs", true, "--queue-slots bounds the batches that wait."},
    {"--max-copying-jobs", true, "--queue-slots bounds the batches that wait."},
    {"--barriered-epoch", true, "Samplers never wait for an epoch's end."},
    {"--report-acc", true, "--eval-every sets how often a job validates."},
    {"--log-level", true, "A job's log has one level."},
    {"--profile-level", true, "Every job reports its time by stage."},
});

}  // namespace

void JobFlags::add_gnnlab_flags(CLI::App& command) {
  command.option_defaults()->group("GNNLab's other flags");
  CLI::Option* const name =
      command.add_option("--dataset", dataset_name_, "The dataset's folder, under --root-path")
          ->type_name("NAME")
          ->excludes("DATASET");
  command.add_option("--root-path", root_path_, "The folder of datasets")
      ->type_name("DIR")
      ->needs(name);
  command.add_flag("--pipeline", "Always on");
  for (const IdleFlag& idle : kIdleFlags) {
    const auto warn = [&idle] {
      say("warning: {} has no effect here. {}\n", idle.name, idle.instead);
    };
    const std::string help = fmt::format("Has no effect. {}", idle.instead);
    if (idle.takes_value) {
      command
          .add_option_function<std::string>(
              idle.name, [warn](const std::string& /*value*/) { warn(); }, help)
          ->type_name("TEXT");
    } else {
      command.add_flag_callback(idle.name, warn, help);
    }
  }
  decimal(command.add_option("--num-neighbor", neighbors_,
                             "With --num-layer, another way to give --fanout"))
      ->type_name("N")
      ->excludes("--fanout");
  decimal(command.add_option("--num-layer", layers_, "The layers"))
      ->type_name("N")
      ->check(CLI::Range(std::size_t{1}, kMaxLayers).description(""))
      ->excludes("--fanout");
}

v1::JobSpec JobFlags::spec() {
  // In `--fanout 10 10 DATASET`, the list has swallowed the dataset.
  if (dataset_.empty() && dataset_name_.empty() && fanout_.size() > 1 &&
      fanout_.back().find_first_not_of("-0123456789,") != std::string::npos) {
    dataset_ = fanout_.back();
    fanout_.pop_back();
  }
  if (file_.empty() && is_job_file(dataset_)) file_ = std::exchange(dataset_, "");
  // A job file's key "dataset" names a folder, and is no sign of GNNLab.
  const bool gnnlab_form = !dataset_name_.empty();
  if (!file_.empty()) apply_job_file(file_, options_);
  if ((gnnlab_form || !root_path_.empty()) && !spec_.has_defaults())
    spec_.set_defaults(kGnnLabDefaults);
  if (dataset_.empty() && !dataset_name_.empty()) dataset_ = Path(root_path_) / dataset_name_;
  if (dataset_.empty() && !file_.empty())
    fail(Kind::kInvalid, "{} names no dataset. Add a key such as \"dataset: cora\".", file_);
  if (dataset_.empty()) {
    fail(Kind::kInvalid,
         "no dataset is given. Run `millrace {} DATASET`, or `millrace dataset generate DIR` to "
         "make one to try.",
         command_name_);
  }
  const Option& fanout = *find_option("fanout");
  if (!fanout_.empty()) set_words(spec_, fanout, numbers_in(fanout, absl::StrJoin(fanout_, ",")));
  // The defaults of GNNLab's two flags are those of its PinSAGE script.
  if (spec_.fanout().empty() && (neighbors_ || layers_))
    spec_.mutable_fanout()->Resize(layers_.value_or(3), neighbors_.value_or(5));
  spec_.set_dataset(dataset_);
  return spec_;
}

}  // namespace millrace
