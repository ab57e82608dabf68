#include "worker/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/labels.h"
#include "engine/sampling/cpu/uniform_sampler.h"
#include "shm/batch_queue.h"

namespace millrace {
namespace {

// A process's own memory before it does any work, with room to spare: code's data, stacks, gRPC,
// and for a trainer libtorch, UCX and the matrix library's buffers.
constexpr std::uint64_t kSamplerOverhead = 16 * kMiB;
constexpr std::uint64_t kTrainerOverhead = 128 * kMiB;
constexpr std::uint64_t kThreadOverhead = 8 * kMiB;

enum ItemIndex : std::uint8_t { kGraph, kFeatures, kLabels, kQueue, kSamplers, kTrainers };

std::uint64_t table_bytes(const DatasetShape& dataset, FeatureType type) {
  return dataset.nodes * dataset.feature_dim * size_of(type);
}

MemoryPlan::Item each_of(const char* name, int count, std::uint64_t bytes) {
  return {name, capped_product({static_cast<std::uint64_t>(count), bytes}),
          fmt::format("{} x {}", count, human_bytes(bytes))};
}

void itemise(const JobConfig& config, const DatasetShape& dataset, MemoryPlan& plan) {
  const BatchBounds bounds = batch_bounds(config, dataset);
  plan.slot_bytes = slot_bytes(config, dataset);
  const std::uint64_t offsets = (dataset.nodes + 1) * sizeof(EdgeOffset);
  const std::uint64_t edges = dataset.edges * sizeof(NodeId);
  const std::string_view type = name_of(plan.feature_type);
  const auto mapped = [](std::uint64_t bytes) {
    return fmt::format("{} mapped from the file", human_bytes(bytes));
  };
  plan.items = {
      {"graph", offsets + (plan.graph_mapped ? 0 : edges),
       plan.graph_mapped ? "with " + mapped(edges) : "in shared memory"},
      {"features", plan.features_mapped ? 0 : table_bytes(dataset, plan.feature_type),
       fmt::format("{}, {}", type,
                   plan.features_mapped ? mapped(table_bytes(dataset, dataset.feature_type))
                                        : "in shared memory")},
      {"labels", dataset.nodes * sizeof(Label) + dataset.seeds() * sizeof(NodeId), "and splits"},
      {"queue", BatchQueue::bytes_needed({config.queue_slots, plan.slot_bytes, 0}),
       fmt::format("{} of {}", counted(config.queue_slots, "slot"), human_bytes(plan.slot_bytes))},
      each_of("samplers", config.samplers,
              kSamplerOverhead + UniformSampler::memory_needed(dataset.nodes, bounds)),
      each_of("trainers", config.trainers,
              kTrainerOverhead + config.threads * kThreadOverhead +
                  learner_bytes(model_shape(config, dataset), bounds, config.threads)),
  };
}

/// The flags that shrink an item, or nothing if none does.
std::string remedy(ItemIndex item, const JobConfig& config, const DatasetShape& dataset,
                   const MemoryPlan& plan, bool has_feature_file) {
  switch (item) {
    case kFeatures: {
      std::string text = has_feature_file ? "use --feature-store mapped to read them from the file"
                                          : "lower FEAT_DIM in meta.txt";
      if (plan.feature_type == FeatureType::kF32) {
        text += fmt::format(", or --feature-dtype f16 to hold them in {}",
                            human_bytes(table_bytes(dataset, FeatureType::kF16)));
      }
      return text;
    }
    case kQueue:
      return "lower --queue-slots or --slot-bytes";
    case kSamplers:
      return config.samplers > 1 ? "lower --samplers" : "";
    case kTrainers:
      if (std::ranges::count(config.fanout, kAllNeighbors) > 0)
        return "lower --slot-bytes, or give --fanout a limit in place of -1";
      return fmt::format("lower --batch-size, --fanout{}",
                         config.trainers > 1 ? ", --hidden or --trainers" : " or --hidden");
    default:
      return "";
  }
}

[[noreturn]] void refuse(const JobConfig& config, const DatasetShape& dataset,
                         const MemoryPlan& plan, bool has_feature_file) {
  std::string text =
      fmt::format("this job needs {} of memory, and there is {} {}.", human_bytes(plan.total()),
                  human_bytes(plan.budget.bytes), plan.budget.source);
  for (const ItemIndex index : {kGraph, kFeatures, kLabels, kQueue, kSamplers, kTrainers}) {
    const MemoryPlan::Item& item = plan.items[index];
    text += fmt::format("\n  {:<9}{:>8}  {}", item.name, human_bytes(item.bytes), item.detail);
    const std::string flags = remedy(index, config, dataset, plan, has_feature_file);
    if (item.bytes >= plan.total() / 10 && !flags.empty()) text += ": " + flags;
  }
  throw Error(Kind::kNoRoom, text);
}

}  // namespace

std::uint64_t MemoryPlan::total() const {
  std::uint64_t sum = 0;
  for (const Item& item : items) sum += item.bytes;
  return sum;
}

MemoryPlan plan_memory(const JobConfig& config, const DatasetShape& dataset, bool has_feature_file,
                       MemoryBudget budget) {
  if (config.feature_store == FeatureStore::kMapped && !has_feature_file) {
    fail(Kind::kInvalid,
         "--feature-store mapped needs a feat.bin, and {} has none. Leave the flag out.",
         config.dataset.native());
  }
  MemoryPlan plan;
  plan.feature_type = config.feature_type.value_or(dataset.feature_type);
  plan.budget = std::move(budget);
  if (config.memory_limit && *config.memory_limit < plan.budget.bytes) {
    plan.budget = {*config.memory_limit, "allowed by --memory-limit"};
  }
  const auto fits = [&] {
    itemise(config, dataset, plan);
    return plan.total() <= plan.budget.bytes;
  };

  plan.features_mapped = config.feature_store == FeatureStore::kMapped;
  if (fits()) return plan;
  if (config.feature_store == FeatureStore::kAuto && has_feature_file) {
    plan.features_mapped = true;
    if (fits()) return plan;
  }
  plan.graph_mapped = true;
  if (fits()) return plan;
  refuse(config, dataset, plan, has_feature_file);
}

}  // namespace millrace
