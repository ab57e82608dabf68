#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "base/huge_buffer.h"
#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"

namespace millrace {

/// A test on the first GPU. It skips if there is none.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    static const GpuList list = list_gpus();
    if (list.gpus.empty()) GTEST_SKIP() << list.why_none;
    static bool selected = false;
    if (!std::exchange(selected, true)) select_gpu(list.gpus.front().device);
  }

  Warn warn = [](const std::string& warning) { ADD_FAILURE() << warning; };
};

/// A copy of some values in host memory that can be pinned.
template <class T>
class Pinnable {
 public:
  explicit Pinnable(const std::vector<T>& values) : memory_(values.size() * sizeof(T), "a test") {
    std::ranges::copy(values, memory_.as<T>().begin());
  }

  std::span<T> values() const { return memory_.as<T>(); }
  std::span<std::byte> bytes() const { return memory_.as<std::byte>(); }

 private:
  HugeBuffer memory_;
};

/// A copy of some bytes in the GPU's memory.
class Uploaded : public gpu::Buffer {
 public:
  explicit Uploaded(std::span<const std::byte> bytes) : Buffer(bytes.size(), gpu::Use::kBatches) {
    gpu::upload(as().data(), bytes, gpu::Stream::kCompute);
    gpu::finish(gpu::Stream::kCompute);
  }
};

}  // namespace millrace
