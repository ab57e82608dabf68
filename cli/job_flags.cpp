#include "cli/job_flags.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <charconv>

#include "base/text.h"
#include "cli/job_file.h"
#include "services/common/flags.h"
#include "services/common/job_spec.h"

namespace millrace {
namespace {

using Spec = v1::JobSpec;

/// Adds flags to one group of the help.
struct Group {
  CLI::App* command;
  Spec* spec;
  const char* title;

  template <class T>
  CLI::Option* number(const std::string& names, void (Spec::*set)(T),
                      const std::string& help) const {
    const auto store = [to = spec, set](T value) { (to->*set)(value); };
    return decimal(command->add_option_function<T>(names, store, help))
        ->type_name(std::is_integral_v<T> ? "N" : "X")
        ->group(title);
  }

  CLI::Option* size(const std::string& name, void (Spec::*set)(std::int64_t),
                    const std::string& help) const {
    return sized(number(name, set, help));
  }

  /// A number of workers, or "auto".
  void workers(const std::string& names, void (Spec::*set)(std::int64_t), void (Spec::*clear)(),
               const std::string& help) const {
    const auto store = [=, to = spec](const std::string& given) {
      if (CLI::detail::to_lower(given) == "auto") {
        (to->*clear)();
        to->set_time_workers(true);
        return;
      }
      std::int64_t count = 0;
      if (!CLI::detail::lexical_cast(given, count)) {
        fail(Kind::kInvalid, "{} is {}. Give a number, or auto.", names.substr(0, names.find(',')),
             excerpt(given));
      }
      (to->*set)(count);
    };
    decimal(command->add_option_function<std::string>(names, store, help))
        ->type_name("N|auto")
        ->group(title);
  }

  /// One word, since a list of words would swallow the dataset after it.
  void devices(const std::string& name, google::protobuf::RepeatedPtrField<std::string>* list,
               const std::string& help) const {
    const auto store = [=](const std::string& given) {
      list->Clear();
      for (const std::string& word : CLI::detail::split(given, ','))
        list->Add(name_of(parse_device(CLI::detail::trim_copy(word), name)));
    };
    command->add_option_function<std::string>(name, store, help)
        ->type_name("A,B,...")
        ->group(title);
  }

  /// A flag that takes one of a few words, in any letter case.
  template <class Enum>
  void choice(const std::string& name, void (Spec::*set)(Enum),
              const std::vector<std::pair<std::string, Enum>>& choices,
              const std::string& help) const {
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const auto& [word, value] : choices) words.push_back(word);
    const auto choose = [=, to = spec](const std::string& given) {
      for (const auto& [word, value] : choices) {
        if (word == CLI::detail::to_lower(given)) return (to->*set)(value);
      }
      fail(Kind::kInvalid, "{} is {}, and this release has {}.{}", name, excerpt(given),
           fmt::join(words, ", "),
           given.starts_with("cuda:") ? " --trainer-devices names a GPU." : "");
    };
    command->add_option_function<std::string>(name, choose, help)
        ->type_name(fmt::to_string(fmt::join(words, "|")))
        ->group(title);
  }
};

void add_fanout(std::string_view word, Spec& spec) {
  for (const std::string_view part : absl::StrSplit(word, absl::ByAnyChar(", "))) {
    const std::string number(part);
    if (number.empty()) continue;
    std::int32_t value = 0;
    const char* const last = number.data() + number.size();
    if (const auto [end, error] = std::from_chars(number.data(), last, value);
        error != std::errc() || end != last) {
      fail(Kind::kInvalid, "--fanout has {}. Give a whole number for each layer, as in 15 10 5.",
           excerpt(number));
    }
    spec.add_fanout(value);
  }
}

}  // namespace

JobFlags::JobFlags(CLI::App& command, const std::string& dataset_help, const std::string& out_help)
    : command_name_(command.get_name()) {
  command.add_option("DATASET", dataset_, dataset_help + ", or a job file")->type_name("");
  command
      .add_option("-f,--file", file_,
                  "A job in YAML or JSON, whose keys are these flags; a flag wins over its key")
      ->type_name("FILE");
  const std::size_t others = command.get_options().size();
  add_model_flags(command);
  add_resource_flags(command);
  add_cache_flags(command);
  add_recovery_flags(command);
  command.option_defaults()->group("Output");
  command.add_option("--out", *spec_.mutable_out_dir(), out_help)->type_name("DIR");
  command.add_flag_callback(
      "--overwrite", [this] { spec_.set_overwrite(true); }, "Replace a run in --out");
  command.add_option("--name", *spec_.mutable_display_name(), "A label for the job")
      ->type_name("TEXT");
  add_gnnlab_flags(command);
  options_ = command.get_options();
  options_.erase(options_.begin(), options_.begin() + static_cast<std::ptrdiff_t>(others));
  command.option_defaults()->group("Output");
}

