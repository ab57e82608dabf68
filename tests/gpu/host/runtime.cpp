// The CUDA runtime, played by the host, so that the rest of the GPU code runs without a GPU.
//
// The compute stream runs at once. Work that a real GPU may delay are delayed here for as long as
// the stream rules allow, so code that forgets a wait reads rubbish. Fresh memory is rubbish too.
//
// MILLRACE_TEST_GPUS lists each GPU's megabytes, as in "8000,4000". MILLRACE_TEST_GPU_FAULT is
// "pin" to make pinning fail, or a number of megabytes that a worker finds free instead.

#include "tests/gpu/host/runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

namespace millrace {
namespace {

constexpr std::uint64_t kMegabyte = 1'000'000;

std::string setting(const char* name, const char* otherwise = "") {
  const char* const value = secure_getenv(name);
  return value ? value : otherwise;
}

/// The work that one stream has been given, and has not carried out yet.
struct Queue {
  std::deque<std::function<void()>> waiting;
  std::uint64_t done = 0;
  bool stalled = false;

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
std::map<std::byte*, std::uint64_t> pins;
std::array<Queue, 3> queues;

/// What a MemoryHandle holds: a memfd of the process that shares it.
struct SharedFile {
  pid_t pid;
  int fd;
  std::uint64_t bytes;
};

Queue& queue_of(gpu::Stream stream) {
  return queues.at(static_cast<std::size_t>(stream));
}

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

void select_gpu(Device device) {
  selected = list_gpus().at(device);
  const std::string fault = setting("MILLRACE_TEST_GPU_FAULT");
  if (!fault.empty() && fault != "pin") selected.free_bytes = std::stoull(fault) * kMegabyte;
}

namespace gpu {

Tally& tally() {
  static Tally all;
  return all;
}

void enqueue(Stream stream, std::function<void()> work) {
  if (stream == Stream::kCompute) {
    work();
  } else {
    queue_of(stream).waiting.push_back(std::move(work));
  }
}

void stall(Stream stream, bool stalled) {
  queue_of(stream).stalled = stalled;
}

void* native_handle(Stream stream) {
  return &queue_of(stream);
}

Gpu current() {
  return selected;
}

std::string torch_device() {
  return "cpu";
}

std::byte* allocate(std::uint64_t bytes) {
  if (bytes > selected.free_bytes) return nullptr;
  selected.free_bytes -= bytes;
  auto* const memory = static_cast<std::byte*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(memory, 0xFE, bytes);
  allocations[memory] = bytes;
  return memory;
}

void release(std::byte* memory) noexcept {
  selected.free_bytes += allocations[memory];
  close_shared(memory);
}

std::optional<MemoryHandle> share(std::byte* memory) {
  const SharedFile file{getpid(), memfd_create("gpu", MFD_CLOEXEC), allocations.at(memory)};
  if (ftruncate(file.fd, static_cast<off_t>(file.bytes)) != 0 ||
      mmap(memory, file.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.fd, 0) !=
          memory)
    return std::nullopt;
  std::memset(memory, 0xFE, file.bytes);
  MemoryHandle handle{};
  std::memcpy(handle.data(), &file, sizeof file);
  return handle;
}

std::byte* open_shared(const MemoryHandle& handle) {
  SharedFile file{};
  std::memcpy(&file, handle.data(), sizeof file);
  const int fd = open(fmt::format("/proc/{}/fd/{}", file.pid, file.fd).c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return nullptr;
  auto* const memory =
      static_cast<std::byte*>(mmap(nullptr, file.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  close(fd);
  allocations[memory] = file.bytes;
  return memory;
}

void close_shared(std::byte* memory) noexcept {
  munmap(memory, allocations.extract(memory).mapped());
}

PinResult pin(std::span<std::byte> memory) {
  if (setting("MILLRACE_TEST_GPU_FAULT") == "pin") return {nullptr, "cudaErrorOperatingSystem"};
  if (memory.size() >= std::uint64_t{1} << 39) return {nullptr, "cudaErrorMemoryAllocation"};
  // CUDA refuses memory that cannot be written, and here that ends the test.
  std::atomic_ref(*reinterpret_cast<std::uint8_t*>(memory.data())).fetch_or(0);
  tally().pinned_bytes += pins[memory.data()] = memory.size();
  return {memory.data(), ""};
}

void unpin(std::byte* memory) noexcept {
  if (const auto found = pins.extract(memory)) tally().pinned_bytes -= found.mapped();
}

void upload(void* to, std::span<const std::byte> from, Stream stream) {
  if (from.empty()) return;
  require_gpu_memory(to, from.size());
  tally().bus_bytes += from.size();
  enqueue(stream, [=] { std::memcpy(to, from.data(), from.size()); });
}

void copy(void* to, std::span<const std::byte> from, Stream stream) {
  if (from.empty()) return;
  require_gpu_memory(to, from.size());
  require_gpu_memory(from.data(), from.size());
  enqueue(stream, [=] { std::memcpy(to, from.data(), from.size()); });
}

void download(std::span<std::byte> to, const void* from, Stream stream) {
  if (to.empty()) return;
  require_gpu_memory(from, to.size());
  tally().bus_bytes += to.size();
  const auto* const start = static_cast<const std::byte*>(from);
  queue_of(stream).waiting.emplace_back(
      [to, now = std::vector(start, start + to.size())] { std::ranges::copy(now, to.begin()); });
}

void fill(std::span<std::byte> memory, std::uint8_t value, Stream stream) {
  enqueue(stream, [=] { std::ranges::fill(memory, std::byte{value}); });
}

void finish(Stream stream) {
  ++tally().waits;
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
  const Mark& mark = *static_cast<Mark*>(handle_);
  if (mark.queue && mark.queue->stalled) return false;
  ++tally().waits;
  mark.reach();
  return true;
}

void Event::hold(Stream stream) const {
  enqueue(stream, [mark = *static_cast<Mark*>(handle_)] { mark.reach(); });
}

double Event::seconds_since(const Event& earlier) const {
  const auto between =
      static_cast<Mark*>(handle_)->time - static_cast<Mark*>(earlier.handle_)->time;
  return std::chrono::duration<double>(between).count();
}

}  // namespace gpu
}  // namespace millrace
