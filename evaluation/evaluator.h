#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "base/huge_buffer.h"
#include "store/examples.h"
#include "worker/link_ranking.h"
#include "worker/replica.h"

namespace millrace {

/// Loads a job for this process, without the held-out examples that its --init-from model knows.
LoadedJob load_here(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                    const std::stop_token& stop);

/// A saved model on a loaded job whose --init-from it is, in this process and on the CPU.
class Evaluator {
 public:
  /// May change a batch's arrays in its slot, before the model reads them.
  using Edit = std::function<void(const Batch&)>;

  struct Measured {
    Metrics metrics;
    Baseline baseline;
    std::string diagnostics;  ///< As from `diagnose`.
  };

  Evaluator(const JobConfig& config, const SharedJob& job, const ModelCard& card,
            std::stop_token stop);

  /// As training measures it.
  Measured measure(Phase phase);

  /// Evenly spaced batches with about `most` examples, and no suggestions.
  Metrics measure_some(Phase phase, std::uint64_t most, const Edit& edit);

  const Embeddings& embeddings() { return replica_.embeddings().table(); }

 private:
  const JobConfig* config_;
  const SharedJob* job_;
  const ModelCard* card_;
  std::stop_token stop_;
  Examples examples_;
  std::unique_ptr<Sampler> sampler_;
  HugeBuffer slot_;
  Replica replica_;
  std::optional<LinkRanking> ranking_;
  std::vector<Outcome> outcomes_;
};

}  // namespace millrace
