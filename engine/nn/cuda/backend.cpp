#include "engine/nn/backend.h"

#include <deque>

#include "engine/features/cuda/gpu_store.h"
#include "engine/features/cuda/kernels.h"
#include "engine/nn/context.h"
#include "engine/nn/cuda/context.h"
#include "engine/nn/footprint.h"
#include "engine/nn/layer.h"

namespace millrace {
namespace {

using gpu::Stream;

/// What a batch leaves on the GPU for the host. The cache's hits in each table follow.
struct Results {
  double loss;
  double correct;
};

/// The memory and the events of one batch on the GPU.
struct InFlightBatch {
  InFlightBatch(const BatchBounds& bounds, std::uint64_t most_targets)
      : batch(bounds.bytes(), gpu::Use::kBatches),
        targets(most_targets * sizeof(float), gpu::Use::kBatches),
        prediction(most_targets * sizeof(float), gpu::Use::kBatches),
        results(sizeof(Results) + bounds.topology.tables.size() * sizeof(std::uint64_t),
                gpu::Use::kBatches) {
    gpu::fill(results.as(), 0);  // All of it is read back, though not all may be written.
  }

  gpu::Buffer batch;
  gpu::Buffer targets;
  gpu::Buffer prediction;
  gpu::Buffer results;
  gpu::Event copied;
  gpu::Event began;
  gpu::Event gathered;
  gpu::Event forwarded;
  gpu::Event ended;
  BatchScore score;
  std::vector<std::uint64_t> reads;  ///< By table.

  std::span<std::uint64_t> hits() const {
    return results.as<std::uint64_t>().subspan(sizeof(Results) / sizeof(std::uint64_t));
  }
};

/// Whether features are read after the first layer's forward pass.
bool rereads_features(const ModelShape& shape) {
  return shape.topology.typed() || std::ranges::count(layers_of(shape)[0][0].steps(),
                                                      Layer::Op::kAttend, &Layer::Step::op) > 0;
}

/// The host runs ahead of the GPU: it copies a batch in on the copy stream, and queues its step,
/// while the batch before is still being computed. It never waits for the step that it is queueing.
class GpuBackend final : public Backend {
 public:
  GpuBackend(const LearnerConfig& config, const LearnerData& data)
      : await_(config.await),
        rereads_(rereads_features(config.shape)),
        batch_pin_(data.batch_memory, config.warn),
        context_(config.precision, gpu_workspace_bytes(config.shape, config.bounds)),
        in_flight_(make_in_flight(config)) {
    for (const FeatureData& features : data.features) {
      const GpuStoreLayout layout(features.rows, features.gpu_cache_rows,
                                  config.bounds.reads_of(stores_.size()));
      stores_.push_back(features.table.width == 0
                            ? nullptr
                            : std::make_unique<GpuStore>(features.table, layout, features.memory,
                                                         features.file, config.warn));
      tables_.push_back(stores_.back() ? stores_.back()->table() : RowTable());
    }
  }

  ~GpuBackend() override { gpu::quiesce(); }

  Context& context() override { return context_; }

  void begin(const Batch& batch, std::span<const float> targets, BatchScore score,
             DeviceBatch& there) override {
    collect_scores(kBatchesInFlight - 1);
    const InFlightBatch& previous = in_flight(begun_ + kBatchesInFlight - 1);
    InFlightBatch& now = in_flight(begun_);
    now.score = std::move(score);
    now.reads.assign(stores_.size(), 0);
    for (const auto& [table, rows] : batch.feature_rows()) now.reads[table] += rows.size();

    std::span<const std::byte> bytes = batch.bytes;
    if (std::ranges::any_of(stores_, stages)) {
      bytes = stage(batch, now.score);
      // It reads the rows that are about to be replaced.
      wait_for(rereads_ ? previous.ended : previous.gathered);
      for (const std::unique_ptr<GpuStore>& store : stores_) {
        if (stages(store)) store->send_staged();
      }
    }
    gpu::upload(now.targets.as().data(), std::as_bytes(targets), Stream::kCopy);
    gpu::upload(now.batch.as().data(), bytes, Stream::kCopy);
    now.copied.record(Stream::kCopy);
    now.copied.hold(Stream::kCompute);

    now.began.record(Stream::kCompute);
    there = {batch.moved_to(now.batch.as().data()), tables_,
             context_.view(now.targets.as().data(), {std::ssize(targets)}, at::kFloat),
             context_.view(now.results.as().data(), {2}, at::kDouble),
             context_.view(now.prediction.as().data(), {std::ssize(targets)}, at::kFloat)};
    gpu::fill(now.results.as(), 0);
    for (const auto& [table, rows] : there.batch.feature_rows()) {
      if (reads_host(table)) gpu::count_hits(tables_[table].cache, rows, &now.hits()[table]);
    }
  }

  void end_gather() override { in_flight(begun_).gathered.record(Stream::kCompute); }
  void end_forward() override { in_flight(begun_).forwarded.record(Stream::kCompute); }

