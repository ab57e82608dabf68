#include "worker/shared_job.h"

#include <fcntl.h>
#include <fmt/ranges.h>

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

UniqueFd share_file(const InputFile& file) {
  UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
  return copy;
}

/// Gives a job the dataset's pieces, and reads those that no other job has.
class ArrayLoader {
 public:
  ArrayLoader(const Dataset& dataset, LoadedJob& job, std::stop_token stop)
      : dataset_(&dataset), job_(&job), stop_(std::move(stop)) {}

  void labels_and_splits() {
    DatasetShape& shape = job_->shared.shape;
    in_memory(kLabelTable, shape.nodes * sizeof(Label),
              [&](const Mapping& out, Contents& /*array*/) {
                load_labels(*dataset_, out.as<Label>(), stop_);
              });
    const Contents& seeds =
        in_memory(kSeeds, shape.seeds() * sizeof(NodeId), [&](const Mapping& out, Contents& array) {
          array.splits = load_splits(*dataset_, job_->shared.map(kLabelTable).as<Label>(),
                                     out.as<NodeId>(), stop_);
        });
    shape.splits = seeds.splits.sizes;
    job_->warnings = seeds.splits.warnings;
    if (!dataset_->labels) shape.splits[kValidSplit] = shape.splits[kTestSplit] = 0;
  }

  void graph(bool mapped) {
    const DatasetShape& shape = dataset_->shape;
    in_memory(kOffsets, (shape.nodes + 1) * sizeof(EdgeOffset),
              [&](const Mapping& out, Contents& /*array*/) {
                load_offsets(*dataset_, out.as<EdgeOffset>(), stop_);
              });
    if (mapped) {
      get(kNeighbors, [&] {
        load_neighbors(*dataset_, {}, stop_);
        return Contents{share_file(dataset_->neighbors), 0, {}};
      });
      return;
    }
    in_memory(kNeighbors, shape.edges * sizeof(NodeId),
              [&](const Mapping& out, Contents& /*array*/) {
                load_neighbors(*dataset_, out.as<NodeId>(), stop_);
              });
  }

  void features(bool mapped, FeatureType type) {
    const DatasetShape& shape = dataset_->shape;
    const std::optional<InputFile>& file = dataset_->features;
    if (mapped && file) {
      adopt(*job_, kFeatureTable, share_file(*file));
      return;
    }
    job_->shared.shape.feature_type = type;
    in_memory(kFeatureTable, shape.nodes * shape.feature_dim * size_of(type),
              [&](const Mapping& out, Contents& /*array*/) {
                if (file) {
                  load_features(*file, shape.feature_dim, shape.feature_type, type, out.bytes(),
                                stop_);
                } else {
                  random_features(type, out.bytes(), stop_);
                }
              });
  }

  /// What is mapped is not read as a whole, and must still be told from other data.
  void sample_files() {
    const DatasetShape& shape = dataset_->shape;
    Fingerprint& parts = job_->shared.fingerprint;
    parts["counts"] = fmt::format("{} {} {} {} {}", shape.nodes, shape.edges, shape.feature_dim,
                                  shape.classes, fmt::join(shape.splits, " "));
    parts["indices.bin"] = sampled_digest_of(dataset_->neighbors, stop_);
    const std::optional<InputFile>& features = dataset_->features;
    parts["feat.bin"] = features ? sampled_digest_of(*features, stop_) : "none";
  }

 private:
  using Contents = SharedArray::Contents;

  const Contents& get(Piece piece, const std::function<Contents()>& load) {
    std::shared_ptr<SharedArray>& array = job_->arrays[piece];
    if (!array) array = std::make_shared<SharedArray>();
    const Contents& contents = array->get(stop_, load);
    job_->shared.descriptors.at(piece) = contents.fd.get();
    job_->segment_bytes.at(piece) = contents.bytes;
    if (!contents.digest.empty())
      job_->shared.fingerprint[std::string(kPieceNames.at(piece))] = contents.digest;
    return contents;
  }

  const Contents& in_memory(Piece piece, std::uint64_t bytes,
                            const std::function<void(const Mapping&, Contents&)>& fill) {
    return get(piece, [&] {
      Contents contents{
          create_segment(std::string(kPieceNames.at(piece)), bytes, stop_), bytes, {}};
      const Mapping memory(contents.fd.get(), Access::kWrite);
      fill(memory, contents);
      contents.digest = digest_of(memory.bytes(), stop_);
      return contents;
    });
  }

  const Dataset* dataset_;
  LoadedJob* job_;
  std::stop_token stop_;
};

void rank_rows(const JobConfig& config, const Dataset& dataset, const MemoryPlan& plan,
               const SharedJob& job, std::span<std::uint32_t> ranks, const std::stop_token& stop) {
  const std::string policy = cache_policy(config);
  if (const std::optional<InputFile> file =
          open_ranking(dataset.folder, policy, ranks.size(), dataset.root)) {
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

void renew_queue(const JobConfig& config, LoadedJob& job, std::uint64_t steps) {
  const DatasetShape& shape = job.shared.shape;
  const Schedule schedule(config, shape.splits);
  const QueueShape queue{config.queue_slots, slot_bytes(config, shape), schedule.tickets(),
                         schedule.ticket_after(steps)};
  BatchQueue::create(create_piece(job, kBatchQueue, BatchQueue::bytes_needed(queue), {}).bytes(),
                     queue);
}

std::map<Piece, std::string_view> dataset_pieces(const MemoryPlan& plan) {
  std::map<Piece, std::string_view> pieces{{kLabelTable, ""},
                                           {kSeeds, ""},
                                           {kOffsets, ""},
                                           {kNeighbors, plan.graph_mapped ? "mapped" : ""}};
  if (!plan.features_mapped) pieces[kFeatureTable] = name_of(plan.feature_type);
  return pieces;
}

LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const MemoryPlan& plan,
                   const std::stop_token& stop, DatasetArrays arrays) {
  LoadedJob job;
  job.shared.shape = dataset.shape;
  job.arrays = std::move(arrays);
  ArrayLoader load(dataset, job, stop);
  // The small files first, so that a fault in one is reported without a long wait.
  load.labels_and_splits();
  load.graph(plan.graph_mapped);
  const Mapping ranks = create_piece(
      job, kRanks, plan.ranked ? dataset.shape.nodes * sizeof(std::uint32_t) : 0, stop);
  if (plan.ranked) rank_rows(config, dataset, plan, job.shared, ranks.as<std::uint32_t>(), stop);
  load.features(plan.features_mapped, plan.feature_type);
  load.sample_files();
  load_cache(config, plan, job, stop);
  renew_queue(config, job);
  return job;
}

}  // namespace millrace
