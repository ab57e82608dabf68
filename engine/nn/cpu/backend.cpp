#include "engine/nn/backend.h"

#include <array>
#include <cmath>

#include "base/clock.h"
#include "engine/features/cache.h"
#include "engine/features/load.h"
#include "engine/features/read_ahead.h"
#include "engine/nn/context.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/footprint.h"

namespace millrace {
namespace {

/// Reads each batch where it is, and has its score at once.
class CpuBackend final : public Backend {
 public:
  CpuBackend(const LearnerConfig& config, LearnerData data)
      : data_(std::move(data)),
        context_(config.threads, config.precision,
                 workspace_bytes(config.shape, config.bounds, config.threads)) {}

  Context& context() override { return context_; }

  void begin(const Batch& batch, std::span<const float> targets, BatchScore score,
             DeviceBatch& there) override {
    watch_.lap();
    batch_ = &batch;
    score_ = std::move(score);
    predictions_.resize(targets.size());
    // The first batch takes it that a file is cold.
    const bool cold = std::ranges::any_of(data_.features, &FeatureData::mapped) &&
                      (reads_ == 0 || disk_.was_busy(reads_));
    std::vector<RowTable> tables;
    tables.reserve(data_.features.size());
    for (const FeatureData& features : data_.features)
      tables.emplace_back(features.table).on_disk = features.mapped && cold;
    reads_ = batch.feature_reads();
    there = {batch, std::move(tables),
             context_.view(const_cast<float*>(targets.data()), {std::ssize(targets)}, at::kFloat),
             context_.view(sums_.data(), {2}, at::kDouble),
             context_.view(predictions_.data(), {std::ssize(predictions_)}, at::kFloat)};
  }

  void end_gather() override {
    const auto has_cache = [](const FeatureData& each) { return each.table.cache.rows > 0; };
    if (std::ranges::any_of(data_.features, has_cache)) {
      for (const auto& [place, rows] : batch_->feature_rows()) {
        const RowTable& table = data_.features[place].table;
        if (table.width == 0) continue;
        const std::uint64_t hits = count_hits(table.cache, rows);
        score_.cache_hits += hits;
        score_.cache_misses += rows.size() - hits;
        score_.moved_bytes += (rows.size() - hits) * table.row_bytes();
      }
    }
    // A typed layer has multiplied for some of its tables by now, and timed their gathering itself.
    const double seconds = watch_.lap();
    const double fused = context_.take_gather_seconds();
    score_.gather_seconds = fused > 0 ? fused : seconds;
    score_.forward_seconds = seconds - score_.gather_seconds;
  }

  void end_forward() override {
    for (std::size_t i = 0; i < score_.outcomes.size(); ++i)
      score_.outcomes[i].prediction = predictions_[i];
    score_.loss = sums_[0];
    score_.correct = static_cast<std::uint64_t>(sums_[1]);
    const double fused = context_.take_gather_seconds();
    score_.gather_seconds += fused;
    score_.forward_seconds += watch_.lap() - fused;
    if (std::isfinite(score_.loss)) return;
    // A mapped table was not checked on loading, so its rows are the first suspects.
    for (const auto& [place, rows] : batch_->feature_rows()) {
      const FeatureData& features = data_.features[place];
      if (features.table.width == 0) continue;
      for (const NodeId row : rows) check_row(features.table, row, features.file);
    }
  }

  void end() override {
    score_.backward_seconds = watch_.lap();
    scores_.push_back(std::move(score_));
  }

  std::vector<BatchScore> take_scores(std::size_t /*running*/) override {
    return std::exchange(scores_, {});
  }

 private:
  LearnerData data_;
  CpuContext context_;
  Stopwatch watch_;
  DiskWatch disk_;
  std::uint64_t reads_ = 0;  ///< Of the last batch.
  const Batch* batch_ = nullptr;
  std::array<double, 2> sums_{};
  std::vector<float> predictions_;
  BatchScore score_;
  std::vector<BatchScore> scores_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const LearnerConfig& config, const LearnerData& data) {
  return std::make_unique<CpuBackend>(config, data);
}

}  // namespace millrace
