#include "worker/shared_job.h"

#include <fcntl.h>

#include "base/error.h"
#include "engine/dataset/contents.h"
#include "engine/features/load.h"
#include "shm/batch_queue.h"
#include "worker/schedule.h"

namespace millrace {

LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const MemoryPlan& plan,
                   const std::stop_token& stop) {
  LoadedJob job;
  DatasetShape& shape = job.shared.shape = dataset.shape;
  const auto adopt = [&](Piece piece, UniqueFd fd) {
    job.shared.descriptors.at(piece) = fd.get();
    job.owned.at(piece) = std::move(fd);
  };
  const auto create = [&](Piece piece, std::uint64_t bytes) {
    adopt(piece, create_segment(std::string(kPieceNames.at(piece)), bytes, stop));
    job.segment_bytes.at(piece) = bytes;
    return Mapping(job.shared.descriptors.at(piece), Access::kWrite);
  };
  const auto share_file = [&](Piece piece, const InputFile& file) {
    UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
    if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
    adopt(piece, std::move(copy));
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

  const QueueShape queue{config.queue_slots, plan.slot_bytes,
                         Schedule(config, shape.splits).tickets()};
  BatchQueue::create(create(kBatchQueue, BatchQueue::bytes_needed(queue)).bytes(), queue);
  return job;
}

}  // namespace millrace
