#include "engine/nn/backend.h"

#include <deque>

#include "engine/features/cuda/gpu_store.h"
#include "engine/nn/context.h"
#include "engine/nn/cuda/context.h"
#include "engine/nn/footprint.h"

namespace millrace {
namespace {

using gpu::Stream;

using Reads = std::vector<std::vector<std::span<NodeId>>>;  ///< By table.

/// The memory and the events of one batch on the GPU.
struct InFlightBatch {
  /// A batch's results are these, then a gpu::ReadCounts for each table, and then its predictions.
  static constexpr std::size_t kSumsBytes = 2 * sizeof(double);

  InFlightBatch(const BatchBounds& bounds, std::uint64_t most_targets, const Warn& warn)
      : counts_bytes(bounds.topology.tables.size() * sizeof(gpu::ReadCounts)),
        batch(bounds.bytes(), gpu::Use::kBatches),
        targets(most_targets * sizeof(float), gpu::Use::kBatches),
        results(kSumsBytes + counts_bytes + most_targets * sizeof(float), gpu::Use::kBatches),
        received(results.as().size(), "a batch's results"),
        pin(received.as<std::byte>(), warn) {}

  static gpu::ReadCounts* counts_in(std::byte* all) {
    return reinterpret_cast<gpu::ReadCounts*>(all + kSumsBytes);
  }
  float* predictions_in(std::byte* all) const {
    return reinterpret_cast<float*>(all + kSumsBytes + counts_bytes);
  }
  void send_results(Stream stream) const {
    const std::size_t bytes = kSumsBytes + counts_bytes + score.outcomes.size() * sizeof(float);
    gpu::download(received.as<std::byte>().first(bytes), results.as().data(), stream);
  }

  std::size_t counts_bytes;
  gpu::Buffer batch;
  gpu::Buffer targets;
  gpu::Buffer results;
  HugeBuffer received;
  gpu::Pin pin;
  gpu::Event copied;
  gpu::Event fetched;
  gpu::Event began;
  gpu::Event gathered;
  gpu::Event forwarded;
  gpu::Event ended;
  BatchScore score;
  std::vector<std::uint64_t> reads;     ///< By table.
  std::vector<gpu::ReadCounts> staged;  ///< Likewise.
};

/// The host runs ahead of the GPU: it brings a batch and its features in on the copy stream, and
/// queues its step, while the batch before is still being computed. It never waits for the step
/// that it is queueing.
class GpuBackend final : public Backend {
 public:
  GpuBackend(const LearnerConfig& config, const LearnerData& data)
      : await_(config.await),
        batch_memory_(data.batch_memory),
        batch_pin_(data.batch_memory, config.warn),
        context_(config.precision, gpu_workspace_bytes(config.shape, config.bounds)),
        in_flight_(make_in_flight(config)),
        mirror_(data.offer_mirror ? data.batch_memory.size() : 0, gpu::Use::kBatches) {
    for (const FeatureData& features : data.features) {
      const GpuStoreLayout layout(features.rows, features.gpu_cache_rows,
                                  config.bounds.reads_of(stores_.size()));
      stores_.push_back(features.table.width == 0
                            ? nullptr
                            : std::make_unique<GpuStore>(features.table, layout, features.memory,
                                                         features.file, config.warn));
      tables_.push_back(stores_.back() ? stores_.back()->table() : RowTable());
    }
    // Staging reads a batch's sources on the host.
    if (!data.offer_mirror || std::ranges::any_of(stores_, stages)) return;
    if (const auto handle = gpu::share(mirror_.as().data()))
      (offer_mirror_ = data.offer_mirror)(handle);
  }

  ~GpuBackend() override {
    if (offer_mirror_) offer_mirror_(std::nullopt);
    gpu::quiesce();
  }

  Context& context() override { return context_; }

  void begin(const Batch& batch, std::span<const float> targets, BatchScore score,
             DeviceBatch& there) override {
    collect_scores(kBatchesInFlight - 1);
    InFlightBatch& now = in_flight(begun_);
    now.score = std::move(score);
    now.reads.assign(stores_.size(), 0);
    now.staged.assign(stores_.size(), {});
    for (const auto& [table, rows] : batch.feature_rows()) now.reads[table] += rows.size();

    gpu::upload(now.targets.as().data(), std::as_bytes(targets), Stream::kCopy);
    copy_in(batch, std::ranges::any_of(stores_, stages) ? stage(batch, now) : batch.bytes,
            now.batch.as().data());
    now.copied.record(Stream::kCopy);
    std::byte* const results = now.results.as().data();
    there = {batch.moved_to(now.batch.as().data()), tables_,
             context_.view(now.targets.as().data(), {std::ssize(targets)}, at::kFloat),
             context_.view(results, {2}, at::kDouble),
             context_.view(now.predictions_in(results), {std::ssize(targets)}, at::kFloat)};

    gpu::fill({results, InFlightBatch::kSumsBytes + now.counts_bytes}, 0, Stream::kCopy);
    const Reads reads = reads_of(there.batch);
    for (std::size_t table = 0; table < stores_.size(); ++table) {
      if (fetches(stores_[table]))
        stores_[table]->fetch(reads[table], room(), InFlightBatch::counts_in(results) + table);
    }
    now.fetched.record(Stream::kCopy);
    now.fetched.hold(Stream::kCompute);
    now.began.record(Stream::kCompute);
  }

