#include "engine/nn/backend.h"

#include <ATen/ops/empty.h>

#include <array>
#include <cmath>

#include "base/clock.h"
#include "engine/features/cache.h"
#include "engine/features/load.h"
#include "engine/nn/cpu/context.h"

namespace millrace {
namespace {

/// Reads each batch where it is, and has its score at once.
class CpuBackend final : public Backend {
 public:
  CpuBackend(const LearnerConfig& config, LearnerData data)
      : data_(std::move(data)),
        context_(config.threads, config.library,
                 workspace_bytes(config.shape, config.bounds, config.threads)) {}

  Context& context() override { return context_; }

  Batch begin(const Batch& batch, at::Tensor& gathered, at::Tensor& targets,
              at::Tensor& sums) override {
    watch_.lap();
    batch_ = &batch;
    score_ = {.seeds = batch.seeds().size()};
    gathered = context_.gather(data_.features, batch.blocks.front(), batch.nodes);
    if (data_.features.cache.rows > 0) {
      score_.cache_hits = count_hits(data_.features.cache, batch);
      score_.cache_misses = batch.feature_reads() - score_.cache_hits;
      score_.moved_bytes = score_.cache_misses * data_.features.row_bytes();
    }
    score_.gather_seconds = watch_.lap();
    targets = at::empty({std::ssize(batch.seeds()), 1}, at::kLong);
    std::ranges::transform(batch.seeds(), targets.data_ptr<std::int64_t>(),
                           [&](NodeId seed) { return data_.labels[seed]; });
    sums = context_.view(sums_.data(), {2}, at::kDouble);
    return batch;
  }

  void end_forward() override {
    score_.loss = -sums_[0];
    score_.correct = static_cast<std::uint64_t>(sums_[1]);
    score_.forward_seconds = watch_.lap();
    if (std::isfinite(score_.loss)) return;
    // A mapped table was not checked on loading, so its rows are the first suspects.
    for (const std::span<const NodeId> rows : batch_->feature_rows()) {
      for (const NodeId row : rows) check_row(data_.features, row, data_.feature_file);
    }
  }

  void end() override {
    score_.backward_seconds = watch_.lap();
    scores_.push_back(score_);
  }

  std::vector<BatchScore> take_scores(std::size_t /*running*/) override {
    return std::exchange(scores_, {});
  }

 private:
  LearnerData data_;
  CpuContext context_;
  Stopwatch watch_;
  const Batch* batch_ = nullptr;
  std::array<double, 2> sums_{};
  BatchScore score_;
  std::vector<BatchScore> scores_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const LearnerConfig& config, const LearnerData& data) {
  return std::make_unique<CpuBackend>(config, data);
}

}  // namespace millrace
