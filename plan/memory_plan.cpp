#include "plan/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/id_hashes.h"
#include "engine/nn/embedding_file.h"
#include "engine/nn/embeddings.h"
#include "engine/ranking/ranker.h"
#include "engine/sampling/events.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/sides.h"
#include "job/links.h"
#include "job/shapes.h"
#include "plan/overheads.h"
#include "shm/batch_queue.h"

namespace millrace {
namespace {

// What it takes to choose a batch's pairs, and to hold and sort the held-out edges as they are
// found.
constexpr std::uint64_t kBytesPerPair = 80;
constexpr std::uint64_t kBytesPerHeldEdge = 24;
constexpr std::uint64_t kBytesPerLinkNode = sizeof(std::uint32_t) + sizeof(Side) + kSideFinderBytes;

constexpr std::uint64_t kBytesPerTrainedNode = 32;

class Planner {
 public:
  Planner(const JobConfig& config, const DatasetShape& dataset, bool has_feature_file,
          MemoryPlan plan)
      : config_(&config),
        dataset_(dataset),
        bounds_(batch_bounds(config, dataset)),
        has_feature_file_(has_feature_file),
        plan_(std::move(plan)) {}

  MemoryPlan lay_out() {
    const bool pins_graph = std::ranges::any_of(plan_.gpus, [](const GpuPlan& gpu) {
      return gpu.workers.samplers > 0 && gpu.graph_location == GraphLocation::kHost;
    });
    const FeatureStore store = config_->feature_store;
    bool fits = fits_with(store == FeatureStore::kMapped);
    if (!fits && store == FeatureStore::kAuto && has_feature_file_) fits = fits_with(true);
    plan_.graph_mapped = !fits && !pins_graph && !plan_.owns_graph;
    if (plan_.features_mapped && fits_with(true)) size_cache();
    return checked();
  }

  MemoryPlan checked() {
    itemise();
    if (plan_.total() > plan_.budget.bytes) {
      fail(Kind::kNoRoom, "this job needs {} of memory, and there is {} {}.{}",
           human_bytes(plan_.total()), human_bytes(plan_.budget.bytes), plan_.budget.source,
           items_text(plan_.items));
    }
    const std::uint64_t each = sampler_bytes() + plan_.slot_bytes;
    const std::uint64_t later =
        total_of(std::span(plan_.items).subspan(MemoryPlan::kDatasetItems)) - rank_bytes() -
        embeddings().bytes;
    plan_.presample_threads = static_cast<int>(std::clamp<std::uint64_t>(later / each, 1, 16));
    return plan_;
  }

 private:
  /// The fewest rows that a trainer has on its GPU. Before the workers are timed, a sampler may
  /// yet come to share that GPU.
  std::uint64_t smallest_gpu_cache() const {
    std::uint64_t rows = trains_on_gpu(*config_) ? dataset_.rows() : 0;
    for (const GpuPlan& gpu : plan_.gpus) {
      if (!gpu.workers.trainer) continue;
      rows = std::min(rows, gpu.cache_rows);
      if (!config_->provisional) continue;
      const GpuPlan shared = plan_gpu(*config_, dataset_, gpu.gpu, {true, false, 1});
      if (shared.fits() && shared.cache_rows > 0) rows = std::min(rows, shared.cache_rows);
    }
    return rows;
  }

  bool gpus_choose_rows() const {
    return smallest_gpu_cache() < dataset_.rows() &&
           std::ranges::any_of(plan_.gpus, [](const GpuPlan& gpu) { return gpu.cache_rows > 0; });
  }

  /// --cache-percentage sizes the tier next to the trainers, which is this one only on the CPU.
  std::optional<std::uint64_t> asked_rows() const {
    return trains_on_gpu(*config_) ? std::nullopt : asked_cache_rows(*config_, dataset_);
  }

  void set_cache(std::uint64_t rows) {
    plan_.cache_rows = rows;
    plan_.ranked = rows > 0 || gpus_choose_rows();
  }

