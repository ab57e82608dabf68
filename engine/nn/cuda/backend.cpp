#include "engine/nn/backend.h"

#include <deque>

#include "engine/features/cuda/gpu_store.h"
#include "engine/features/cuda/kernels.h"
#include "engine/nn/cuda/context.h"

namespace millrace {
namespace {

using gpu::Stream;

/// What a batch leaves on the GPU for the host.
struct Results {
  double log_probability;
  double correct;
  std::uint64_t cache_hits;
};

/// The memory and the events of one batch on the GPU.
struct Flight {
  explicit Flight(const BatchBounds& bounds)
      : batch(bounds.bytes(), gpu::Use::kBatches),
        targets(bounds.layers.back().destinations * sizeof(std::int64_t), gpu::Use::kBatches) {
    gpu::fill(results.as(), 0);  // All of it is read back, though not all may be written.
  }

  gpu::Buffer batch;
  gpu::Buffer targets;
  gpu::Buffer results{sizeof(Results), gpu::Use::kBatches};
  gpu::Event copied;
  gpu::Event began;
  gpu::Event gathered;
  gpu::Event forwarded;
  gpu::Event ended;
  BatchScore score;
  std::uint64_t reads = 0;
};

/// The host runs ahead of the GPU: it copies a batch in on the copy stream, and queues its step,
/// while the batch before is still being computed. It never waits for the step that it is queueing.
class GpuBackend final : public Backend {
 public:
  GpuBackend(const LearnerConfig& config, const LearnerData& data)
      : await_(config.await),
        labels_(data.labels),
        batch_pin_(data.batch_memory, config.warn),
        context_(config.precision, gpu_workspace_bytes(config.shape, config.bounds)),
        flights_(make_flights(config.bounds)),
        store_(data.features, {data.labels.size(), config.cache_rows, config.bounds},
               data.feature_memory, data.feature_file, config.warn) {}

  ~GpuBackend() override { gpu::quiesce(); }

  Context& context() override { return context_; }

  Batch begin(const Batch& batch, at::Tensor& gathered, at::Tensor& targets,
              at::Tensor& sums) override {
    land(kBatchesInFlight - 1);
    const Flight& previous = flight(begun_ + kBatchesInFlight - 1);
    Flight& now = flight(begun_);
    now.score = {.seeds = batch.seeds().size()};
    now.reads = batch.feature_reads();

    std::span<const std::byte> bytes = batch.bytes;
    if (store_.stages()) {
      const GpuStore::Staged staged = store_.stage(batch);
      wait_for(previous.gathered);  // It reads the rows that are about to be replaced.
      store_.send_staged();
      bytes = staged.batch;
      now.score.cache_hits = staged.hits;
      now.score.moved_bytes = staged.bytes;
    }
    targets_.clear();
    for (const NodeId seed : batch.seeds()) targets_.push_back(labels_[seed]);
    gpu::upload(now.targets.as().data(), std::as_bytes(std::span(targets_)), Stream::kCopy);
    gpu::upload(now.batch.as().data(), bytes, Stream::kCopy);
    now.copied.record(Stream::kCopy);
    now.copied.hold(Stream::kCompute);

    now.began.record(Stream::kCompute);
    Batch there = batch.moved_to(now.batch.as().data());
    gathered = context_.gather(store_.table(), there.blocks.front(), there.nodes);
    if (reads_host()) {
      gpu::fill(now.results.as(), 0);
      for (const std::span<const NodeId> rows : there.feature_rows()) {
        gpu::count_hits(store_.table().cache, rows, &now.results.as<Results>().data()->cache_hits);
      }
    }
    now.gathered.record(Stream::kCompute);
    targets = context_.view(now.targets.as().data(), {std::ssize(targets_), 1}, at::kLong);
    sums = context_.view(now.results.as().data(), {2}, at::kDouble);
    return there;
  }

  void end_forward() override { flight(begun_).forwarded.record(Stream::kCompute); }

  void end() override {
    Flight& now = flight(begun_++);
    now.ended.record(Stream::kCompute);
    wait_for(now.copied);  // Long done, as a rule: queueing a step takes longer than the copy.
  }

  std::vector<BatchScore> take_scores(std::size_t running) override {
    land(running);
    return std::exchange(scores_, {});
  }

 private:
  static std::deque<Flight> make_flights(const BatchBounds& bounds) {
    std::deque<Flight> flights;
    while (flights.size() < kBatchesInFlight) flights.emplace_back(bounds);
    return flights;
  }

  Flight& flight(std::uint64_t number) { return flights_[number % kBatchesInFlight]; }

  /// Whether kernels read the rows that the cache lacks from the host's pinned table.
  bool reads_host() const { return store_.table().data != nullptr; }

  void wait_for(const gpu::Event& event) const {
    await_([&] { return event.reached(); });
  }

  /// Collects the oldest flights' scores until at most `running` flights are left.
  void land(std::size_t running) {
    for (; begun_ - landed_ > running; ++landed_) {
      const Flight& done = flight(landed_);
      wait_for(done.ended);
      // On the copy stream, since the compute stream has later batches queued.
      Results results{};
      gpu::download(std::as_writable_bytes(std::span(&results, 1)), done.results.as().data(),
                    Stream::kCopy);
      gpu::finish(Stream::kCopy);

      BatchScore& score = scores_.emplace_back(done.score);
      score.loss = -results.log_probability;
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
  std::span<const Label> labels_;
  gpu::Pin batch_pin_;
  GpuContext context_;
  std::deque<Flight> flights_;
  GpuStore store_;  ///< Last, so that it is the cache which finds a GPU full.
  std::vector<std::int64_t> targets_;
  std::uint64_t begun_ = 0;
  std::uint64_t landed_ = 0;
  std::vector<BatchScore> scores_;
};

}  // namespace

std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& config, const LearnerData& data) {
  return std::make_unique<GpuBackend>(config, data);
}

}  // namespace millrace
