#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "engine/dataset/labels.h"
#include "engine/features/row_table.h"
#include "engine/nn/matrix_library.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"

namespace millrace {

struct LearnerConfig {
  ModelShape shape;
  BatchBounds bounds;
  double learning_rate = 0;
  double weight_decay = 0;
  double dropout = 0;
  std::uint64_t seed = 0;
  int threads = 1;
  MatrixLibrary library = MatrixLibrary::kLibtorch;
};

/// What came of one batch.
struct BatchScore {
  double loss = 0;  ///< The cross-entropy, summed over the seeds.
  std::uint64_t correct = 0;
  double gather_seconds = 0;
  double forward_seconds = 0;
  double backward_seconds = 0;
};

/// One replica of the model, with its loss and its optimizer (Adam). Replicas with the same config
/// start equal, and stay so while they are given equal gradients. No libtorch type shows here.
class Learner {
 public:
  Learner(const LearnerConfig& config, const RowTable& features, std::span<const Label> labels);
  ~Learner();

  /// Adds `weight` times the gradient of the batch's summed loss to `gradient()`.
  BatchScore learn(const Batch& batch, double weight);

  /// Scores the batch without dropout.
  BatchScore evaluate(const Batch& batch);

  std::span<float> gradient();

  /// Takes one step along `gradient()`, and zeroes it.
  void update();

  /// Sets the present weights aside. Returns false, and keeps the earlier ones, if any is not
  /// finite.
  bool keep_weights();

  /// Goes back to the weights last set aside.
  void restore_weights();

  /// The weights last set aside, as a safetensors file with the model's configuration.
  std::string export_weights();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
