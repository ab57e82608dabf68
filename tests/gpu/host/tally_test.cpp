// What the standard step asks of a GPU, as the host's stand-in counts it.

#include <ATen/record_function.h>
#include <sys/mman.h>

#include <numeric>
#include <set>

#include "engine/nn/learner.h"
#include "tests/gpu/host/runtime.h"
#include "tests/gpu/on_gpu.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

/// While it lives, each of libtorch's operations on values counts as a launch.
class TorchLaunches {
 public:
  TorchLaunches()
      : handle_(at::addThreadLocalCallback(
            at::RecordFunctionCallback(begin, end).scopes({at::RecordScope::FUNCTION}))) {}
  TorchLaunches(const TorchLaunches&) = delete;
  TorchLaunches& operator=(const TorchLaunches&) = delete;
  ~TorchLaunches() { at::removeCallback(handle_); }

 private:
  /// Those that launch nothing themselves.
  static bool is_free(const at::RecordFunction& call) {
    static const std::set<std::string_view> kViews{
        "aten::as_strided", "aten::detach",    "aten::empty", "aten::empty_strided",
        "aten::narrow",     "aten::select",    "aten::slice", "aten::t",
        "aten::to",         "aten::transpose", "aten::view"};
    const std::string_view name = call.name();
    return !name.starts_with("aten::") || kViews.contains(name);
  }
  static std::unique_ptr<at::ObserverContext> begin(const at::RecordFunction& call) {
    if (!is_free(call) && depth++ == 0) ++gpu::tally().launches;
    return nullptr;
  }
  static void end(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    if (!is_free(call)) --depth;
  }

  static inline int depth = 0;
  at::CallbackHandle handle_;
};

gpu::Tally tally_of(const std::function<void()>& work) {
  const gpu::Tally before = gpu::tally();
  {
    const TorchLaunches counted;
    work();
  }
  const gpu::Tally& now = gpu::tally();
  return {now.launches - before.launches, now.waits - before.waits,
          now.bus_bytes - before.bus_bytes};
}

/// The standard step's layers and fanouts, and as many bits of rows to sort, at a small width.
class GpuTally : public OnGpu {
 protected:
  static constexpr std::uint64_t kNodes = 200'000;
  static constexpr std::uint64_t kWidth = 4;

  void run_steps(bool mirrored) {
    std::vector<NodeId> seeds(1024);
    std::iota(seeds.begin(), seeds.end(), 0);
    const Fanout fanout{10, 10, 10};
    const LearnerConfig config{
        .shape = {kWidth, 8, 5, 3},
        .bounds = bound_plain_batch(seeds.size(), {fanout}, kNodes, graph.neighbors.size()),
        .learning_rate = 0.01,
        .dropout = 0.5,
        .on_gpu = true,
        .await = [](const std::function<bool()>& done) { ASSERT_TRUE(done()); },
        .warn = warn};
    const HugeBuffer table(kNodes * kWidth * sizeof(float), "a test");
    const HugeBuffer slot(config.bounds.bytes(), "a test");
    const std::vector<Label> labels(kNodes);
    LearnerData data{{{{table.as<std::byte>().data(), kWidth}, kNodes, "", {}, false, kNodes}},
                     {labels},
                     slot.as<std::byte>()};
    std::optional<gpu::MemoryHandle> mirror;
    if (mirrored) data.offer_mirror = [&](const auto& handle) { mirror = handle; };
    Learner learner(config, data);
    const auto sampler = make_gpu_sampler({{graph.view()},
                                           GraphLocation::kGpu,
                                           {fanout},
                                           config.bounds,
                                           slot.as<std::byte>(),
                                           warn,
                                           {},
                                           [&] { return mirror; }});
    for (std::uint64_t step = 0; step < 3; ++step) {
      sampling =
          tally_of([&] { sampler->sample({Phase::kTrain, 0, step}, seeds, slot.as<std::byte>()); });
      const Batch batch = read_batch(slot.as<std::byte>());
      ASSERT_GT(batch.nodes[0].size(), 1U << 16);
      batch_bytes = batch.bytes.size();
      training = tally_of([&] {
        learner.learn(batch, 1e-3);
        learner.take_scores(kBatchesInFlight - 1);
        learner.update();
      });
    }
    fmt::print("sampling: {} launches, {} waits, {} bytes; training: {}, {}, {}\n",
               sampling.launches, sampling.waits, sampling.bus_bytes, training.launches,
               training.waits, training.bus_bytes);
  }

  std::mt19937 generator{1};
  TestGraph graph = TestGraph::random(kNodes, 100, generator);
  gpu::Tally sampling;
  gpu::Tally training;
  std::uint64_t batch_bytes = 0;
};

TEST_F(GpuTally, TheStandardStepKeepsToItsLaunchesAndWaitsAndItsBatchCrossesTheBusOnceEachWay) {
  run_steps(/*mirrored=*/false);
  EXPECT_LE(sampling.launches, 14U);
  EXPECT_LE(sampling.waits, 2U);
  EXPECT_LE(training.launches, 37U);
  EXPECT_LE(training.waits, 2U);
  EXPECT_NEAR(sampling.bus_bytes, batch_bytes, 5000);
  EXPECT_NEAR(training.bus_bytes, batch_bytes, 5000);
}

TEST_F(GpuTally, MostOfABatchStaysOnAGpuThatItsSamplerAndTrainerShare) {
  run_steps(/*mirrored=*/true);
  EXPECT_LT(sampling.bus_bytes, batch_bytes / 3);
  EXPECT_LT(training.bus_bytes, batch_bytes / 3);
}

TEST_F(OnGpu, MemoryOfMoreThan512GiBIsPinnedInPiecesAndAllUnpinned) {
  constexpr std::uint64_t kBytes = 600'000 * kMiB;
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "this host does not overcommit";
  const std::uint64_t before = gpu::tally().pinned_bytes;
  {
    const gpu::Pin pin({static_cast<std::byte*>(memory), kBytes}, warn);
    EXPECT_EQ(pin.on_gpu(), memory);
    EXPECT_EQ(gpu::tally().pinned_bytes, before + kBytes);
  }
  EXPECT_EQ(gpu::tally().pinned_bytes, before);
  munmap(memory, kBytes);
}

}  // namespace
}  // namespace millrace
