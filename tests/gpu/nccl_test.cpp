#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"
#include "tests/engine/collective_suite.h"
#include "worker/runner/local_job.h"

namespace millrace {
namespace {

std::unique_ptr<Collective> join(const Group& group) {
  select_gpu({group.rank});
  return make_nccl_collective(group);
}

void sum_gradient(Collective& nccl, std::span<float> values) {
  // Never freed: that would wait for a sum that may never end.
  static const auto* const room = new gpu::Buffer(4 << 20, gpu::Use::kWorkspace);
  const std::span there = room->as<float>().first(values.size());
  gpu::upload(there.data(), std::as_bytes(values), gpu::Stream::kCompute);
  nccl.sum_gradient(there);
  gpu::Event summed;
  summed.record(gpu::Stream::kCompute);
  nccl.await([&] { return summed.reached(); }, "sum");
  gpu::download(std::as_writable_bytes(values), there.data(), gpu::Stream::kCompute);
  gpu::finish(gpu::Stream::kCompute);
}

INSTANTIATE_TEST_SUITE_P(Nccl, Collectives,
                         testing::Values(CollectiveLibrary{
                             std::chrono::seconds(30),
                             [] { return static_cast<int>(list_gpus_in_a_fork().gpus.size()); },
                             join, sum_gradient}));

}  // namespace
}  // namespace millrace