  void end_gather() override { in_flight(begun_).gathered.record(Stream::kCompute); }
  void end_forward() override { in_flight(begun_).forwarded.record(Stream::kCompute); }

  void end() override {
    InFlightBatch& now = in_flight(begun_++);
    // A copy to memory that is not pinned would wait for the stream.
    if (now.pin.on_gpu()) now.send_results(Stream::kCompute);
    now.ended.record(Stream::kCompute);
    wait_for(now.copied);  // Long done, as a rule: queueing a step takes longer than the copy.
  }

  void follow_sums() override {
    summed_.record(Stream::kReduce);
    summed_.hold(Stream::kCompute);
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
    while (batches.size() < kBatchesInFlight) batches.emplace_back(bounds, targets, config.warn);
    return batches;
  }

  InFlightBatch& in_flight(std::uint64_t number) { return in_flight_[number % kBatchesInFlight]; }
  /// That of the batch which is being queued.
  std::size_t room() const { return begun_ % kBatchesInFlight; }

  static bool stages(const std::unique_ptr<GpuStore>& store) { return store && store->stages(); }
  static bool fetches(const std::unique_ptr<GpuStore>& store) {
    return store && !store->stages() && !store->has_every_row();
  }

  /// Of a copy of a batch, which may be changed.
  Reads reads_of(const Batch& copy) const {
    Reads reads(stores_.size());
    for (const auto& [table, rows] : copy.feature_rows())
      reads[table].emplace_back(const_cast<NodeId*>(rows.data()), rows.size());
    return reads;
  }

  /// Sends the rows that the GPU cannot reach, and returns a copy of the batch that reads those.
  std::span<const std::byte> stage(const Batch& batch, InFlightBatch& now) {
    staged_batch_.assign(batch.bytes.begin(), batch.bytes.end());
    const Reads reads = reads_of(read_batch(staged_batch_));
    for (std::size_t table = 0; table < stores_.size(); ++table) {
      if (stages(stores_[table])) now.staged[table] = stores_[table]->stage(reads[table], room());
    }
    return staged_batch_;
  }

  /// `bytes` are the batch's, or its staged copy's.
  void copy_in(const Batch& batch, std::span<const std::byte> bytes, std::byte* out) const {
    std::size_t done = 0;
    for (const Block& block : batch.blocks) {
      if (!batch.is_mirrored || block.layer > 0) break;
      const std::span sources = std::as_bytes(block.sources);
      const std::size_t first = sources.data() - bytes.data();
      gpu::upload(out + done, bytes.subspan(done, first - done), Stream::kCopy);
      gpu::copy(out + first,
                mirror_.as().subspan(sources.data() - batch_memory_.data(), sources.size()),
                Stream::kCopy);
      done = first + sources.size();
    }
    gpu::upload(out + done, bytes.subspan(done), Stream::kCopy);
  }

  /// `fetched` is what kernels have counted.
  void count_reads(const InFlightBatch& done, const gpu::ReadCounts* fetched,
                   BatchScore& score) const {
    for (std::size_t table = 0; table < stores_.size(); ++table) {
      if (!stores_[table]) continue;
      gpu::ReadCounts counts = stages(stores_[table]) ? done.staged[table] : fetched[table];
      if (stores_[table]->has_every_row()) counts.hits = done.reads[table];
      score.cache_hits += counts.hits;
      score.cache_misses += done.reads[table] - counts.hits;
      score.moved_bytes += counts.fetched * tables_[table].row_bytes();
    }
  }

  void wait_for(const gpu::Event& event) const {
    await_([&] { return event.reached(); });
  }

  /// Collects the scores of the oldest batches in flight, until at most `running` are left.
  void collect_scores(std::size_t running) {
    for (; begun_ - collected_ > running; ++collected_) {
      const InFlightBatch& done = in_flight(collected_);
      wait_for(done.ended);
      if (!done.pin.on_gpu()) {
        done.send_results(Stream::kCopy);  // The compute stream has later batches queued.
        gpu::finish(Stream::kCopy);
      }
      std::byte* const results = done.received.as<std::byte>().data();
      BatchScore& score = scores_.emplace_back(done.score);
      for (std::size_t i = 0; i < score.outcomes.size(); ++i)
        score.outcomes[i].prediction = done.predictions_in(results)[i];
      score.loss = done.received.as<double>()[0];
      score.correct = static_cast<std::uint64_t>(done.received.as<double>()[1]);
      count_reads(done, InFlightBatch::counts_in(results), score);
      score.gather_seconds = done.gathered.seconds_since(done.began);
      score.forward_seconds = done.forwarded.seconds_since(done.gathered);
      score.backward_seconds = done.ended.seconds_since(done.forwarded);
    }
  }

  Await await_;
  std::span<std::byte> batch_memory_;
  gpu::Pin batch_pin_;
  GpuContext context_;
  std::deque<InFlightBatch> in_flight_;
  gpu::Buffer mirror_;
  decltype(LearnerData::offer_mirror) offer_mirror_;  ///< Set while the offer stands.
  gpu::Event summed_;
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
