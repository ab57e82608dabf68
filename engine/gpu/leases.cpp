#include "engine/gpu/leases.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"

namespace millrace {
namespace {

/// Calls `bind` or `connect` with the GPU's name. Returns the socket, or none and sets errno.
UniqueFd socket_for(const Gpu& gpu, int (*attach)(int, const sockaddr*, socklen_t)) {
  UniqueFd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (fd.get() < 0) fail_errno(Kind::kFailed, "make a lease for", gpu.title());
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::size_t length =
      ("millrace-gpu-" + gpu.uuid).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (attach(fd.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    return {};
  }
  shutdown(fd.get(), SHUT_RD);  // It is only a name, and takes no data.
  return fd;
}

}  // namespace

GpuList survey_gpus() {
  GpuList list = list_gpus();
  for (Gpu& gpu : list.gpus) gpu.taken = socket_for(gpu, connect).get() >= 0;
  return list;
}

bool GpuLeases::try_take(const Gpu& gpu) {
  if (held_.contains(gpu.device)) return true;
  UniqueFd lease = socket_for(gpu, bind);
  if (lease.get() < 0 && errno == EADDRINUSE) return false;
  if (lease.get() < 0) fail_errno(Kind::kFailed, "lease", gpu.title());
  held_[gpu.device] = std::move(lease);
  return true;
}

void GpuLeases::take(const Gpu& gpu) {
  if (!try_take(gpu))
    fail(Kind::kNoRoom, "another Millrace job has just taken {}. Start this one again.",
         gpu.title());
}

GpuList GpuLeases::survey() const {
  GpuList list = survey_gpus();
  for (Gpu& gpu : list.gpus) gpu.taken = gpu.taken && !held_.contains(gpu.device);
  return list;
}

void GpuLeases::keep_only(const std::vector<Device>& devices) {
  std::erase_if(held_,
                [&](const auto& lease) { return std::ranges::count(devices, lease.first) == 0; });
}

}  // namespace millrace
