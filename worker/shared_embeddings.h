#pragma once

#include <functional>
#include <optional>

#include "engine/collective/collective.h"
#include "engine/nn/embedding_file.h"
#include "engine/nn/embeddings.h"
#include "store/shared_job.h"

namespace millrace {

/// A trainer's part in its host's one table of embeddings, which may have no rows.
///
/// All the host's trainers read the table, so each call that writes it must lie between two sums
/// of theirs. A step's rows are divided among them. The first of them does all else, and for the
/// others those calls do nothing.
class SharedEmbeddings {
 public:
  /// `rank` is among the host's trainers.
  SharedEmbeddings(const JobConfig& config, const SharedJob& job, int rank);

  bool exist() const { return table_.width > 0; }
  const Embeddings& table() const { return table_; }
  RowGradients& gradient() { return gradient_; }

  /// Draws the rows, or takes them from the job's `initial` model, and forgets all steps.
  void start(const SafetensorsFile* initial);

  /// Gives every trainer of every host the same sum of all their gradients. `rank` is among those.
  /// From `on_last_sum` on, another trainer may be writing its rows.
  void sum_gradients(Collective& collective, int rank, const std::function<void()>& on_last_sum);
  /// Takes this trainer's part of the step, and clears the gradient.
  void update(double rate_share);

  /// As Learner's.
  bool keep();
  void restore();
  /// Adds what a checkpoint holds. Returns false if any is not finite.
  bool add_arrays(LearnerArrays& arrays) const;
  void load_arrays(const LearnerArrays& arrays);
  /// Of the rows that were last set aside.
  SavedEmbeddings saved() const;

 private:
  std::map<std::string, std::span<float>> arrays() const;
  std::vector<EmbeddedTable> tables_in(std::span<float> values) const;

  const JobConfig* config_;
  const SharedJob* job_;
  int rank_;
  ModelShape shape_;
  Mapping memory_;
  Mapping ids_;
  Embeddings table_;
  RowGradients gradient_;
  std::optional<RowGradients> sum_;  ///< With several trainers.
};

}  // namespace millrace
