#include "engine/gpu/runtime.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.h"
#include "engine/gpu/memory.h"

namespace millrace {
namespace {

Gpu selected;
std::array<cudaStream_t, 3> streams{};

std::string describe(cudaError_t status) {
  return fmt::format("{}: {}", cudaGetErrorName(status), cudaGetErrorString(status));
}

/// Takes a failure off CUDA's record, where a later launch would find it and take the blame.
cudaError_t handled(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

void check(cudaError_t status, std::string_view action) {
  if (handled(status) == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) gpu::fail_out_of_memory("more", gpu::Use::kLibraries);
  const char* const hint =
      status == cudaErrorNoKernelImageForDevice
          ? "\nBuild again with this GPU's architecture in TORCH_CUDA_ARCH_LIST."
          : "";
  fail(Kind::kFailed, "CUDA could not {} on {} ({}).{}", action, selected.title(), describe(status),
       hint);
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

/// The latest CUDA version that the driver can run, or 0 if there is no driver.
int driver_version() {
  int version = 0;
  handled(cudaDriverGetVersion(&version));
  return version;
}

/// CUDA tells a GPU's free memory only after taking some of it, and most of a second, for a
/// context. NVML needs none. It comes with the driver, so it cannot be linked, and
/// its calls are declared here: each returns 0 for success.
std::optional<std::uint64_t> free_bytes_by_nvml(int index) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (!library) return std::nullopt;
  const auto call = [&]<class... Args>(const char* name, Args... args) {
    auto* const function = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
    return function != nullptr && function(args...) == 0;
  };
  static const bool started = call("nvmlInit_v2");
  // NVML numbers GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES.
  std::array<char, 32> bus{};
  void* handle = nullptr;
  struct {
    std::uint64_t total, free, used;
  } memory{};
  if (started && handled(cudaDeviceGetPCIBusId(bus.data(), bus.size(), index)) == cudaSuccess &&
      call("nvmlDeviceGetHandleByPciBusId_v2", std::as_const(bus).data(), &handle) &&
      call("nvmlDeviceGetMemoryInfo", handle, &memory)) {
    return memory.free;
  }
  return std::nullopt;
}

Gpu describe_gpu(int index) {
  cudaDeviceProp properties{};
  const cudaError_t status = handled(cudaGetDeviceProperties(&properties, index));
  if (status != cudaSuccess)
    fail(Kind::kFailed, "CUDA could not describe cuda:{} ({}).", index, describe(status));
  const std::uint64_t total = properties.totalGlobalMem;
  const std::span uuid(reinterpret_cast<const std::uint8_t*>(&properties.uuid), sizeof(cudaUUID_t));
  return {.device = {index},
          .name = properties.name,
          .uuid = fmt::format("{:02x}", fmt::join(uuid, "")),
          .total_bytes = total,
          // NVML does not answer for a MIG slice, which is then taken to be empty.
          .free_bytes = std::min(total, free_bytes_by_nvml(index).value_or(total))};
}

std::string why_no_gpu(cudaError_t status) {
  if (driver_version() == 0) {
    return "this host has no NVIDIA driver. Install one, or in a container ask for the GPUs "
           "(docker run --gpus all).";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver runs CUDA {}, and this build needs {}. Update the driver.",
        version_text(driver_version()), version_text(CUDART_VERSION));
  }
  const char* const visible = secure_getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format("CUDA finds no GPU ({}){}.", describe(status),
                     visible ? fmt::format(", with CUDA_VISIBLE_DEVICES={:?}", visible) : "");
}

cudaStream_t handle_of(gpu::Stream stream) {
  return stream == gpu::Stream::kCompute ? cudaStreamLegacy
                                         : streams.at(static_cast<std::size_t>(stream));
}

}  // namespace

GpuList list_gpus() {
  GpuList list;
  int count = 0;
  const cudaError_t status = handled(cudaGetDeviceCount(&count));
  if (status != cudaSuccess || count == 0) return {{}, why_no_gpu(status)};
  for (int index = 0; index < count; ++index) list.gpus.push_back(describe_gpu(index));
  return list;
}

std::string cuda_versions() {
  const int driver = driver_version();
  return fmt::format("runtime {}, {}", version_text(CUDART_VERSION),
                     driver == 0 ? "no driver" : "driver for " + version_text(driver));
}

void select_gpu(Device device) {
  selected = list_gpus().at(device);
  check(cudaSetDevice(device.gpu), "start");
  // Non-blocking: they do not wait for the default stream. They come first, or their few blocks
  // would queue behind a step's many.
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "create a stream");
  for (cudaStream_t& stream : std::span(streams).subspan(1))
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest),
          "create a stream");
}

