#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <thread>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/collective/collective.h"
#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"

namespace millrace {
namespace {

using gpu::Stream;

/// The communicator is non-blocking, so that no call into NCCL can wait for a dead peer: each
/// returns at once, and is then polled to its end.
class NcclCollective final : public Collective {
 public:
  using Collective::Collective;

  ~NcclCollective() override { abort(); }

  /// Apart from the constructor, so that a failure is followed by the destructor's abort.
  void join() {
    ncclUniqueId id{};
    if (group().rank == 0) check(ncclGetUniqueId(&id), "start");
    const std::string first = group().allgather({id.internal, sizeof id.internal}).at(0);
    if (first.size() != sizeof id.internal) fail(Kind::kFailed, "the trainers are out of step");
    std::ranges::copy(first, id.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    complete(ncclCommInitRankConfig(&communicator_, group().size, id, group().rank, &config),
             "connect the trainers");
    // A first sum shows any fault before the cache is filled, and loads NCCL's kernels.
    double nothing = 0;
    sum({&nothing, 1});
  }

  void sum_gradient(std::span<float> values) override {
    queue_sum(values.data(), values.size(), ncclFloat32);
  }

  void sum(std::span<double> values) override { sum_on_host(values, ncclFloat64); }
  void sum_rows(std::span<float> values) override { sum_on_host(values, ncclFloat32); }

  void await_sums() override {
    constexpr std::string_view kAction = "complete an all-reduce";
    await([&] { return summed_.reached(); }, kAction);
    attend(kAction);
    known_whole_ = true;
  }

  void leave() override {
    await_sums();
    complete(ncclCommFinalize(communicator_), "part from the other trainers");
    check(ncclCommDestroy(std::exchange(communicator_, nullptr)), "shut down");
  }

  bool abort() noexcept override {
    if (!communicator_) return true;
    bool whole = false;
    try {
      const auto until = Clock::now() + group().notice;
      while (!summed_.reached() && Clock::now() < until)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      whole = known_whole_ ||
              (!queueing_ && summed_.reached() && state() == ncclSuccess && trusts_sums());
    } catch (...) {
      whole = false;
    }
    group().announce_abort();
    ncclCommAbort(std::exchange(communicator_, nullptr));
    return whole;
  }

 private:
  static void check(ncclResult_t result, std::string_view action) {
    if (result == ncclSuccess || result == ncclInProgress) return;
    const std::string_view detail = ncclGetLastError(nullptr);
    if (result == ncclUnhandledCudaError &&
        (detail.find("out of memory") != std::string_view::npos ||
         detail.find("Failed to CUDA") != std::string_view::npos)) {
      gpu::fail_out_of_memory("more", gpu::Use::kLibraries);
    }
    fail(result == ncclRemoteError ? Kind::kTimeout : Kind::kFailed,
         "NCCL could not {} ({}). {}\nNCCL_DEBUG=INFO shows more. In a container, NCCL needs room "
         "in /dev/shm (docker run --shm-size 1g).",
         action, ncclGetErrorString(result), detail);
  }

  ncclResult_t state() const {
    ncclResult_t result = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &result);
    return asked == ncclSuccess ? result : asked;
  }

  void attend(std::string_view action) override {
    if (communicator_) check(state(), action);
  }

  /// Asked after a sum was seen to end, so any abort that spoilt it has been announced by then.
  bool trusts_sums() const override { return !group().abort_announced() && !group().abandoned(); }

  /// Waits until NCCL has carried out the call that returned `result`.
  void complete(ncclResult_t result, std::string_view action) {
    check(result, action);
    await([&] { return state() != ncclInProgress; }, action);
    check(state(), action);
  }

  /// The sum is in the stream, ahead of whatever is queued next, only once the call is complete.
  void queue_sum(void* values, std::size_t count, ncclDataType_t type) {
    queueing_ = true;
    known_whole_ = false;
    computed_.record(Stream::kCompute);
    computed_.hold(Stream::kReduce);
    complete(ncclAllReduce(values, values, count, type, ncclSum, communicator_,
                           static_cast<cudaStream_t>(gpu::native_handle(Stream::kReduce))),
             "start an all-reduce");
    summed_.record(Stream::kReduce);
    queueing_ = false;
  }

  template <class T>
  void sum_on_host(std::span<T> values, ncclDataType_t type) {
    const std::span room = figures_.as<T>();
    for (std::size_t first = 0; first < values.size(); first += room.size()) {
      const std::span part = values.subspan(first, std::min(room.size(), values.size() - first));
      // Copies of memory that is not pinned wait for the stream, so it must be past every sum.
      await_sums();
      gpu::upload(room.data(), std::as_bytes(part), Stream::kCompute);
      queue_sum(room.data(), part.size(), type);
      await_sums();
      gpu::download(std::as_writable_bytes(part), room.data(), Stream::kCompute);
      gpu::finish(Stream::kCompute);
    }
  }

  gpu::Buffer figures_{4 * kMiB, gpu::Use::kLibraries};
  gpu::Event computed_;
  gpu::Event summed_;
  ncclComm_t communicator_ = nullptr;
  bool queueing_ = false;
  bool known_whole_ = false;
};

}  // namespace

std::unique_ptr<Collective> make_nccl_collective(const Group& group) {
  auto collective = std::make_unique<NcclCollective>(group);
  collective->join();
  return collective;
}

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace millrace
