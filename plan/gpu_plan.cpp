#include "plan/gpu_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "engine/features/cuda/layout.h"
#include "engine/sampling/cuda/layout.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "plan/overheads.h"

namespace millrace {
namespace {

// The GPU's page tables take 8 bytes for each 4 KiB of pinned memory.
constexpr std::uint64_t kPinnedPerTableByte = 512;

void itemise(const JobConfig& config, const DatasetShape& dataset, GpuPlan& plan) {
  const BatchBounds bounds = batch_bounds(config, dataset);
  const auto samplers = static_cast<std::uint64_t>(plan.workers.samplers);
  plan.items.clear();
  if (samplers > 0) {
    const std::uint64_t graph =
        loaded_bytes(config, dataset, ArraySpec::kGraph) + dataset.typed.date_bytes();
    const bool here = plan.graph_location == GraphLocation::kGpu;
    plan.items.push_back({"graph",
                          capped_product({samplers, here ? graph : graph / kPinnedPerTableByte}),
                          here ? "on the GPU" : "read from the host's pinned memory"});
    const std::uint64_t each =
        kSamplerOnGpu + gpu_sampler_bytes(bounds, keeps_every_draw(config, dataset));
    plan.items.push_back({"samplers", capped_product({samplers, each}),
                          fmt::format("{} x {}", samplers, human_bytes(each)),
                          samplers > 1 ? "lower --samplers" : ""});
  }
  if (!plan.workers.trainer) return;
  const std::uint64_t libraries = kTrainerOnGpu + (plan.workers.reduces ? kNcclOverhead : 0);
  plan.items.push_back(
      {"trainer",
       libraries + gpu_learner_bytes(model_shape(config, dataset), bounds) +
           dataset.rows() * cached_row_bytes(config, dataset) / kPinnedPerTableByte,
       fmt::format("of which {} is for CUDA's libraries", human_bytes(libraries)),
       smaller_batches(config, " or --hidden")});
  if (mirrors_queue(config, dataset, plan.gpu.device))
    plan.items.push_back({"queue",
                          capped_product({config.queue_slots, slot_bytes(config, dataset)}),
                          "where its samplers leave their batches", "lower --queue-slots"});
  const GpuStoreSizes store = gpu_store_sizes(config, dataset, plan.cache_rows);
  const std::uint64_t cached = std::min(plan.cache_rows, dataset.rows());
  plan.items.push_back(
      {"cache", store.bytes,
       rows_text(cached, dataset.rows()) + (store.staged_rows > 0 ? ", and a batch's misses" : ""),
       cached > 0 ? "lower --cache-percentage" : smaller_batches(config, "")});
}

/// The largest cache that fits in place of the plan's, which is empty.
std::uint64_t largest_cache(const JobConfig& config, const DatasetShape& dataset,
                            const GpuPlan& plan) {
  const std::uint64_t row = cached_row_bytes(config, dataset);
  const std::uint64_t unused = plan.gpu.free_bytes - plan.total();
  if (dataset.rows() * row <= unused + plan.items.back().bytes) return dataset.rows();
  const std::uint64_t ranks = dataset.rows() * sizeof(std::uint32_t);
  return std::min((unused - std::min(unused, ranks)) / row, useful_cache_rows(config, dataset));
}

}  // namespace

GpuStoreSizes gpu_store_sizes(const JobConfig& config, const DatasetShape& dataset,
                              std::uint64_t cache_rows) {
  const BatchBounds bounds = batch_bounds(config, dataset);
  const Topology& topology = bounds.topology;
  GpuStoreSizes sizes;
  for (std::size_t table = 0; table < topology.tables.size(); ++table) {
    const std::uint64_t row = held_row_bytes(topology.tables[table], held_type(config, dataset));
    if (row == 0) continue;
    const GpuStoreLayout store(topology.tables[table].rows, topology.share_of(cache_rows, table),
                               bounds.reads_of(table));
    sizes.bytes += store.bytes(row);
    sizes.staged_rows += store.staged;
    sizes.staged_bytes += store.staged * row;
  }
  return sizes;
}

std::optional<std::uint64_t> asked_cache_rows(const JobConfig& config,
                                              const DatasetShape& dataset) {
  if (!config.cache_percentage) return std::nullopt;
  return std::llround(*config.cache_percentage * static_cast<double>(dataset.rows()));
}

std::uint64_t useful_cache_rows(const JobConfig& config, const DatasetShape& dataset) {
  const BatchBounds bounds = batch_bounds(config, dataset);
  const std::uint64_t batches = Schedule(config, dataset.splits).tickets();
  // Every table gets the same share, so the one that can be read most fully decides.
  std::uint64_t useful = 0;
  for (std::size_t table = 0; const Topology::Table& each : bounds.topology.tables) {
    const std::uint64_t read =
        std::min(each.rows, capped_product({batches, bounds.reads_of(table++)}));
    useful = std::max(useful, capped_product({read, ceil_div(dataset.rows(), each.rows)}));
  }
  return std::min(useful, dataset.rows());
}

GpuPlan plan_gpu(const JobConfig& config, const DatasetShape& dataset, const Gpu& gpu,
                 GpuWorkers workers) {
  const std::optional<std::uint64_t> asked = asked_cache_rows(config, dataset);
  GpuPlan plan{gpu, workers, GraphLocation::kGpu, workers.trainer ? asked.value_or(0) : 0, {}};
  itemise(config, dataset, plan);
  if (!plan.fits()) {
    plan.graph_location = GraphLocation::kHost;
    itemise(config, dataset, plan);
  }
  if (workers.trainer && !asked && plan.fits()) {
    plan.cache_rows = largest_cache(config, dataset, plan);
    itemise(config, dataset, plan);
  }
  return plan;
}

void require_fit(const GpuPlan& plan, std::string_view way_out) {
  if (plan.fits()) return;
  std::vector<std::string_view> ways;
  if (!way_out.empty()) ways.push_back(way_out);
  if (plan.total() <= plan.gpu.total_bytes)
    ways.emplace_back("free the memory, whose holders nvidia-smi lists");
  if (plan.workers.samplers > 0)
    ways.emplace_back("sample on the CPU, with --sampler-devices cpu and no --single-gpu");
  ways.emplace_back("use --device cpu");
  fail(Kind::kNoRoom, "this job needs {} on {}, and {} of its {} is free.{}\nOr {}.",
       human_bytes(plan.total()), plan.gpu.title(), human_bytes(plan.gpu.free_bytes),
       human_bytes(plan.gpu.total_bytes), items_text(plan.items), fmt::join(ways, "; or "));
}

std::vector<GpuPlan> plan_gpus(const JobConfig& config, const DatasetShape& dataset,
                               const GpuList& gpus) {
  std::map<Device, GpuWorkers> workers;
  for (const Device device : config.trainer_devices)
    workers[device] = {true, all_trainers(config) > 1};
  for (const Device device : config.sampler_devices) ++workers[device].samplers;
  workers.erase(kCpu);
  std::vector<GpuPlan> plans;
  for (const auto& [device, its_workers] : workers) {
    require_fit(plans.emplace_back(plan_gpu(config, dataset, gpus.at(device), its_workers)));
  }
  return plans;
}

}  // namespace millrace
