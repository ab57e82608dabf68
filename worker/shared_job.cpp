#include "worker/shared_job.h"

#include <fcntl.h>

#include "base/error.h"
#include "engine/dataset/contents.h"
#include "engine/features/cache.h"
#include "engine/features/load.h"
#include "engine/features/ranking.h"
#include "shm/batch_queue.h"
#include "worker/presample.h"
#include "worker/schedule.h"

namespace millrace {
namespace {

void adopt(LoadedJob& job, Piece piece, UniqueFd fd) {
  job.shared.descriptors.at(piece) = fd.get();
  job.owned.at(piece) = std::move(fd);
}

Mapping create_piece(LoadedJob& job, Piece piece, std::uint64_t bytes,
                     const std::stop_token& stop) {
  adopt(job, piece, {});  // An earlier one's memory goes first.
  adopt(job, piece, create_segment(std::string(kPieceNames.at(piece)), bytes, stop));
  job.segment_bytes.at(piece) = bytes;
  return {job.shared.descriptors.at(piece), Access::kWrite};
}

void rank_rows(const JobConfig& config, const MemoryPlan& plan, const SharedJob& job,
               std::span<std::uint32_t> ranks, const std::stop_token& stop) {
  const std::string policy = cache_policy(config);
  if (const std::optional<InputFile> file = open_ranking(config.dataset, policy, ranks.size())) {
    read_ranking(*file, ranks, stop);
    return;
  }
  const Mapping offsets = job.map(kOffsets);
  const Mapping neighbors = job.map(kNeighbors);
  const Mapping splits = job.map(kSeeds);
  const Graph graph{offsets.as<EdgeOffset>(), neighbors.as<NodeId>()};
  const auto sample = [&](const std::function<void(const Batch&)>& visit) {
    presample(config, job.shape, graph, splits.as<NodeId>(), plan.presample_threads, stop, visit);
  };
  rank_nodes(policy, {graph, config.seed, sample, stop}, ranks);
}

void load_cache(const JobConfig& config, const MemoryPlan& plan, LoadedJob& job,
                const std::stop_token& stop) {
  const DatasetShape& shape = job.shared.shape;
  const Mapping ranks = job.shared.map(kRanks);
  const Mapping file = job.shared.map(kFeatureTable);
  const RowTable table = feature_table(config, shape, file.bytes());
  const Mapping cache =
      create_piece(job, kFeatureCache, plan.cache_rows * table.cached_row_bytes(), stop);
  if (plan.cache_rows > 0)
    fill_cache(table, ranks.as<std::uint32_t>(), cache.bytes(), config.dataset / "feat.bin", stop);
}

}  // namespace

void renew_queue(const JobConfig& config, LoadedJob& job) {
  const DatasetShape& shape = job.shared.shape;
  const QueueShape queue{config.queue_slots, slot_bytes(config, shape),
                         Schedule(config, shape.splits).tickets()};
  BatchQueue::create(create_piece(job, kBatchQueue, BatchQueue::bytes_needed(queue), {}).bytes(),
                     queue);
}

LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const MemoryPlan& plan,
                   const std::stop_token& stop) {
  LoadedJob job;
  DatasetShape& shape = job.shared.shape = dataset.shape;
  const auto create = [&](Piece piece, std::uint64_t bytes) {
    return create_piece(job, piece, bytes, stop);
  };
  const auto share_file = [&](Piece piece, const InputFile& file) {
    UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
    if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
    adopt(job, piece, std::move(copy));
  };

  // The small files first, so that a fault in one is reported without a long wait.
  const Mapping labels = create(kLabelTable, shape.nodes * sizeof(Label));
  load_labels(dataset, labels.as<Label>(), stop);
  LoadedSplits splits =
      load_splits(dataset, labels.as<Label>(),
                  create(kSeeds, shape.seeds() * sizeof(NodeId)).as<NodeId>(), stop);
  shape.splits = splits.sizes;
  job.warnings = std::move(splits.warnings);
  if (!dataset.labels) shape.splits[kValidSplit] = shape.splits[kTestSplit] = 0;

  load_offsets(dataset, create(kOffsets, (shape.nodes + 1) * sizeof(EdgeOffset)).as<EdgeOffset>(),
               stop);
  if (plan.graph_mapped) {
    load_neighbors(dataset, {}, stop);
    share_file(kNeighbors, dataset.neighbors);
  } else {
    load_neighbors(dataset, create(kNeighbors, shape.edges * sizeof(NodeId)).as<NodeId>(), stop);
  }

  const Mapping ranks = create(kRanks, plan.ranked ? shape.nodes * sizeof(std::uint32_t) : 0);
  if (plan.ranked) rank_rows(config, plan, job.shared, ranks.as<std::uint32_t>(), stop);

  if (plan.features_mapped && dataset.features) {
    share_file(kFeatureTable, *dataset.features);
  } else {
    shape.feature_type = plan.feature_type;
    const Mapping table =
        create(kFeatureTable, shape.nodes * shape.feature_dim * size_of(plan.feature_type));
    if (dataset.features) {
      load_features(*dataset.features, shape.feature_dim, dataset.shape.feature_type,
                    plan.feature_type, table.bytes(), stop);
    } else {
      random_features(plan.feature_type, table.bytes(), stop);
    }
  }

  load_cache(config, plan, job, stop);
  renew_queue(config, job);
  return job;
}

}  // namespace millrace