  bool fits_with(bool features_mapped) {
    plan_.features_mapped = features_mapped;
    set_cache(features_mapped ? asked_rows().value_or(0) : 0);
    itemise();
    return plan_.total() <= plan_.budget.bytes;
  }

  /// Takes three quarters of what is left, or half if the graph is mapped too, and leaves the rest
  /// to the page cache. If that can hold the whole file there is nothing to gain, unless a policy
  /// was asked for.
  void size_cache() {
    const std::uint64_t left = plan_.budget.bytes - plan_.total();
    const std::uint64_t ranks = plan_.ranked ? 0 : dataset_.rows() * sizeof(std::uint32_t);
    const bool file_fits = file_bytes() <= left;
    if (asked_rows() || left <= ranks || (file_fits && config_->cache_policy == nullptr)) return;
    const std::uint64_t rows = std::min(
        (left - ranks) / 4 * (plan_.graph_mapped ? 2 : 3) / cached_row_bytes(*config_, dataset_),
        useful_cache_rows(*config_, dataset_));
    if (rows > smallest_gpu_cache()) set_cache(rows);
  }

  std::uint64_t table_bytes(FeatureType type) const {
    return held_bytes(dataset_.topology(), type);
  }

  /// Of the features, if they are mapped.
  std::uint64_t file_bytes() const {
    return table_bytes(loaded_type(plan_.feature_type, dataset_.feature_type));
  }

  std::uint64_t rank_bytes() const {
    return plan_.ranked ? dataset_.rows() * sizeof(std::uint32_t) : 0;
  }

  std::uint64_t sampler_bytes() const {
    return kSamplerOverhead + cpu_sampler_bytes(bounds_, keeps_every_draw(*config_, dataset_)) +
           bounds_.pairs * kBytesPerPair + bounds_.topology.embeddings() * sizeof(std::uint32_t) +
           2 * most_row_gradients(bounds_, 1) * sizeof(NodeId) +
           (samples_undirected(*config_, dataset_) ? undirected_bytes() : 0);
  }

  std::uint64_t undirected_bytes() const {
    return UndirectedLinks::bytes_needed(dataset_.nodes, dataset_.edges);
  }

  /// A trainer that ranks samples for itself, and holds each target's row, as it is and scaled.
  std::uint64_t ranking_bytes() const {
    if (!ranks_links(*config_, dataset_)) return 0;
    const auto [train, valid, test] = dataset_.splits;
    return sampler_bytes() - kSamplerOverhead + plan_.slot_bytes + undirected_bytes() +
           2 * dataset_.nodes * dataset_.classes * sizeof(float) +
           6 * (valid + test) * sizeof(Link) +
           Ranker::bytes_needed(kSourcesAtOnce, RankingSums::kLength, dataset_.nodes,
                                config_->threads);
  }

  /// The step's gradient; with several trainers, their sum too; and for a GPU, a batch's rows on
  /// their way there and back.
  std::uint64_t row_gradient_bytes() const {
    const Topology& topology = bounds_.topology;
    return (all_trainers(*config_) > 1 ? 2 : 1) *
               RowGradients::bytes_needed(topology,
                                          most_row_gradients(bounds_, config_->batches_per_step)) +
           (trains_on_gpu(*config_)
                ? most_row_gradients(bounds_, 1) * topology.embedding_width() * sizeof(float)
                : 0);
  }

  /// With times, saving copies the rows.
  PlanItem embeddings() const {
    const Topology& topology = bounds_.topology;
    const std::uint64_t copy = topology.timing ? topology.embedding_width() * sizeof(float) : 0;
    return {"embeddings",
            Embeddings::bytes_needed(topology) +
                topology.embeddings() * (sizeof(std::uint64_t) + kBytesToMatchAnId + copy),
            fmt::format("{} of {}, and the best epoch's copy",
                        counted(topology.embeddings(), "row"), topology.embedding_width()),
            "lower --node-embeddings"};
  }

