#include "engine/gpu/memory.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/text.h"
#include "engine/gpu/runtime.h"

namespace millrace {
namespace {

/// The driver lists a range's pages in one array of the kernel's, which from 512 GiB on is larger
/// than Linux allocates.
constexpr std::uint64_t kPinnedAtOnce = std::uint64_t{1} << 37;

struct MemoryCounter {
  std::string_view name;
  std::string_view remedy;
  std::atomic<std::uint64_t> bytes = 0;
};

/// In the order of gpu::Use.
std::array<MemoryCounter, 6> accounts{{
    {"the graph", "sample on the CPU with --sampler-devices cpu"},
    {"the sampler's tables", "lower --batch-size or --fanout"},
    {"the feature cache", "lower --cache-percentage"},
    {"batches on their way", "lower --batch-size or --fanout"},
    {"the trainer's workspace", "lower --batch-size, --fanout or --hidden"},
    {"CUDA's, libtorch's or NCCL's own use", "lower --batch-size or --hidden"},
}};

MemoryCounter& account_of(gpu::Use use) {
  return accounts.at(static_cast<std::size_t>(use));
}

}  // namespace

std::uint64_t gpu_bytes_held() {
  std::uint64_t sum = 0;
  for (const MemoryCounter& account : accounts) sum += account.bytes;
  return sum;
}

namespace gpu {

void fail_out_of_memory(std::string_view asked, Use use) {
  const Gpu gpu = current();
  std::string text = fmt::format(
      "{} is out of memory: {} was asked for {}, and {} of its {} is free.", gpu.title(), asked,
      account_of(use).name, human_bytes(gpu.free_bytes), human_bytes(gpu.total_bytes));
  const auto add_row = [&](std::uint64_t bytes, std::string_view holder) {
    if (bytes > 0) text += fmt::format("\n  {:>8}  {}", human_bytes(bytes), holder);
  };
  for (const MemoryCounter& account : accounts) add_row(account.bytes, account.name);
  const std::uint64_t used = gpu.total_bytes - gpu.free_bytes;
  add_row(used - std::min(used, gpu_bytes_held()),
          "libraries, and other processes, which nvidia-smi lists");
  // A cache is the one thing that can give way without changing the job.
  const Use lower = account_of(Use::kCache).bytes > 0 ? Use::kCache : use;
  fail(Kind::kFailed, "{}\nTo make room, {}.", text, account_of(lower).remedy);
}

Buffer::Buffer(std::uint64_t bytes, Use use) : use_(use) {
  if (bytes == 0) return;
  std::byte* const memory = allocate(bytes);
  if (!memory) fail_out_of_memory(human_bytes(bytes), use);
  memory_ = {memory, bytes};
  account_of(use).bytes += bytes;
}

Buffer::~Buffer() {
  if (memory_.empty()) return;
  quiesce();
  release(memory_.data());
  account_of(use_).bytes -= memory_.size();
}

Pin::Pin(std::span<std::byte> memory, const Warn& warn) : memory_(memory.data()) {
  std::string failure;
  while (failure.empty() && pinned_ < memory.size()) {
    const std::span piece =
        memory.subspan(pinned_, std::min(kPinnedAtOnce, memory.size() - pinned_));
    const PinResult result = pin(piece);
    failure = result.failure;
    if (!result.on_gpu) break;
    if (pinned_ == 0) on_gpu_ = result.on_gpu;
    if (result.on_gpu != on_gpu_ + pinned_) failure = "the GPU maps its pieces apart";
    pinned_ += piece.size();
  }
  if (failure.empty()) return;
  release_pieces();
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  // The same words from every worker, so that the job shows them once.
  warn(fmt::format(
      "host memory cannot be pinned for the GPU ({}), so data goes by slower, staged copies, and "
      "a graph that does not fit its GPU is sampled on the CPU. Free some of the host's memory, or "
      "hold less with --feature-dtype f16 or int8. The driver's reason is in dmesg, after NVRM.",
      failure));
}

Pin::~Pin() {
  if (on_gpu_) quiesce();
  release_pieces();
}

void Pin::release_pieces() noexcept {
  for (std::uint64_t first = 0; first < pinned_; first += kPinnedAtOnce) unpin(memory_ + first);
  pinned_ = 0;
  on_gpu_ = nullptr;
}

}  // namespace gpu
}  // namespace millrace
