#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/nn/learner_config.h"
#include "engine/tasks/link_score.h"

namespace millrace {

/// One replica of the model, with its loss and its optimizer (Adam). Replicas with the same config
/// start equal, and stay so while they are given equal gradients. No libtorch type shows here.
///
/// On a GPU, `learn`, `evaluate` and `update` only queue their work, in order. A batch's memory is
/// not read once its call has returned.
class Learner {
 public:
  /// One for each batch in flight, and one from before them.
  static constexpr std::size_t kSnapshots = kBatchesInFlight + 1;

  Learner(const LearnerConfig& config, const LearnerData& data);
  ~Learner();

  /// Adds `weight` times the gradient of the batch's summed loss to `gradient()`.
  void learn(const Batch& batch, double weight);

  /// Scores the batch without dropout.
  void evaluate(const Batch& batch);

  /// How `evaluate` scores pairs from now on.
  void set_link_score(const LinkScore& score);
  /// These two wait for the device, and need all scores taken. They are as LayerRunner's.
  std::span<const float> outputs(const Batch& batch);
  std::span<const float> score_pairs(const Batch& batch);
  /// Waits until at most `running` batches are unfinished, and returns the scores of those that
  /// have finished since the last call, in order.
  std::vector<BatchScore> take_scores(std::size_t running = 0);

  /// In the memory of the learner's device.
  std::span<float> gradient();

  /// A copy of that in the host's.
  std::vector<float> read_gradient();

  /// Takes one step along `gradient()`, clipped, at this share of the learning rate, and zeroes it.
  /// On a GPU it follows any all-reduce that is queued.
  void update(double rate_share = 1);

  /// Takes the weights of the first `layers` layers from a saved model.
  void start_from(const SafetensorsFile& file, std::size_t layers);

  /// Goes back to its first weights, and forgets its steps. The weights set aside stay.
  void restart();

  /// Copies the weights and Adam's moments to one of `kSnapshots` places, without waiting for the
  /// device. No update may follow the return to one.
  void take_snapshot(std::size_t place);
  void restore_snapshot(std::size_t place);

  /// Sets the present weights aside. Returns false, and keeps the earlier ones, if any is not
  /// finite.
  bool keep_weights();

  /// Goes back to the weights last set aside.
  void restore_weights();

  /// Writes the weights last set aside as a safetensors file, with the config's metadata, `more`
  /// and the `arrays`.
  void export_weights(const Append& append, Metadata more = {},
                      const std::vector<NamedArray>& arrays = {});

  /// Shows `read` the arrays in the host's memory, unless a value in them is not finite. They are
  /// "weights", "adam_mean", "adam_square" and "best_weights".
  void read_arrays(const std::function<void(const LearnerArrays&)>& read);

  /// Makes this learner what another was after `steps` updates.
  void load_arrays(const LearnerArrays& arrays, std::uint64_t steps);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string libtorch_version();
/// The kernels that multiply matrices on this CPU.
std::string cpu_kernels_name();

}  // namespace millrace