  /// A refit of links has a second graph, and records its edges. A snapshot reads their times.
  std::uint64_t graph_bytes() const {
    const std::uint64_t once = loaded_bytes(*config_, dataset_, ArraySpec::kGraph);
    return (refits_on_all_edges(*config_, dataset_) ? 2 * once + 2 * dataset_.edges : once) +
           (config_->snapshot ? dataset_.edges * sizeof(Time) : 0);
  }

  static std::string mapped(std::uint64_t bytes) {
    return fmt::format("{} mapped from the file", human_bytes(bytes));
  }

  static PlanItem each_of(const char* name, int count, std::uint64_t bytes, std::string remedy) {
    return {name, capped_product({static_cast<std::uint64_t>(count), bytes}),
            fmt::format("{} x {}", count, human_bytes(bytes)), std::move(remedy)};
  }

  PlanItem features() const {
    const std::string_view type = name_of(plan_.feature_type);
    const bool makes = needs_quantizing(dataset_.feature_type, plan_.feature_type) ||
                       std::ranges::any_of(dataset_.topology().tables, &Topology::Table::encoded);
    if (plan_.features_mapped)
      return {
          "features", 0,
          fmt::format("{}, {}{}", type, mapped(file_bytes()), makes ? " that the job makes" : "")};
    std::string remedy = has_feature_file_ ? "use --feature-store mapped to read them from the file"
                                           : "lower FEAT_DIM in meta.txt";
    for (const FeatureType smaller : {FeatureType::kF16, FeatureType::kInt8}) {
      if (size_of(smaller) < size_of(plan_.feature_type))
        remedy += fmt::format(", or --feature-dtype {} to hold them in {}", name_of(smaller),
                              human_bytes(table_bytes(smaller)));
    }
    return {"features", table_bytes(plan_.feature_type), fmt::format("{}, in shared memory", type),
            remedy};
  }

  PlanItem labels() const {
    const auto [train, valid, test] = dataset_.splits;
    if (const Topology& topology = dataset_.typed; topology.timing && topology.links)
      return {"labels",
              dataset_.edges * sizeof(Event) +
                  2 * topology.tables[topology.seeds.back()].rows * sizeof(std::uint64_t),
              "the events in their order"};
    if (dataset_.task->on_links())
      return {"labels", (valid + test) * kBytesPerHeldEdge + dataset_.nodes * kBytesPerLinkNode,
              "the held-out edges, and the nodes' sides",
              "lower the last two shares of --edge-split"};
    const std::uint64_t own =
        (config_->init_from.empty() ? 0 : dataset_.seeds()) + (config_->downsample ? train : 0);
    return {"labels", loaded_bytes(*config_, dataset_, ArraySpec::kLabels) + own * sizeof(NodeId),
            "and splits"};
  }

  /// A trainer gathers the outcomes of a whole split, and sorts a copy. It may list the training
  /// nodes, and holds a few copies of the text that names them in the model.
  std::uint64_t scoring_bytes() const {
    const auto [train, valid, test] = dataset_.splits;
    const Objective objective{dataset_.task, dataset_.classes, config_->negatives};
    const bool lists = config_->balance_classes || dataset_.task->labels == LabelKind::kValues;
    return (!config_->no_eval ? capped_product({2, std::max(valid, test), objective.targets_each(),
                                                sizeof(Outcome)})
                              : 0) +
           (lists ? train * sizeof(NodeId) : 0) +
           (dataset_.task->on_links()
                ? 0
                : std::min(config_->refit ? dataset_.seeds() : train, NodeSet::kMostNodes) *
                      kBytesPerTrainedNode);
  }

  PlanItem samplers() const {
    const bool on_gpus = has_gpu(config_->sampler_devices);
    return each_of("samplers", config_->samplers,
                   std::max(sampler_bytes(), on_gpus ? kGpuSamplerOverhead : 0),
                   config_->samplers > 1 ? "lower --samplers" : "");
  }

