#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/features/row_table.h"
#include "engine/nn/dropout.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// The fused operations that models are composed from, on one device, and their workspace. That is
/// reserved once and handed out afresh for each batch, so that no step allocates anything large.
///
/// The operations take contiguous tensors, take part in autograd, and return tensors in the
/// workspace. Tables and blocks are in the device's memory, and must outlive the backward pass.
class Context {
 public:
  virtual ~Context() = default;

  /// For each destination, the mean of its neighbours' features and then its own features, read
  /// straight from the store. `block` holds the table's rows, and `nodes` those of its
  /// destinations.
  virtual at::Tensor gather(const RowTable& features, const Block& block,
                            std::span<const NodeId> nodes) = 0;

  /// The same from the rows of a hidden layer, for a block of local ids.
  virtual at::Tensor mean_and_self(const at::Tensor& input, const Block& block) = 0;

  /// `input` times `weight`, which has a row for each of the input's columns, plus `bias`.
  /// With `activation`, ReLU and then that dropout follow. The parameters are f32.
  virtual at::Tensor dense(const at::Tensor& input, const at::Tensor& weight,
                           const at::Tensor& bias, const std::optional<Dropout>& activation) = 0;

  at::Device device() const { return device_; }

  /// An uninitialised tensor in the workspace.
  at::Tensor tensor(at::IntArrayRef shape, at::ScalarType type = at::kFloat);

  /// An uninitialised array in the workspace.
  template <class T>
  std::span<T> array(std::uint64_t count) {
    return {static_cast<T*>(take(count * sizeof(T))), count};
  }

  /// A tensor over memory on the device that something else owns.
  at::Tensor view(void* data, at::IntArrayRef shape, at::ScalarType type) const;

  /// Frees the whole workspace. Throws if a tensor in it is still alive.
  void reset();

  std::uint64_t bytes_in_use() const { return used_; }

 protected:
  Context(at::Device device, std::uint64_t alignment) : device_(device), alignment_(alignment) {}

  void set_workspace(std::span<std::byte> memory) { workspace_ = memory; }

 private:
  void* take(std::uint64_t bytes);

  at::Device device_;
  std::uint64_t alignment_;
  std::span<std::byte> workspace_;
  std::uint64_t used_ = 0;
  std::atomic<int> live_tensors_ = 0;
};

}  // namespace millrace