void JobFlags::add_model_flags(CLI::App& command) {
  const Spec defaults = default_spec();
  Spec& spec = spec_;
  const Group group{&command, &spec, "Model"};
  command
      .add_option_function<std::string>(
          "--model", [&](const std::string& name) { spec.set_model(CLI::detail::to_lower(name)); },
          "GraphSAGE with mean aggregation")
      ->type_name("sage")
      ->group(group.title);
  command
      .add_option_function<std::vector<std::string>>(
          "--fanout", [this](const std::vector<std::string>& words) { fanout_ = words; },
          fmt::format("Neighbours to sample, one number per layer; the last is for the seeds, and "
                      "-1 takes all [{}]",
                      fmt::join(defaults.fanout(), " ")))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse()
      ->type_name("N")
      ->group(group.title);
  group.number("--batch-size", &Spec::set_batch_size, "Seeds in a batch")
      ->default_str(fmt::to_string(defaults.batch_size()));
  group.number("--hidden,--num-hidden", &Spec::set_hidden, "Width of the hidden layers")
      ->default_str(fmt::to_string(defaults.hidden()));
  group.number("--epochs,--num-epoch", &Spec::set_epochs, "Passes over the training nodes")
      ->default_str(fmt::to_string(defaults.epochs()));
  group.number("--max-steps", &Spec::set_max_steps, "Stop after this many steps");
  group.number("--lr", &Spec::set_learning_rate, "Adam's learning rate")
      ->default_str(fmt::to_string(defaults.learning_rate()));
  group.number("--dropout", &Spec::set_dropout, "Share of hidden activations dropped")
      ->default_str(fmt::to_string(defaults.dropout()));
  group.number("--weight-decay", &Spec::set_weight_decay, "L2 penalty")
      ->default_str(fmt::to_string(defaults.weight_decay()));
  group.number("--seed", &Spec::set_seed, "Decides every random choice")
      ->default_str(fmt::to_string(defaults.seed()));
  group.number("--batches-per-step", &Spec::set_batches_per_step,
               "Batches averaged in a step [the number of trainers on all hosts]");
  command
      .add_flag_callback(
          "--no-eval", [&] { spec.set_no_eval(true); }, "Skip validation and the test")
      ->group(group.title);
}

void JobFlags::add_resource_flags(CLI::App& command) {
  Spec& spec = spec_;
  const Group group{&command, &spec, "Resources"};
  group.number("--hosts", &Spec::set_hosts,
               "A server's nodes to run on; the flags below apply to each [1]");
  group.workers(
      "--samplers,--num-sample-worker", &Spec::set_samplers, &Spec::clear_samplers,
      "Sampler processes; auto times a few batches [auto with GPUs; else 1, and more if needed]");
  group.workers("--trainers,--num-train-worker", &Spec::set_trainers, &Spec::clear_trainers,
                "Trainer processes [auto with GPUs; else 1]");
  group.number("--max-samplers", &Spec::set_max_samplers,
               "Add samplers up to this many while trainers wait, and retire idle ones [the free "
               "cores and GPUs, unless --samplers is a number]");
  group.devices("--sampler-devices", spec.mutable_sampler_devices(),
                "cpu, or the samplers' GPUs, as in 0,1");
  group.devices("--trainer-devices", spec.mutable_trainer_devices(),
                "cpu, or the trainers' GPUs, as in 2,3");
  command
      .add_flag_callback(
          "--single-gpu", [&] { spec.set_single_gpu(true); }, "Sample and train on one GPU")
      ->group(group.title);
  group.number("--threads", &Spec::set_threads, "Threads in each trainer [cores / trainers]");
  group.number("--queue-slots", &Spec::set_queue_slots,
               "Batches that the queue holds [samplers + 2 x trainers + 1, and spares]");
  group.size("--slot-bytes", &Spec::set_slot_bytes,
             "Size of a slot, as in 64M [the largest batch]");
  group.size("--memory-limit", &Spec::set_memory_limit_bytes,
             "Plan within this much memory, as in 8G");
  group.choice(
      "--device", &Spec::set_device,
      {{"auto", v1::DEVICE_UNSPECIFIED}, {"cpu", v1::DEVICE_CPU}, {"cuda", v1::DEVICE_CUDA}},
      "Where to train; auto takes GPUs if there are any [auto]");
  group.choice("--feature-store", &Spec::set_feature_store,
               {{"auto", v1::FEATURE_STORE_UNSPECIFIED},
                {"memory", v1::FEATURE_STORE_MEMORY},
                {"mapped", v1::FEATURE_STORE_MAPPED}},
               "Load the features, or map their file; auto loads them if they fit [auto]");
  group.choice("--feature-dtype", &Spec::set_feature_dtype,
               {{"f32", v1::FEATURE_DTYPE_F32}, {"f16", v1::FEATURE_DTYPE_F16}},
               "Type to hold features in [the file's]");
  group.choice(
      "--precision", &Spec::set_precision,
      {{"f32", v1::PRECISION_F32}, {"tf32", v1::PRECISION_TF32}, {"bf16", v1::PRECISION_BF16}},
      "Type of the model's arithmetic; tf32 and bf16 are faster on GPUs [f32]");
}

