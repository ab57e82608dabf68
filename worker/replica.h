#pragma once

#include <cstddef>
#include <span>

#include "engine/nn/learner.h"
#include "job/config.h"
#include "plan/memory_plan.h"
#include "store/job_facts.h"
#include "store/shared_job.h"
#include "worker/shared_embeddings.h"

namespace millrace {

/// A trainer's learner, with the job's shared memory that it reads.
class Replica {
 public:
  /// The worker's GPU, if any, must have been selected. Batches will lie in `batch_memory`.
  /// With a `measured` model, the positive class and a regression's units are that model's.
  Replica(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
          std::span<std::byte> batch_memory, const Await& await, const Warn& warn,
          const ModelCard* measured = nullptr);

  Learner& learner() { return learner_; }
  SharedEmbeddings& embeddings() { return embeddings_; }
  const Objective& objective() const { return objective_; }
  const JobFacts& facts() const { return facts_; }
  /// Gives the learner the weights that the job began with.
  void restart();
  /// As Learner's, with the embeddings.
  bool keep_weights() { return embeddings_.keep() && learner_.keep_weights(); }
  /// Writes the weights last set aside to the job's model file.
  void save(const LinkScore& score, bool refitted);

  /// Whether a refit of links would get no edge that the first pass lacked.
  bool has_learnt_every_edge() const;

  /// Of the features that the batch reads.
  std::uint64_t feature_bytes(const Batch& batch) const;

 private:
  void take_initial_model();
  std::optional<SafetensorsFile> initial_model() const;
  std::vector<std::uint64_t> trained_links(bool refitted) const;
  ArraySet links(bool refitted) const;
  /// Keeps their memory mapped.
  std::vector<FeatureData> map_features(const JobConfig& config, const SharedJob& job,
                                        const WorkerPlacement& placement);

  const JobConfig* config_;
  const SharedJob* job_;
  std::vector<Mapping> feature_memory_;
  Mapping labels_;
  Mapping targets_;
  std::vector<FeatureData> features_;
  Labels labels_view_;
  JobFacts facts_;
  Objective objective_;
  SharedEmbeddings embeddings_;
  Learner learner_;
};

/// The seconds that a batch takes to train, with no other trainer. It writes over the queue.
double time_trainer(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                    const Warn& warn);

}  // namespace millrace
