// The CUDA runtime, played by the host, so that the rest of the GPU code runs without a GPU.
//
// Kernels run at once. Copies that a real GPU may delay are delayed here for as long as the stream
// rules allow, so code that forgets a wait reads rubbish. Fresh memory is rubbish too.
//
// MILLRACE_TEST_GPUS lists each GPU's megabytes, as in "8000,4000". MILLRACE_TEST_GPU_FAULT is
// "pin" to make pinning fail, or a number of megabytes that a worker finds free instead.

#include "engine/gpu/runtime.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <sstream>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/collective/collective.h"
#include "engine/gpu/scratch.h"

namespace millrace {
namespace {

constexpr std::uint64_t kMegabyte = 1'000'000;

std::string setting(const char* name, const char* otherwise = "") {
  const char* const value = secure_getenv(name);
  return value ? value : otherwise;
}

/// The copies that one stream has been given, and has not carried out yet.
struct Queue {
  std::deque<std::function<void()>> waiting;
  std::uint64_t done = 0;

  std::uint64_t end() const { return done + waiting.size(); }

  void run_to(std::uint64_t position) {
    for (; done < position; ++done, waiting.pop_front()) waiting.front()();
  }
};

struct Mark {
  Queue* queue = nullptr;
  std::uint64_t position = 0;
  Clock::time_point time;

  void reach() const {
    if (queue) queue->run_to(position);
  }
};

Gpu selected;
std::map<std::byte*, std::uint64_t> allocations;
std::array<Queue, 2> queues;

Queue& queue_of(gpu::Stream stream) {
  return queues.at(static_cast<std::size_t>(stream));
}

/// UCC, with the worst that NCCL can do when it is stopped: every abort cuts a sum short.
class PlayedNccl final : public Collective {
 public:
  explicit PlayedNccl(const Group& members)
      : Collective(members), ucc_(make_ucc_collective(members)) {}

  void sum_gradient(std::span<float> values) override { ucc_->sum_gradient(values); }
  void sum(std::span<double> values) override { ucc_->sum(values); }
  void sum_rows(std::span<float> values) override { ucc_->sum_rows(values); }
  void leave() override { ucc_->leave(); }
  bool abort() noexcept override { return false; }

 private:
  std::unique_ptr<Collective> ucc_;
};

void require_gpu_memory(const void* address, std::size_t bytes) {
  auto* const start = static_cast<std::byte*>(const_cast<void*>(address));
  const auto after = allocations.upper_bound(start);
  if (after == allocations.begin() ||
      start + bytes > std::prev(after)->first + std::prev(after)->second) {
    fail(Kind::kFailed, "a copy of {} bytes lies outside the GPU's allocations", bytes);
  }
}

}  // namespace

GpuList list_gpus() {
  GpuList list{{}, "the test has no GPU."};
  std::istringstream sizes(setting("MILLRACE_TEST_GPUS", "8000,8000,8000,8000"));
  for (std::string size; std::getline(sizes, size, ',');) {
    const Device device{static_cast<int>(list.gpus.size())};
    const auto bytes = static_cast<std::uint64_t>(std::stod(size) * kMegabyte);
    // Tests that run side by side must not hold one another's GPUs.
    const std::string uuid = fmt::format("{}-{}", setting("MILLRACE_TEST_GPU_HOST"), device.gpu);
    list.gpus.push_back({device, "host", uuid, bytes, bytes});
  }
  if (!list.gpus.empty()) list.why_none.clear();
  return list;
}

std::string cuda_versions() {
  return "played by the host";
}

std::string nccl_version() {
  return "played by UCC";
}

std::unique_ptr<Collective> make_nccl_collective(const Group& group) {
  return std::make_unique<PlayedNccl>(group);
}

void select_gpu(Device device) {
  selected = list_gpus().at(device);
  const std::string fault = setting("MILLRACE_TEST_GPU_FAULT");
  if (!fault.empty() && fault != "pin") selected.free_bytes = std::stoull(fault) * kMegabyte;
}

namespace gpu {

Gpu current() {
  return selected;
}

std::string torch_device() {
  return "cpu";
}

std::byte* allocate(std::uint64_t bytes) {
  if (bytes > selected.free_bytes) return nullptr;
  selected.free_bytes -= bytes;
  auto* const memory =
      static_cast<std::byte*>(std::aligned_alloc(kAlignment, round_up(bytes, kAlignment)));
  std::memset(memory, 0xFE, bytes);
  allocations[memory] = bytes;
  return memory;
}

void release(std::byte* memory) noexcept {
  selected.free_bytes += allocations.extract(memory).mapped();
  std::free(memory);
}

PinResult pin(std::span<std::byte> memory) {
  if (setting("MILLRACE_TEST_GPU_FAULT") == "pin") return {nullptr, "cudaErrorOperatingSystem"};
  // CUDA refuses memory that cannot be written, and here that ends the test.
  std::atomic_ref(*reinterpret_cast<std::uint8_t*>(memory.data())).fetch_or(0);
  return {memory.data(), ""};
}

void unpin(std::byte* /*memory*/) noexcept {}

void upload(void* to, std::span<const std::byte> from, Stream stream) {
  if (from.empty()) return;
  require_gpu_memory(to, from.size());
  const auto copy = [=] { std::memcpy(to, from.data(), from.size()); };
  if (stream == Stream::kCompute) {
    copy();  // The next kernel must see it.
  } else {
    queue_of(stream).waiting.emplace_back(copy);
  }
}

void download(std::span<std::byte> to, const void* from, Stream stream) {
  if (to.empty()) return;
  require_gpu_memory(from, to.size());
  const auto* const start = static_cast<const std::byte*>(from);
  queue_of(stream).waiting.emplace_back(
      [to, now = std::vector(start, start + to.size())] { std::ranges::copy(now, to.begin()); });
}

void fill(std::span<std::byte> memory, std::uint8_t value) {
  std::ranges::fill(memory, std::byte{value});
}

void finish(Stream stream) {
  queue_of(stream).run_to(queue_of(stream).end());
}

void quiesce() noexcept {
  for (Queue& queue : queues) queue.run_to(queue.end());
}

void check_launch() {}

Event::Event() : handle_(new Mark) {}

Event::~Event() {
  delete static_cast<Mark*>(handle_);
}

void Event::record(Stream stream) {
  *static_cast<Mark*>(handle_) = {&queue_of(stream), queue_of(stream).end(), Clock::now()};
}

bool Event::reached() const {
  static_cast<Mark*>(handle_)->reach();
  return true;
}

void Event::hold(Stream /*stream*/) const {
  static_cast<Mark*>(handle_)->reach();
}

double Event::seconds_since(const Event& earlier) const {
  const auto between =
      static_cast<Mark*>(handle_)->time - static_cast<Mark*>(earlier.handle_)->time;
  return std::chrono::duration<double>(between).count();
}

}  // namespace gpu
}  // namespace millrace