namespace gpu {

void* native_handle(Stream stream) {
  return handle_of(stream);
}

Gpu current() {
  Gpu gpu = selected;
  std::size_t free = 0;
  std::size_t total = 0;
  // This fails where there was no room even for a context; the figure from before that then stands.
  if (handled(cudaMemGetInfo(&free, &total)) == cudaSuccess) gpu.free_bytes = free;
  return gpu;
}

std::string torch_device() {
  return name_of(selected.device);
}

std::byte* allocate(std::uint64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = handled(cudaMalloc(&memory, bytes));
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "allocate memory");
  return static_cast<std::byte*>(memory);
}

void release(std::byte* memory) noexcept {
  handled(cudaFree(memory));
}

std::optional<MemoryHandle> share(std::byte* memory) {
  cudaIpcMemHandle_t handle{};
  if (handled(cudaIpcGetMemHandle(&handle, memory)) != cudaSuccess) return std::nullopt;
  return std::bit_cast<MemoryHandle>(handle);
}

std::byte* open_shared(const MemoryHandle& handle) {
  void* memory = nullptr;
  const cudaError_t status = handled(cudaIpcOpenMemHandle(
      &memory, std::bit_cast<cudaIpcMemHandle_t>(handle), cudaIpcMemLazyEnablePeerAccess));
  return status == cudaSuccess ? static_cast<std::byte*>(memory) : nullptr;
}

void close_shared(std::byte* memory) noexcept {
  handled(cudaIpcCloseMemHandle(memory));
}

PinResult pin(std::span<std::byte> memory) {
  void* on_gpu = nullptr;
  cudaError_t status =
      handled(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped));
  if (status == cudaSuccess) {
    status = handled(cudaHostGetDevicePointer(&on_gpu, memory.data(), 0));
    if (status == cudaSuccess) return {static_cast<std::byte*>(on_gpu), ""};
    unpin(memory.data());
  }
  return {nullptr, cudaGetErrorName(status)};
}

void unpin(std::byte* memory) noexcept {
  handled(cudaHostUnregister(memory));
}

void upload(void* to, std::span<const std::byte> from, Stream stream) {
  if (from.empty()) return;
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, handle_of(stream)),
        "copy from the host");
}

void download(std::span<std::byte> to, const void* from, Stream stream) {
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, handle_of(stream)),
        "copy to the host");
}

void copy(void* to, std::span<const std::byte> from, Stream stream) {
  if (from.empty()) return;
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDeviceToDevice, handle_of(stream)),
        "copy within its memory");
}

void fill(std::span<std::byte> memory, std::uint8_t value, Stream stream) {
  if (memory.empty()) return;
  check(cudaMemsetAsync(memory.data(), value, memory.size(), handle_of(stream)), "fill memory");
}

void finish(Stream stream) {
  check(cudaStreamSynchronize(handle_of(stream)), "finish its work");
}

void quiesce() noexcept {
  handled(cudaDeviceSynchronize());
}

void check_launch() {
  check(cudaGetLastError(), "launch a kernel");
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  handle_ = event;
}

Event::~Event() {
  handled(cudaEventDestroy(static_cast<cudaEvent_t>(handle_)));
}

void Event::record(Stream stream) {
  check(cudaEventRecord(static_cast<cudaEvent_t>(handle_), handle_of(stream)), "record an event");
}

bool Event::reached() const {
  const cudaError_t status = handled(cudaEventQuery(static_cast<cudaEvent_t>(handle_)));
  if (status == cudaErrorNotReady) return false;
  check(status, "finish its work");
  return true;
}

void Event::hold(Stream stream) const {
  check(cudaStreamWaitEvent(handle_of(stream), static_cast<cudaEvent_t>(handle_), 0),
        "order its streams");
}

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(earlier.handle_),
                             static_cast<cudaEvent_t>(handle_)),
        "time its work");
  return milliseconds / 1000.0;
}

}  // namespace gpu
}  // namespace millrace