void JobFlags::add_cache_flags(CLI::App& command) {
  Spec& spec = spec_;
  const Group group{&command, &spec, "Feature cache"};
  command
      .add_option_function<std::string>(
          "--cache-policy",
          [&](const std::string& name) { spec.set_cache_policy(CLI::detail::to_lower(name)); },
          fmt::format("How a cache chooses its rows [{}]", kDefaultCachePolicy))
      ->type_name("pre_sample|degree|random")
      ->group(group.title);
  group.number("--cache-percentage", &Spec::set_cache_percentage,
               "Share of the rows, from 0 to 1, to cache on each GPU, or on the CPU in memory over "
               "mapped features [what fits]");
  group.number("--presample-epoch", &Spec::set_presample_epochs, "Epochs that pre_sample samples")
      ->default_str(fmt::to_string(default_spec().presample_epochs()));
}

void JobFlags::add_recovery_flags(CLI::App& command) {
  const Spec defaults = default_spec();
  Spec& spec = spec_;
  const Group group{&command, &spec, "Recovery"};
  command
      .add_flag_callback(
          "--resume", [&] { spec.set_resume(true); }, "Go on from the newest checkpoint in --out")
      ->group(group.title);
  group.number("--checkpoint-steps", &Spec::set_checkpoint_steps, "Steps between checkpoints");
  group.number("--checkpoint-seconds", &Spec::set_checkpoint_seconds,
               "Seconds between checkpoints [10, or more if they would take 1% of the time]");
  group
      .number("--keep-checkpoints", &Spec::set_keep_checkpoints,
              "The newest checkpoints to keep; 0 makes none")
      ->default_str(fmt::to_string(defaults.keep_checkpoints()));
  group
      .number("--max-restarts", &Spec::set_max_restarts,
              "Dead or hung workers and lost nodes to recover from")
      ->default_str(fmt::to_string(defaults.max_restarts()));
  group
      .number("--stall-seconds", &Spec::set_stall_seconds,
              "A worker that makes no progress for this long has hung")
      ->default_str(fmt::to_string(defaults.stall_seconds()));
  group
      .number("--min-hosts", &Spec::set_min_hosts,
              "The fewest of --hosts to go on with, after losing some")
      ->default_str(fmt::to_string(defaults.min_hosts()));
}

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
  const auto check_sampler = [](const std::string& type) {
    if (type == "khop0" || type == "khop2") return;
    fail(Kind::kInvalid,
         "--sample-type is {}, and this release samples only uniformly without replacement: "
         "khop0 or khop2.",
         excerpt(type));
  };
  command
      .add_option_function<std::string>("--sample-type", check_sampler,
                                        "Uniform, without replacement")
      ->type_name("khop0|khop2");

  for (const std::string flag : {"--random-walk-length", "--random-walk-restart-prob",
                                 "--num-random-walk", "--num-neighbor", "--num-layer"}) {
    const auto refuse = [flag](const std::string& /*value*/) {
      fail(Kind::kInvalid,
           "{} is for PinSAGE, and this release trains only GraphSAGE, with one layer for each "
           "number in --fanout.",
           flag);
    };
    command.add_option_function<std::string>(flag, refuse)->group("");
  }
}

v1::JobSpec JobFlags::spec() {
  // In `--fanout 10 10 DATASET`, the list has swallowed the dataset.
  if (dataset_.empty() && dataset_name_.empty() && fanout_.size() > 1 &&
      fanout_.back().find_first_not_of("-0123456789,") != std::string::npos) {
    dataset_ = fanout_.back();
    fanout_.pop_back();
  }
  if (file_.empty() && is_job_file(dataset_)) file_ = std::exchange(dataset_, "");
  if (!file_.empty()) apply_job_file(file_, options_);
  if (dataset_.empty() && !dataset_name_.empty()) dataset_ = Path(root_path_) / dataset_name_;
  if (dataset_.empty() && !file_.empty())
    fail(Kind::kInvalid, "{} names no dataset. Add a key such as \"dataset: cora\".", file_);
  if (dataset_.empty()) {
    fail(Kind::kInvalid,
         "no dataset is given. Run `millrace {} DATASET`, or `millrace dataset generate DIR` to "
         "make one to try.",
         command_name_);
  }
  for (const std::string& word : fanout_) add_fanout(word, spec_);
  if (!fanout_.empty() && spec_.fanout().empty()) fail(Kind::kInvalid, "--fanout has no number.");
  spec_.set_dataset(dataset_);
  return spec_;
}

}  // namespace millrace