  void end() override {
    InFlightBatch& now = in_flight(begun_++);
    now.ended.record(Stream::kCompute);
    wait_for(now.copied);  // Long done, as a rule: queueing a step takes longer than the copy.
  }

  std::vector<BatchScore> take_scores(std::size_t running) override {
    collect_scores(running);
    return std::exchange(scores_, {});
  }

 private:
  static std::deque<InFlightBatch> make_in_flight(const LearnerConfig& config) {
    const BatchBounds& bounds = config.bounds;
    const std::uint64_t targets =
        bounds.pairs > 0 ? bounds.pairs
                         : bounds.layers.back().destinations * config.objective.targets_each();
    std::deque<InFlightBatch> batches;
    while (batches.size() < kBatchesInFlight) batches.emplace_back(bounds, targets);
    return batches;
  }

  InFlightBatch& in_flight(std::uint64_t number) { return in_flight_[number % kBatchesInFlight]; }

  /// Whether kernels read the rows that the cache lacks from the host's pinned table.
  bool reads_host(std::size_t table) const { return tables_[table].data != nullptr; }

  static bool stages(const std::unique_ptr<GpuStore>& store) { return store && store->stages(); }

  /// Gathers the rows that the GPU cannot reach, and returns a copy of the batch that reads those.
  std::span<const std::byte> stage(const Batch& batch, BatchScore& score) {
    staged_batch_.assign(batch.bytes.begin(), batch.bytes.end());
    std::vector<std::vector<std::span<NodeId>>> reads(stores_.size());
    for (const auto& [table, rows] : read_batch(staged_batch_).feature_rows())
      reads[table].emplace_back(const_cast<NodeId*>(rows.data()), rows.size());
    for (std::size_t table = 0; table < stores_.size(); ++table) {
      if (!stages(stores_[table])) continue;
      const GpuStore::Staged staged = stores_[table]->stage(reads[table]);
      score.cache_hits += staged.hits;
      score.moved_bytes += staged.bytes;
    }
    return staged_batch_;
  }

  /// `hits` are those that kernels have counted.
  void count_reads(const InFlightBatch& done, std::span<const std::uint64_t> hits,
                   BatchScore& score) const {
    std::uint64_t reads = 0;
    for (std::size_t table = 0; table < stores_.size(); ++table) {
      if (!stores_[table]) continue;
      reads += done.reads[table];
      if (stores_[table]->stages()) continue;
      const std::uint64_t found = reads_host(table) ? hits[table] : done.reads[table];
      score.cache_hits += found;
      score.moved_bytes += (done.reads[table] - found) * tables_[table].row_bytes();
    }
    score.cache_misses = reads - score.cache_hits;
  }

  void wait_for(const gpu::Event& event) const {
    await_([&] { return event.reached(); });
  }

  /// Collects the scores of the oldest batches in flight, until at most `running` are left.
  void collect_scores(std::size_t running) {
    for (; begun_ - collected_ > running; ++collected_) {
      const InFlightBatch& done = in_flight(collected_);
      wait_for(done.ended);
      // On the copy stream, since the compute stream has later batches queued.
      Results results{};
      gpu::download(std::as_writable_bytes(std::span(&results, 1)), done.results.as().data(),
                    Stream::kCopy);
      std::vector<std::uint64_t> hits(stores_.size());
      gpu::download(std::as_writable_bytes(std::span(hits)), done.hits().data(), Stream::kCopy);
      std::vector<float> prediction(done.score.outcomes.size());
      gpu::download(std::as_writable_bytes(std::span(prediction)), done.prediction.as().data(),
                    Stream::kCopy);
      gpu::finish(Stream::kCopy);

      BatchScore& score = scores_.emplace_back(done.score);
      for (std::size_t i = 0; i < prediction.size(); ++i)
        score.outcomes[i].prediction = prediction[i];
      score.loss = results.loss;
      score.correct = static_cast<std::uint64_t>(results.correct);
      count_reads(done, hits, score);
      score.gather_seconds = done.gathered.seconds_since(done.began);
      score.forward_seconds = done.forwarded.seconds_since(done.gathered);
      score.backward_seconds = done.ended.seconds_since(done.forwarded);
    }
  }

  Await await_;
  bool rereads_;
  gpu::Pin batch_pin_;
  GpuContext context_;
  std::deque<InFlightBatch> in_flight_;
  /// By table, and null for one that is not read. Last, so that it is a cache which finds a GPU
  /// full.
  std::vector<std::unique_ptr<GpuStore>> stores_;
  std::vector<RowTable> tables_;
  std::vector<std::byte> staged_batch_;

  std::uint64_t begun_ = 0;
  std::uint64_t collected_ = 0;
  std::vector<BatchScore> scores_;
};

}  // namespace

std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& config, const LearnerData& data) {
  return std::make_unique<GpuBackend>(config, data);
}

}  // namespace millrace