  PlanItem trainers() const {
    const ModelShape model = model_shape(*config_, dataset_);
    std::uint64_t bytes = kTrainerOverhead + config_->threads * kThreadOverhead +
                          learner_bytes(model, bounds_, config_->threads);
    if (trains_on_gpu(*config_)) {
      bytes = kGpuTrainerOverhead + weight_bytes(model);
      const GpuStoreSizes store = gpu_store_sizes(*config_, dataset_, smallest_gpu_cache());
      if (plan_.features_mapped && store.staged_rows > 0) {
        bytes += store.staged_bytes + store.staged_rows * 2 * sizeof(NodeId) +
                 dataset_.rows() * sizeof(std::uint32_t) + plan_.slot_bytes;
      }
    }
    return each_of("trainers", config_->trainers,
                   bytes + scoring_bytes() + ranking_bytes() + row_gradient_bytes(),
                   smaller_batches(*config_, config_->trainers > 1 ? ", --hidden or --trainers"
                                                                   : " or --hidden"));
  }

  void itemise() {
    plan_.slot_bytes = slot_bytes(*config_, dataset_);

    const std::uint64_t edges =
        loaded_bytes(*config_, dataset_, ArraySpec::kGraph, &arrays::kNeighbors);
    plan_.items = {
        {"graph", graph_bytes() + dataset_.typed.date_bytes() - (plan_.graph_mapped ? edges : 0),
         plan_.graph_mapped ? "with " + mapped(edges) : "in shared memory"},
        features(),
        labels(),
        {"queue", BatchQueue::bytes_needed({config_->queue_slots, plan_.slot_bytes, 0}),
         fmt::format("{} of {}", counted(config_->queue_slots, "slot"),
                     human_bytes(plan_.slot_bytes)),
         "lower --queue-slots or --slot-bytes"},
        samplers(),
        trainers(),
    };
    if (bounds_.topology.embedding_width() > 0) plan_.items.push_back(embeddings());
    if (!plan_.ranked) return;
    const std::string order = fmt::format("ranked by {}", cache_policy(*config_).name);
    plan_.items.push_back(
        {"cache", rank_bytes() + plan_.cache_rows * cached_row_bytes(*config_, dataset_),
         plan_.cache_rows > 0 ? rows_text(plan_.cache_rows, dataset_.rows()) + ", " + order
                              : "the GPUs' rows, " + order,
         "lower --cache-percentage"});
  }

  const JobConfig* config_;
  DatasetShape dataset_;
  BatchBounds bounds_;
  bool has_feature_file_;
  MemoryPlan plan_;
};

}  // namespace

WorkerPlacement MemoryPlan::placement_of(int rank, Device device) const {
  for (const GpuPlan& plan : gpus) {
    if (plan.gpu.device == device) return {rank, device, plan.graph_location, plan.cache_rows};
  }
  return {rank};
}

std::vector<JobArray> MemoryPlan::shared_arrays(const JobConfig& config,
                                                const DatasetShape& dataset) const {
  if (owns_graph) return {};
  std::vector shared = arrays_for(config, dataset, ArraySpec::kGraph);
  std::ranges::copy(arrays_for(config, dataset, ArraySpec::kLabels), std::back_inserter(shared));
  return shared;
}

MemoryPlan plan_memory(const JobConfig& config, const DatasetShape& dataset, bool has_feature_file,
                       const MemoryBudget& budget, const GpuList& gpus) {
  if (config.feature_store == FeatureStore::kMapped && !has_feature_file) {
    fail(Kind::kInvalid,
         "--feature-store mapped needs a feat.bin, and {} has none. Leave the flag out.",
         config.dataset.native());
  }
  MemoryPlan plan;
  plan.feature_type = held_type(config, dataset);
  plan.budget = budget.within(config.memory_limit_bytes);
  plan.owns_graph = dataset.task->on_links() && !dataset.typed.timing;
  plan.gpus = plan_gpus(config, dataset, gpus);
  return Planner(config, dataset, has_feature_file, std::move(plan)).lay_out();
}

MemoryPlan plan_workers_anew(const JobConfig& config, const DatasetShape& dataset,
                             MemoryPlan earlier, const GpuList& gpus) {
  earlier.gpus = plan_gpus(config, dataset, gpus);
  return Planner(config, dataset, /*has_feature_file=*/true, std::move(earlier)).checked();
}

}  // namespace millrace
