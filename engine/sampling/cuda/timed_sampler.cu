#include "engine/gpu/launch.h"
#include "engine/gpu/scratch.h"
#include "engine/sampling/cuda/gpu_graph.h"
#include "engine/sampling/timed_sampler.h"

namespace millrace {
namespace {

/// Adds to each value all those before it.
struct RunningSum {
  std::uint64_t* values;
  std::uint64_t size;

  MILLRACE_GPU std::uint64_t count() const { return size; }
  MILLRACE_GPU std::uint64_t value(std::uint64_t i) const { return values[i]; }
  MILLRACE_GPU void write(std::uint64_t i, std::uint64_t sum) const {
    if (i < size) values[i] += sum;
  }
};

/// Runs a TimedSampler on the compute stream, with a thread for each row.
class GpuDevice {
 public:
  GpuDevice(const GpuSamplerConfig& config, const TimedLayout& layout)
      : graph_(config),
        slots_(config.slots, config.warn),
        memory_(layout.bytes(), gpu::Use::kSampler),
        scratch_(gpu::scan_scratch_bytes(layout.most_rows), gpu::Use::kSampler) {}

  const GpuGraph& graph() const { return graph_; }
  std::byte* memory() const { return memory_.as().data(); }

  template <class Work>
  static void for_each(std::uint32_t count, const Work& work) {
    gpu::for_each_index(count, work);
  }
  template <class Work>
  static void for_each_node(TimedRows /*rows*/, std::uint32_t count, TimedRelation /*graph*/,
                            const Work& work) {
    for_each(count, work);
  }
  static void for_each_draw(std::uint32_t count, const WriteDraws& work) { for_each(count, work); }

  std::uint64_t sum(std::uint64_t* values, std::uint32_t count) const {
    gpu::scan(count, RunningSum{values, count}, scratch_.as());
    std::uint64_t total = 0;
    copy_out(std::span<std::uint64_t>(&total, 1), values + count - 1);
    finish();
    return total;
  }

  template <class T>
  static void copy_in(T* to, std::span<const T> values) {
    gpu::upload(to, std::as_bytes(values), gpu::Stream::kCompute);
  }
  template <class T>
  static void copy_out(std::span<T> values, const T* from) {
    gpu::download(std::as_writable_bytes(values), from, gpu::Stream::kCompute);
  }

  static void finish() { gpu::finish(gpu::Stream::kCompute); }
  static void abandon() { gpu::quiesce(); }

 private:
  GpuGraph graph_;
  gpu::Pin slots_;
  gpu::Buffer memory_;
  gpu::Buffer scratch_;
};

}  // namespace

std::unique_ptr<Sampler> make_timed_gpu_sampler(const GpuSamplerConfig& config) {
  auto device = std::make_unique<GpuDevice>(config, TimedLayout(config.bounds));
  const GpuGraph& graph = device->graph();
  if (!graph.usable()) return nullptr;
  return std::make_unique<TimedSampler<GpuDevice>>(std::move(device), graph.graphs(), graph.dates(),
                                                   config.sampling, config.bounds);
}

}  // namespace millrace
