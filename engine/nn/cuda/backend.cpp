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

/// What a batch leaves on the GPU for the host.
struct Results {
  double loss;
  double correct;
  std::uint64_t cache_hits;
};

/// The memory and the events of one batch on the GPU.
struct InFlightBatch {
  InFlightBatch(const BatchBounds& bounds, std::uint64_t most_targets)
      : batch(bounds.bytes(), gpu::Use::kBatches),
        targets(most_targets * sizeof(float), gpu::Use::kBatches),
        prediction(most_targets * sizeof(float), gpu::Use::kBatches) {
    gpu::fill(results.as(), 0);  // All of it is read back, though not all may be written.
  }

  gpu::Buffer batch;
  gpu::Buffer targets;
  gpu::Buffer prediction;
  gpu::Buffer results{sizeof(Results), gpu::Use::kBatches};
  gpu::Event copied;
  gpu::Event began;
  gpu::Event gathered;
  gpu::Event forwarded;
  gpu::Event ended;
  BatchScore score;
  std::uint64_t reads = 0;
};

bool attends(const Layer& layer) {
  return std::ranges::count(layer.steps(), Layer::Op::kAttend, &Layer::Step::op) > 0;
}

/// The host runs ahead of the GPU: it copies a batch in on the copy stream, and queues its step,
/// while the batch before is still being computed. It never waits for the step that it is queueing.
class GpuBackend final : public Backend {
 public:
  GpuBackend(const LearnerConfig& config, const LearnerData& data)
      : await_(config.await),
        rereads_(attends(Layer(config.shape, 0))),
        batch_pin_(data.batch_memory, config.warn),
        context_(config.precision, gpu_workspace_bytes(config.shape, config.bounds)),
        in_flight_(make_in_flight(config)),
        store_(data.features, {data.nodes, config.cache_rows, config.bounds}, data.feature_memory,
               data.feature_file, config.warn) {}

  ~GpuBackend() override { gpu::quiesce(); }

  Context& context() override { return context_; }

  void begin(const Batch& batch, std::span<const float> targets, BatchScore score,
             DeviceBatch& there) override {
    collect_scores(kBatchesInFlight - 1);
    const InFlightBatch& previous = in_flight(begun_ + kBatchesInFlight - 1);
    InFlightBatch& now = in_flight(begun_);
    now.score = std::move(score);
    now.reads = batch.feature_reads();

    std::span<const std::byte> bytes = batch.bytes;
    if (store_.stages()) {
      const GpuStore::Staged staged = store_.stage(batch);
      // It reads the rows that are about to be replaced.
      wait_for(rereads_ ? previous.ended : previous.gathered);
      store_.send_staged();
      bytes = staged.batch;
      now.score.cache_hits = staged.hits;
      now.score.moved_bytes = staged.bytes;
    }
    gpu::upload(now.targets.as().data(), std::as_bytes(targets), Stream::kCopy);
    gpu::upload(now.batch.as().data(), bytes, Stream::kCopy);
    now.copied.record(Stream::kCopy);
    now.copied.hold(Stream::kCompute);

    now.began.record(Stream::kCompute);
    there = {batch.moved_to(now.batch.as().data()), store_.table(),
             context_.view(now.targets.as().data(), {std::ssize(targets)}, at::kFloat),
             context_.view(now.results.as().data(), {2}, at::kDouble),
             context_.view(now.prediction.as().data(), {std::ssize(targets)}, at::kFloat)};
    if (!reads_host()) return;
    gpu::fill(now.results.as(), 0);
    for (const std::span<const NodeId> rows : there.batch.feature_rows()) {
      gpu::count_hits(store_.table().cache, rows, &now.results.as<Results>().data()->cache_hits);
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
  bool reads_host() const { return store_.table().data != nullptr; }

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
      std::vector<float> prediction(done.score.outcomes.size());
      gpu::download(std::as_writable_bytes(std::span(prediction)), done.prediction.as().data(),
                    Stream::kCopy);
      gpu::finish(Stream::kCopy);

      BatchScore& score = scores_.emplace_back(done.score);
      for (std::size_t i = 0; i < prediction.size(); ++i)
        score.outcomes[i].prediction = prediction[i];
      score.loss = results.loss;
      score.correct = static_cast<std::uint64_t>(results.correct);
      if (!store_.stages()) score.cache_hits = reads_host() ? results.cache_hits : done.reads;
      score.cache_misses = done.reads - score.cache_hits;
      if (reads_host()) score.moved_bytes = score.cache_misses * store_.table().row_bytes();
      score.gather_seconds = done.gathered.seconds_since(done.began);
      score.forward_seconds = done.forwarded.seconds_since(done.gathered);
      score.backward_seconds = done.ended.seconds_since(done.forwarded);
    }
  }

  Await await_;
  bool rereads_;  ///< The backward pass reads the table again.
  gpu::Pin batch_pin_;
  GpuContext context_;
  std::deque<InFlightBatch> in_flight_;
  GpuStore store_;  ///< Last, so that it is the cache which finds a GPU full.

  std::uint64_t begun_ = 0;
  std::uint64_t collected_ = 0;
  std::vector<BatchScore> scores_;
};

}  // namespace

std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& config, const LearnerData& data) {
  return std::make_unique<GpuBackend>(config, data);
}

}  // namespace millrace
