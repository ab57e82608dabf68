#include "services/node/planning.h"

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "artifacts/out_folder.h"
#include "artifacts/resume.h"
#include "base/text.h"
#include "job/checks.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "services/api/data_root.h"
#include "services/api/job_spec.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"
#include "services/api/spec_fields.h"
#include "services/node/default_rules.h"
#include "services/node/working_folder.h"

namespace millrace {
namespace {

Dataset open_for_training(const std::string& name, const NodeSettings& settings) {
  return settings.is_private
             ? open_dataset(name)
             : open_dataset(resolve_dataset(name, settings.data_root), settings.data_root);
}

/// With the paths that this host reads.
JobConfig config_on(const NodeSettings& settings, const v1::JobSpec& spec, const Dataset& dataset) {
  JobConfig config = to_config(spec);
  config.dataset = dataset.folder;
  if (!spec.init_from().empty() && !spec.init_from_job())
    config.init_from = model_file(
        settings.is_private ? config.init_from
                            : resolve_dataset(spec.init_from(), settings.data_root, "--init-from"));
  return config;
}

std::optional<SavedCard> initial_card(const v1::JobSpec& spec, const NodeSettings& settings,
                                      const Dataset& dataset, const FileStore& files) {
  if (spec.init_from().empty()) return std::nullopt;
  if (spec.init_from_job()) return files.model_card(spec.init_from());
  return card_of(
      SafetensorsFile(InputFile(config_on(settings, spec, dataset).init_from, dataset.root)));
}

/// Where a job makes its own inputs, the features are counted as the dataset's columns.
v1::DatasetShape shape_message(const JobInputs& inputs) {
  v1::DatasetShape shape = to_message(inputs.shape);
  if (inputs.shape.encoded_dim > 0) shape.set_feature_dim(inputs.encodings[0].values());
  return shape;
}

/// For a typed job, a line for each table.
std::string inputs_text(const JobInputs& inputs) {
  if (inputs.shape.encoded_dim > 0) return describe(inputs.encodings[0]);
  std::string lines;
  for (std::size_t place = 0; const Topology::Table& table : inputs.shape.typed.tables) {
    const Encoding& encoding = inputs.encodings[place++];
    if (table.width > 0)
      lines += fmt::format("{}{}: {}", lines.empty() ? "" : "\n", table.name, describe(encoding));
  }
  return plain_text(lines, 64 * kKiB);
}

void check_earlier_run(const v1::JobSpec& spec, const JobConfig& config,
                       const DatasetShape& dataset) {
  const Path& folder = config.out_dir;
  check_out_folder(folder, spec.overwrite() || spec.resume());
  if (!spec.overwrite()) check_no_foreign_files(folder);
  if (!spec.resume()) return;
  std::string damage;
  const auto note = [&](const std::string& warning) { damage += "\n" + warning; };
  if (const std::optional<CheckpointFile> file = newest_checkpoint(folder, note)) {
    check_same_model(*file, config, dataset);
  } else if (!spec.overwrite() && (!damage.empty() || entry_exists(folder / kModelFile))) {
    fail(Kind::kInvalid,
         "{} holds a run, and no sound checkpoint to resume it from. Add --overwrite to start it "
         "over, or choose another --out.{}",
         folder.native(), damage);
  }
}

}  // namespace

bool may_use_gpus(const v1::JobSpec& spec) {
  const PlacementConstraints constraints = constraints_of(to_config(spec));
  if (constraints.trainer_devices.empty()) return constraints.device != DeviceChoice::kCpuOnly;
  return has_gpu(constraints.trainer_devices) || has_gpu(constraints.sampler_devices);
}

void survey_training(const v1::JobSpec& given, const NodeSettings& settings, const FileStore& files,
                     v1::Survey& survey) {
  const Dataset dataset = open_for_training(given.dataset(), settings);
  const std::optional<SavedCard> initial = initial_card(given, settings, dataset, files);
  *survey.mutable_choices() = choose_defaults(given, dataset, initial);
  const v1::JobSpec spec = with_choices(given, survey.choices());
  check_spec(spec);
  const JobConfig config = config_on(settings, with_defaults(spec), dataset);
  check_suitability(config, dataset);
  const JobInputs inputs = plan_inputs(config, dataset, initial);
  *survey.mutable_dataset() = shape_message(inputs);
  survey.set_has_features(inputs.can_be_mapped);
  survey.set_dataset_identity(identity_of(dataset));
  survey.set_features_form(inputs.form);
}

PlannedJob::PlannedJob(const v1::Order& order, GpuList gpus, NodeSettings settings,
                       const FileStore& files)
    : gpus_(std::move(gpus)),
      settings_(std::move(settings)),
      dataset_(open_for_training(order.spec().dataset(), settings_)),
      host_(order.host()),
      working_folder_(working_folder(settings_.state, order)) {
  identity_ = identity_of(dataset_);
  take_order(order);
  warnings_ = check_suitability(config_, dataset_);
  initial_job_ = source_job(order.spec());
  inputs_ = plan_inputs(config_, dataset_, initial_card(order.spec(), settings_, dataset_, files));
  std::ranges::copy(inputs_.warnings, std::back_inserter(warnings_));
  shape_ = shape_for(config_, inputs_.shape);
  if (const Ticket batches = whole_schedule(config_, shape_.splits).tickets();
      batches > BatchQueue::kMaxTickets) {
    fail(Kind::kInvalid, "the job has {} batches, and the limit is {}. Lower --epochs.",
         commas(batches), commas(BatchQueue::kMaxTickets));
  }
  memory_ = plan_memory(config_, shape_, inputs_.can_be_mapped,
                        {order.memory_bytes(), order.memory_source()}, gpus_);
  if (memory_.ranked) {
    const auto file = open_ranking(dataset_, cache_policy(config_));
    if (file) ranking_file_ = file->path().filename();
  }
  if (settings_.is_private) check_earlier_run(order.spec(), config_, shape_);
}

std::optional<InputFile> PlannedJob::open_initial_model(const FileStore& files,
                                                        const std::stop_token& stop) const {
  if (config_.init_from.empty()) return std::nullopt;
  if (initial_job_.empty()) return InputFile(config_.init_from, dataset_.root);
  // It goes with the working folder.
  const Path folder = working_folder_ / "initial";
  create_folder(folder);
  files.fetch(initial_job_, kModelFile, folder, stop);
  return InputFile(folder / kModelFile);
}

void PlannedJob::take_order(const v1::Order& order) {
  config_ = config_on(settings_, order.spec(), dataset_);
  config_.host = host_;
  if (!settings_.is_private) config_.out_dir = working_folder_;
  config_.provisional = order.provisional();
  reason_ = order.reason();
  single_gpu_ = order.spec().single_gpu();
  const int workers = config_.samplers + config_.trainers;
  if (settings_.worker_ports && workers > port_count(*settings_.worker_ports)) {
    fail(Kind::kInvalid,
         "--worker-metrics-ports has {}, and the job has {} workers. Widen the range.",
         counted(port_count(*settings_.worker_ports), "port"), workers);
  }
}

void PlannedJob::place(const v1::Order& order, GpuList gpus) {
  gpus_ = std::move(gpus);
  take_order(order);
  memory_ = plan_workers_anew(config_, shape_, memory_, gpus_);
}

WorkerPlacement PlannedJob::place_sampler(int rank, Device device) const {
  const std::vector<Device>& planned = config_.sampler_devices;
  if (!config_.provisional && rank < std::ssize(planned) && planned[rank] == device)
    return memory_.placement_of(rank, device);
  if (!device.is_gpu()) return {rank};
  return {rank, device,
          plan_gpu(config_, shape_, gpus_.at(device), {.samplers = 1}).graph_location};
}

v1::Plan PlannedJob::message() const {
  v1::Plan plan;
  *plan.mutable_dataset() = shape_message(inputs_);
  plan.set_inputs(inputs_text(inputs_));
  plan.set_labelled(dataset_.typed() || dataset_.has_labels() || shape_.task->on_links());
  plan.set_feature_dtype(to_message(memory_.feature_type));
  plan.set_features_mapped(memory_.features_mapped);
  plan.set_graph_mapped(memory_.graph_mapped);
  plan.set_cache_rows(memory_.cache_rows);
  plan.set_slot_bytes(memory_.slot_bytes);
  plan.set_matrix_library(products_name(trains_on_gpu(config_)));
  add_items(memory_.items, *plan.mutable_memory());
  // The cache is the last of them.
  if (!ranking_file_.empty())
    *plan.mutable_memory()->rbegin()->mutable_detail() += " in " + ranking_file_;
  plan.set_needed_bytes(memory_.total());
  plan.set_available_bytes(memory_.budget.bytes);
  plan.set_available_source(memory_.budget.source);
  for (const GpuPlan& gpu : memory_.gpus) {
    v1::Plan::GpuUse& use = *plan.add_gpus();
    *use.mutable_gpu() = to_message(gpu.gpu);
    add_items(gpu.items, *use.mutable_memory());
    use.set_needed_bytes(gpu.total());
    use.set_cache_rows(gpu.cache_rows);
    use.set_holds_graph(gpu.workers.samplers > 0 && gpu.graph_location == GraphLocation::kGpu);
  }
  plan.set_reason(reason_);
  plan.set_provisional(config_.provisional);
  plan.set_ranked(memory_.ranked);

  for (const std::string& warning : warnings_) plan.add_warnings(plain_text(warning, 4 * kKiB));
  if (std::cmp_less(config_.batches_per_step, all_trainers(config_))) {
    plan.add_warnings(fmt::format("a step has {} for {}, so some trainers will stand idle.",
                                  counted(config_.batches_per_step, "batch", "batches"),
                                  counted(all_trainers(config_), "trainer")));
  }
  if (config_.precision == Precision::kBf16 && !trains_on_gpu(config_) &&
      bf16_unit() == Bf16Unit::kNone)
    plan.add_warnings(
        "--precision bf16 will not help on this CPU, which multiplies f32 at least as fast. "
        "--feature-dtype f16 does.");
  if (single_gpu_) plan.add_warnings("--single-gpu has no effect, since the job is on the CPU.");
  if ((&cache_policy(config_) != kCachePolicies.data() || config_.cache_percentage) &&
      !trains_on_gpu(config_) && !memory_.features_mapped) {
    plan.add_warnings(
        "the cache's flags have no effect, since all the features are in memory and the trainers "
        "are on the CPU. With --feature-store mapped, memory holds only the cache.");
  }
  return plan;
}

}  // namespace millrace
