#include "services/common/job_spec.h"

#include <utf8_validity.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "services/common/messages.h"

namespace millrace {
namespace {

constexpr std::int64_t kMaxEpochs = 1'000'000;
constexpr std::int64_t kMaxWorkers = 256;
constexpr std::int64_t kMaxQueueSlots = 4096;
constexpr std::int32_t kMaxFanout = 100'000;

void check_range(std::string_view flag, bool given, std::int64_t value, std::int64_t least,
                 std::int64_t most) {
  if (given && (value < least || value > most)) {
    fail(Kind::kInvalid, "{} is {}, and must be from {} to {}.", flag, value, commas(least),
         commas(most));
  }
}

void check_path(std::string_view what, const std::string& path) {
  if (!path.starts_with('/') || path.size() >= PATH_MAX || path.find('\0') != std::string::npos ||
      !utf8_range::IsStructurallyValid(path)) {
    fail(Kind::kInvalid, "{} is {}, and must be an absolute path in UTF-8, of under {} bytes.",
         what, excerpt(path), PATH_MAX);
  }
}

void check_fanout(const v1::JobSpec& spec) {
  if (std::cmp_greater(spec.fanout_size(), kMaxLayers)) {
    fail(Kind::kInvalid, "--fanout has {} numbers, one for each layer, and the limit is {}.",
         spec.fanout_size(), kMaxLayers);
  }
  for (const std::int32_t fanout : spec.fanout()) {
    if (fanout != kAllNeighbors && (fanout < 1 || fanout > kMaxFanout)) {
      fail(Kind::kInvalid,
           "--fanout has {}. Each number must be from 1 to {}, or -1 for all neighbours.", fanout,
           commas(kMaxFanout));
    }
  }
}

void check_rates(const v1::JobSpec& spec) {
  const auto check = [](std::string_view flag, double value, bool ok, std::string_view rule) {
    if (!ok || !std::isfinite(value))
      fail(Kind::kInvalid, "{} is {}, and must be {}.", flag, value, rule);
  };
  check("--lr", spec.learning_rate(), !spec.has_learning_rate() || spec.learning_rate() > 0,
        "a finite number above 0");
  check("--dropout", spec.dropout(), spec.dropout() >= 0 && spec.dropout() < 1,
        "at least 0 and below 1");
  check("--weight-decay", spec.weight_decay(), spec.weight_decay() >= 0,
        "a finite number of at least 0");
}

}  // namespace

v1::JobSpec default_spec() {
  // The model's defaults are GNNLab's, so that its command lines keep their meaning.
  v1::JobSpec spec;
  spec.set_model("sage");
  spec.add_fanout(25);
  spec.add_fanout(10);
  spec.set_batch_size(8000);
  spec.set_hidden(256);
  spec.set_epochs(10);
  spec.set_learning_rate(0.003);
  spec.set_dropout(0.5);
  spec.set_weight_decay(0);
  spec.set_samplers(1);
  spec.set_trainers(1);
  return spec;
}

void check_spec(const v1::JobSpec& spec) {
  check_path("the dataset", spec.dataset());
  check_path("--out", spec.out_dir());
  if (spec.has_model() && spec.model() != "sage") {
    fail(Kind::kInvalid, "--model is {}, and this release trains only sage (GraphSAGE).",
         excerpt(spec.model()));
  }
  check_fanout(spec);
  check_rates(spec);
  check_range("--batch-size", spec.has_batch_size(), spec.batch_size(), 1, 100'000'000);
  check_range("--hidden", spec.has_hidden(), spec.hidden(), 1, 65'536);
  check_range("--epochs", spec.has_epochs(), spec.epochs(), 1, kMaxEpochs);
  check_range("--max-steps", spec.has_max_steps(), spec.max_steps(), 1, 1'000'000'000'000);
  check_range("--samplers", spec.has_samplers(), spec.samplers(), 1, kMaxWorkers);
  check_range("--trainers", spec.has_trainers(), spec.trainers(), 1, kMaxWorkers);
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
}

v1::JobSpec settle_spec(const v1::JobSpec& given, int cores) {
  check_spec(given);
  v1::JobSpec spec = default_spec();
  if (given.fanout_size() > 0) spec.clear_fanout();
  if (given.has_max_steps()) spec.set_epochs(std::min(given.max_steps(), kMaxEpochs));
  spec.MergeFrom(given);

  // Neither of these two may depend on the samplers, or the sampler count would change the model.
  if (!spec.has_batches_per_step()) spec.set_batches_per_step(spec.trainers());
  if (!spec.has_threads()) spec.set_threads(std::max<std::int64_t>(1, cores / spec.trainers()));
  // A slot for each worker to hold, and a batch ready for each trainer.
  if (!spec.has_queue_slots()) spec.set_queue_slots(spec.samplers() + 2 * spec.trainers() + 1);
  return spec;
}

JobConfig to_config(const v1::JobSpec& spec) {
  JobConfig config;
  config.dataset = spec.dataset();
  config.out_dir = spec.out_dir();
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
  config.batches_per_step = spec.batches_per_step();
  if (spec.feature_dtype() != v1::FEATURE_DTYPE_UNSPECIFIED) {
    config.feature_type = from_message(spec.feature_dtype());
  }
  config.trainers = static_cast<int>(spec.trainers());
  config.threads = static_cast<int>(spec.threads());
  config.samplers = static_cast<int>(spec.samplers());
  config.queue_slots = spec.queue_slots();
  if (spec.has_slot_bytes()) config.slot_bytes = spec.slot_bytes();
  if (spec.feature_store() == v1::FEATURE_STORE_MEMORY)
    config.feature_store = FeatureStore::kMemory;
  if (spec.feature_store() == v1::FEATURE_STORE_MAPPED)
    config.feature_store = FeatureStore::kMapped;
  if (spec.has_memory_limit_bytes()) config.memory_limit = spec.memory_limit_bytes();
  return config;
}

}  // namespace millrace
