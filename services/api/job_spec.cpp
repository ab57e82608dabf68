#include "services/api/job_spec.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "services/api/choices.h"
#include "services/api/messages.h"
#include "services/api/model_spec.h"
#include "services/api/plain_text.h"
#include "services/api/prediction_spec.h"
#include "services/api/spec_limits.h"

namespace millrace {
namespace {

constexpr std::size_t kMaxSpecBytes = 16 * kKiB;
constexpr std::int64_t kMaxQueueSlots = 4096;

/// To skip one would run another job than was asked for.
template <class Message>
void refuse_unknown_fields(const Message& message) {
  if (message.unknown_fields().empty()) return;
  fail(Kind::kInvalid,
       "the job sets field {} of {}, which this server's release, {}, does not have. The client is "
       "of another release: upgrade the server, or leave that option out.",
       message.unknown_fields().field(0).number(), std::string(Message::descriptor()->name()),
       version());
}

/// Quick at any size, so it comes first.
void check_message(const v1::JobSpec& spec) {
  if (const std::size_t bytes = spec.ByteSizeLong(); bytes > kMaxSpecBytes) {
    fail(Kind::kInvalid, "the job's spec takes {}, and the limit is {}.", counted(bytes, "byte"),
         commas(kMaxSpecBytes));
  }
  refuse_unknown_fields(spec);
  refuse_unknown_fields(spec.prediction());
  if (spec.has_prediction()) {
    check_prediction_spec(spec);
  } else if (spec.dataset().empty()) {
    fail(Kind::kInvalid, "the job names no dataset.");
  }
  check_label("the dataset", spec.dataset(), PATH_MAX - 1);
  check_label("--out", spec.out_dir(), PATH_MAX - 1);
  check_label("--init-from", spec.init_from(), PATH_MAX - 1);
  check_label("--name", spec.display_name(), 100);
  check_label("--positive", spec.positive(), 4 * kKiB);
  check_range("the job's revision", spec.has_revision(), spec.revision(), 1, kRevision);
}

void check_rates(const v1::JobSpec& spec) {
  check_number("--lr", spec.learning_rate(), !spec.has_learning_rate() || spec.learning_rate() > 0,
               "a finite number above 0");
  check_number("--dropout", spec.dropout(), spec.dropout() >= 0 && spec.dropout() < 1,
               "at least 0 and below 1");
  check_number("--weight-decay", spec.weight_decay(), spec.weight_decay() >= 0,
               "a finite number of at least 0");
  check_number("--cache-percentage", spec.cache_percentage(),
               spec.cache_percentage() >= 0 && spec.cache_percentage() <= 1,
               "from 0 to 1, as in GNNLab: 0.1 is a tenth of the rows");
  check_number("--checkpoint-seconds", spec.checkpoint_seconds(),
               !spec.has_checkpoint_seconds() || spec.checkpoint_seconds() > 0,
               "a finite number above 0");
  check_number("--stall-seconds", spec.stall_seconds(),
               !spec.has_stall_seconds() || spec.stall_seconds() >= 1,
               "a finite number of at least 1");
}

void check_recovery(const v1::JobSpec& spec) {
  constexpr std::int64_t kMaxHosts = 256;
  check_range("--checkpoint-steps", spec.has_checkpoint_steps(), spec.checkpoint_steps(), 1,
              kMaxSteps);
  check_range("--keep-checkpoints", spec.has_keep_checkpoints(), spec.keep_checkpoints(), 0, 1000);
  check_range("--max-restarts", spec.has_max_restarts(), spec.max_restarts(), 0, 10'000);
  check_range("--hosts", spec.has_hosts(), spec.hosts(), 1, kMaxHosts);
  if (const std::int64_t hosts = spec.has_hosts() ? spec.hosts() : 1;
      spec.has_min_hosts() && (spec.min_hosts() < 1 || spec.min_hosts() > hosts)) {
    fail(Kind::kInvalid, "--min-hosts is {}, and must be from 1 to --hosts, which is {}.",
         spec.min_hosts(), hosts);
  }
  if (spec.has_keep_checkpoints() && spec.keep_checkpoints() == 0 &&
      (spec.has_checkpoint_steps() || spec.has_checkpoint_seconds())) {
    fail(Kind::kInvalid,
         "--keep-checkpoints 0 turns checkpoints off, and another flag says when to make them. "
         "Leave one of them out.");
  }
}

std::vector<Device> to_devices(const google::protobuf::RepeatedPtrField<std::string>& names,
                               std::string_view flag) {
  if (names.size() > kMaxWorkers)
    fail(Kind::kInvalid, "{} names {} devices, and the limit is {}.", flag, names.size(),
         kMaxWorkers);
  std::vector<Device> devices;
  for (const std::string& name : names) devices.push_back(parse_device(name, flag));
  return devices;
}

void set_devices(const std::vector<Device>& devices,
                 google::protobuf::RepeatedPtrField<std::string>& names) {
  names.Clear();
  for (const Device device : devices) names.Add(name_of(device));
}

v1::JobSpec defaults_of_any_job() {
  v1::JobSpec spec;
  spec.set_max_restarts(10);
  spec.set_stall_seconds(300);
  spec.set_hosts(1);
  spec.set_min_hosts(1);
  return spec;
}

}  // namespace

bool is_job_id(std::string_view text) {
  return text.size() == kJobIdDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

std::string source_job(const v1::JobSpec& spec) {
  return spec.init_from_job() ? spec.init_from() : spec.prediction().job_id();
}

v1::JobSpec default_spec() {
  // The model's are GNNLab's. Runs of revision 1 resume with them, so they never change.
  v1::JobSpec spec = defaults_of_any_job();
  spec.set_model("sage");
  spec.add_fanout(25);
  spec.add_fanout(10);
  spec.set_batch_size(8000);
  spec.set_hidden(256);
  spec.set_epochs(10);
  spec.set_learning_rate(0.003);
  spec.set_dropout(0.5);
  spec.set_weight_decay(0);
  spec.set_presample_epochs(1);
  spec.set_keep_checkpoints(3);
  return spec;
}

void check_spec(const v1::JobSpec& spec) {
  check_message(spec);
  check_rates(spec);
  check_recovery(spec);
  check_range("--batch-size", spec.has_batch_size(), spec.batch_size(), 1, 100'000'000);
  check_range("--hidden", spec.has_hidden(), spec.hidden(), 1, 65'536);
  check_range("--epochs", spec.has_epochs(), spec.epochs(), 1, kMaxEpochs);
  check_range("--max-steps", spec.has_max_steps(), spec.max_steps(), 1, kMaxSteps);
  check_range("--samplers", spec.has_samplers(), spec.samplers(), 1, kMaxWorkers);
  check_range("--trainers", spec.has_trainers(), spec.trainers(), 1, kMaxWorkers);
  check_range("--max-samplers", spec.has_max_samplers(), spec.max_samplers(), 1, kMaxWorkers);
  check_range("--presample-epoch", spec.has_presample_epochs(), spec.presample_epochs(), 0, 100);
  check_range("--batches-per-step", spec.has_batches_per_step(), spec.batches_per_step(), 1,
              65'536);
  check_range("--threads", spec.has_threads(), spec.threads(), 1, 1024);
  check_range("--queue-slots", spec.has_queue_slots(), spec.queue_slots(), 1, kMaxQueueSlots);
  check_range("--slot-bytes", spec.has_slot_bytes(), spec.slot_bytes(), 256, kMaxBatchBytes);
  check_range("--memory-limit", spec.has_memory_limit_bytes(), spec.memory_limit_bytes(), 1,
              kSizeCeiling);
  if (!v1::Device_IsValid(spec.device()) || !v1::FeatureStore_IsValid(spec.feature_store()) ||
      !v1::FeatureDtype_IsValid(spec.feature_dtype()) || !v1::Precision_IsValid(spec.precision())) {
    fail(Kind::kInvalid,
         "the job's device, feature store, feature type or precision is one that this release "
         "does not have.");
  }
  if (spec.has_cache_policy()) check_cache_policy(spec.cache_policy());
  check_constraints(to_constraints(spec));
  if (spec.has_prediction()) return;
  v1::JobSpec whole = with_defaults(spec);
  if (leaves_architecture_open(spec)) whole.mutable_fanout()->Resize(layers_for(spec, 2), 1);
  check_model_spec(whole);
}

v1::JobSpec with_defaults(const v1::JobSpec& given) {
  v1::JobSpec spec = given.has_prediction() ? defaults_of_any_job() : default_spec();
  if (!given.has_prediction()) set_model_defaults(given, spec);
  if (given.fanout_size() > 0) spec.clear_fanout();
  if (given.has_max_steps()) spec.set_epochs(std::min(given.max_steps(), kMaxEpochs));
  spec.MergeFrom(given);
  if (!spec.has_batches_per_step() && spec.has_trainers())
    spec.set_batches_per_step(spec.hosts() * spec.trainers());
  return spec;
}

PlacementConstraints to_constraints(const v1::JobSpec& spec) {
  PlacementConstraints constraints;
  if (spec.device() == v1::DEVICE_CPU) constraints.device = DeviceChoice::kCpuOnly;
  if (spec.device() == v1::DEVICE_CUDA) constraints.device = DeviceChoice::kCuda;
  if (spec.has_samplers()) constraints.samplers = spec.samplers();
  if (spec.has_trainers()) constraints.trainers = spec.trainers();
  if (spec.has_max_samplers()) constraints.max_samplers = spec.max_samplers();
  if (spec.has_batches_per_step()) constraints.batches_per_step = spec.batches_per_step();
  constraints.sampler_devices = to_devices(spec.sampler_devices(), "--sampler-devices");
  constraints.trainer_devices = to_devices(spec.trainer_devices(), "--trainer-devices");
  constraints.single_gpu = spec.single_gpu();
  constraints.timed = spec.time_workers();
  return constraints;
}

v1::JobSpec resolve_spec(const v1::JobSpec& given, const Placement& placement, int cores,
                         std::uint64_t slot_bytes) {
  v1::JobSpec spec = given;
  spec.set_samplers(std::ssize(placement.samplers));
  spec.set_trainers(std::ssize(placement.trainers));
  spec = with_defaults(spec);
  set_devices(placement.samplers, *spec.mutable_sampler_devices());
  set_devices(placement.trainers, *spec.mutable_trainer_devices());
  if (has_gpu(placement.trainers)) spec.clear_single_gpu();  // The devices say it now.
  if (placement.max_samplers) spec.set_max_samplers(*placement.max_samplers);

  // Like the batches in a step, this must not depend on the samplers, or they would change the
  // model.
  const std::int64_t threads = has_gpu(placement.trainers) ? 1 : cores / spec.trainers();
  if (!spec.has_threads()) spec.set_threads(std::max<std::int64_t>(1, threads));
  // A slot for each worker to hold, a batch ready for each trainer, and where slots are cheap, one
  // for each sampler that may be added.
  constexpr std::uint64_t kSpareSlotBytes = 256 * kMiB;
  const std::int64_t spare = std::clamp(spec.max_samplers() - spec.samplers(), std::int64_t{0},
                                        static_cast<std::int64_t>(kSpareSlotBytes / slot_bytes));
  if (!spec.has_queue_slots())
    spec.set_queue_slots(spec.samplers() + 2 * spec.trainers() + 1 + spare);
  return spec;
}

v1::JobSpec with_same_steps(v1::JobSpec given, const v1::JobSpec& settled) {
  if (given.has_prediction()) return given;
  given = with_choices(std::move(given), choices_in(settled));
  given.set_batches_per_step(settled.batches_per_step());
  if (has_gpu(to_constraints(settled).trainer_devices)) {
    given.set_device(v1::DEVICE_CUDA);
    return given;
  }
  if (given.trainer_devices().empty()) given.add_trainer_devices(name_of(kCpu));
  given.set_threads(settled.threads());
  return given;
}

JobConfig to_config(const v1::JobSpec& spec) {
  JobConfig config;
  config.dataset = spec.dataset();
  config.out_dir = spec.out_dir();
  config.revision = std::max(1, spec.revision());
  config.choices = choices_json(spec);
  config.fanout.assign(spec.fanout().begin(), spec.fanout().end());
  config.batch_size = spec.batch_size();
  config.hidden = spec.hidden();
  config.epochs = spec.epochs();
  if (spec.has_max_steps()) config.max_steps = spec.max_steps();
  config.learning_rate = spec.learning_rate();
  config.dropout = spec.dropout();
  config.weight_decay = spec.weight_decay();
  config.seed = spec.seed();
  config.evaluate = !spec.no_eval();
  read_model_spec(spec, config);
  if (spec.has_batches_per_step()) config.batches_per_step = spec.batches_per_step();
  if (spec.feature_dtype() != v1::FEATURE_DTYPE_UNSPECIFIED) {
    config.feature_type = from_message(spec.feature_dtype());
  }
  config.hosts = std::max(1, static_cast<int>(spec.hosts()));
  config.trainers = static_cast<int>(spec.trainers());
  config.threads = static_cast<int>(spec.threads());
  config.samplers = static_cast<int>(spec.samplers());
  config.trainer_devices = to_devices(spec.trainer_devices(), "--trainer-devices");
  config.sampler_devices = to_devices(spec.sampler_devices(), "--sampler-devices");
  config.precision = from_message(spec.precision());
  if (spec.has_cache_policy()) config.cache_policy = spec.cache_policy();
  if (spec.has_cache_percentage()) config.cache_share = spec.cache_percentage();
  config.presample_epochs = spec.presample_epochs();
  config.queue_slots = spec.queue_slots();
  if (spec.has_slot_bytes()) config.slot_bytes = spec.slot_bytes();
  if (spec.feature_store() == v1::FEATURE_STORE_MEMORY)
    config.feature_store = FeatureStore::kMemory;
  if (spec.feature_store() == v1::FEATURE_STORE_MAPPED)
    config.feature_store = FeatureStore::kMapped;
  if (spec.has_memory_limit_bytes()) config.memory_limit = spec.memory_limit_bytes();
  if (spec.has_checkpoint_steps()) config.checkpoint_steps = spec.checkpoint_steps();
  if (spec.has_checkpoint_seconds()) config.checkpoint_seconds = spec.checkpoint_seconds();
  config.keep_checkpoints = spec.keep_checkpoints();
  return config;
}

void check_request_id(const std::string& id) {
  constexpr std::size_t kLongestRequestId = 128;
  if (id.size() <= kLongestRequestId && std::ranges::all_of(id, absl::ascii_isprint)) return;
  fail(Kind::kInvalid, "the request id is {}, and must be up to {} printable ASCII characters.",
       excerpt(id), kLongestRequestId);
}

}  // namespace millrace
