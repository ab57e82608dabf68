#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"
#include "tests/engine/collective_suite.h"
#include "worker/runner/local_job.h"

namespace millrace {
namespace {

/// NCCL refuses two ranks on one GPU of one host. With too few GPUs, each rank therefore claims a
/// host of its own, and they meet through sockets.
std::unique_ptr<Collective> join(const Group& group) {
  const auto gpus = static_cast<int>(list_gpus().gpus.size());
  if (group.size > gpus)
    setenv("NCCL_HOSTID", fmt::format("rank-{}", group.rank).c_str(), 1);  // NOLINT(*-mt-unsafe)
  select_gpu({group.rank % gpus});
  return make_nccl_collective(group);
}

void sum_gradient(Collective& nccl, std::span<float> values) {
  // Never freed: that would wait for a sum that may never end.
  static const auto* const room = new gpu::Buffer(4 << 20, gpu::Use::kWorkspace);
  const std::span there = room->as<float>().first(values.size());
  gpu::upload(there.data(), std::as_bytes(values), gpu::Stream::kCompute);
  nccl.sum_gradient(there);
  gpu::Event summed;
  summed.record(gpu::Stream::kReduce);
  nccl.await([&] { return summed.reached(); }, "sum");
  gpu::download(std::as_writable_bytes(values), there.data(), gpu::Stream::kCompute);
  gpu::finish(gpu::Stream::kCompute);
}

INSTANTIATE_TEST_SUITE_P(Nccl, Collectives,
                         testing::Values(CollectiveLibrary{std::chrono::seconds(30),
                                                           [] {
                                                             const auto gpus = static_cast<int>(
                                                                 list_gpus_in_a_fork().gpus.size());
                                                             return gpus == 1 ? 2 : gpus;
                                                           },
                                                           join, sum_gradient}));

}  // namespace
}  // namespace millrace
