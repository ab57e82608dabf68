#include "engine/nn/context.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include "base/arithmetic.h"
#include "base/error.h"

namespace millrace {
namespace {

/// Naming the target device spares libtorch from asking CUDA whose address this is.
at::TensorMaker maker(void* data, at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  at::TensorMaker blob = at::for_blob(data, shape);
  blob.options(at::TensorOptions(type).device(device)).target_device(device);
  return blob;
}

}  // namespace

at::Tensor Context::tensor(at::IntArrayRef shape, at::ScalarType type) {
  void* const data = take(c10::multiply_integers(shape) * c10::elementSize(type));
  ++live_tensors_;
  return maker(data, shape, type, device_)
      .deleter([this](void* /*data*/) { --live_tensors_; })
      .make_tensor();
}

at::Tensor Context::view(void* data, at::IntArrayRef shape, at::ScalarType type) const {
  return maker(data, shape, type, device_).make_tensor();
}

void Context::reset() {
  if (live_tensors_ != 0) fail(Kind::kFailed, "a tensor outlived its batch: this is a bug");
  used_ = 0;
}

void* Context::take(std::uint64_t bytes) {
  const std::span free = workspace_.subspan(used_);
  if (bytes > free.size()) {
    fail(Kind::kFailed, "a batch outgrew the planned workspace by {} bytes: this is a bug",
         bytes - free.size());
  }
  used_ += round_up(bytes, alignment_);
  return free.data();
}

}  // namespace millrace
