#include "cli/job_flags.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/job_file.h"
#include "cli/model_flags.h"
#include "cli/say.h"
#include "cli/spec_group.h"
#include "services/api/job_spec.h"
#include "services/api/model_spec.h"

namespace millrace {

JobFlags::JobFlags(CLI::App& command, const std::string& dataset_help, const std::string& out_help)
    : command_name_(command.get_name()) {
  command.add_option("DATASET", dataset_, dataset_help + ", or a job file")->type_name("");
  command
      .add_option("-f,--file", file_,
                  "A job in YAML or JSON, whose keys are these flags; a flag wins over its key")
      ->type_name("FILE");
  const std::size_t others = command.get_options().size();
  add_usual_flags(command);
  add_model_flags(command, spec_);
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

void JobFlags::add_usual_flags(CLI::App& command) {
  Spec& spec = spec_;
  const SpecGroup group{&command, &spec, "Model"};
  group.word("--defaults", &Spec::mutable_defaults, "auto|gnnlab",
             "Choose what is marked [chosen] from the dataset, or take GNNLab's values [auto; with "
             "--dataset, gnnlab]");
  group.word("--model", &Spec::mutable_model, "sage|gcn|gat|pinsage",
             "GraphSAGE, GCN, GAT or PinSAGE [sage]");
  command
      .add_option_function<std::vector<std::string>>(
          "--fanout", [this](const std::vector<std::string>& words) { fanout_ = words; },
          "Neighbours to sample, one number per layer; the last is for the seeds, and -1 takes all "
          "[chosen]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse()
      ->type_name("N")
      ->group(group.title);
  group.number("--batch-size", &Spec::set_batch_size, "Seeds in a batch [chosen]");
  group.number("--hidden,--num-hidden", &Spec::set_hidden, "Width of the hidden layers [chosen]");
  group.number("--epochs,--num-epoch", &Spec::set_epochs,
               "Passes over the training nodes [chosen]");
  group.number("--max-steps", &Spec::set_max_steps, "Stop after this many steps");
  group.number("--lr", &Spec::set_learning_rate, "Adam's learning rate [chosen]");
  group.number("--dropout", &Spec::set_dropout, "Share of hidden activations dropped [chosen]");
  group.number("--weight-decay", &Spec::set_weight_decay, "L2 penalty [chosen]");
  group.number("--seed", &Spec::set_seed, "Decides every random choice [0]");
  group.number("--batches-per-step", &Spec::set_batches_per_step,
               "Batches averaged in a step [the number of trainers on all hosts]");
  group.flag("--no-eval", &Spec::set_no_eval, "Skip validation and the test");
}

void JobFlags::add_resource_flags(CLI::App& command) {
  Spec& spec = spec_;
  const SpecGroup group{&command, &spec, "Resources"};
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
  group.flag("--single-gpu", &Spec::set_single_gpu, "Sample and train on one GPU");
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
      "Type of the model's arithmetic; bf16 is faster on GPUs and some CPUs [f32]");
}

void JobFlags::add_cache_flags(CLI::App& command) {
  Spec& spec = spec_;
  const SpecGroup group{&command, &spec, "Feature cache"};
  group.word("--cache-policy", &Spec::mutable_cache_policy, "pre_sample|degree|random",
             fmt::format("How a cache chooses its rows [{}]", kDefaultCachePolicy));
  group.number("--cache-percentage", &Spec::set_cache_percentage,
               "Share of the rows, from 0 to 1, to cache on each GPU, or on the CPU in memory over "
               "mapped features [what fits]");
  group.number("--presample-epoch", &Spec::set_presample_epochs, "Epochs that pre_sample samples")
      ->default_str(fmt::to_string(default_spec().presample_epochs()));
}

void JobFlags::add_recovery_flags(CLI::App& command) {
  const Spec defaults = default_spec();
  Spec& spec = spec_;
  const SpecGroup group{&command, &spec, "Recovery"};
  group.flag("--resume", &Spec::set_resume, "Go on from the newest checkpoint in --out");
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
  for (const std::string& word : fanout_) add_numbers("--fanout", word, *spec_.mutable_fanout());
  if (!fanout_.empty() && spec_.fanout().empty()) fail(Kind::kInvalid, "--fanout has no number.");
  if (spec_.fanout().empty() && (neighbors_ || layers_))
    spec_.mutable_fanout()->Resize(layers_.value_or(kPinSageLayers),
                                   neighbors_.value_or(kPinSageNeighbors));
  spec_.set_dataset(dataset_);
  return spec_;
}

}  // namespace millrace
