#pragma once

#include <deque>
#include <optional>

#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// One of the graph's arrays, where kernels can read it.
class GraphArray {
 public:
  GraphArray(std::span<const std::byte> bytes, GraphLocation location, const Warn& warn)
      : copy_(location == GraphLocation::kGpu ? bytes.size() : 0, gpu::Use::kGraph) {
    if (location == GraphLocation::kGpu || bytes.empty()) {
      gpu::upload(copy_.as().data(), bytes, gpu::Stream::kCompute);
    } else {
      pin_.emplace(std::span(const_cast<std::byte*>(bytes.data()), bytes.size()), warn);
    }
  }

  bool usable() const { return !pin_ || pin_->on_gpu() != nullptr; }

  /// The array that was given, as kernels address it.
  template <class T>
  std::span<const T> in_place_of(std::span<const T> values) const {
    if (values.empty()) return {};
    return {reinterpret_cast<const T*>(pin_ ? pin_->on_gpu() : copy_.as().data()), values.size()};
  }

 private:
  gpu::Buffer copy_;
  std::optional<gpu::Pin> pin_;
};

/// What a sampler reads of a dataset, where kernels can read it.
class GpuGraph {
 public:
  explicit GpuGraph(const GpuSamplerConfig& config) {
    const auto place = [&](auto values) {
      return arrays_.emplace_back(std::as_bytes(values), config.location, config.warn)
          .in_place_of(values);
    };
    for (const Graph& graph : config.graphs) {
      graphs_.push_back({place(graph.offsets), place(graph.neighbors), place(graph.weight_sums),
                         place(graph.norms), place(graph.edge_rows), place(graph.times)});
    }
    for (const std::span<const Time> table : config.dates) dates_.push_back(place(table));
  }

  bool usable() const { return std::ranges::all_of(arrays_, &GraphArray::usable); }
  const Graphs& graphs() const { return graphs_; }
  const Dates& dates() const { return dates_; }

 private:
  std::deque<GraphArray> arrays_;
  Graphs graphs_;
  Dates dates_;
};

/// As make_gpu_sampler, for a topology with times.
std::unique_ptr<Sampler> make_timed_gpu_sampler(const GpuSamplerConfig& config);

}  // namespace millrace
