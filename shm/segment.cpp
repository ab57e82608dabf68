#include "shm/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace millrace {
namespace {

namespace ipc = boost::interprocess;

/// MADV_COLLAPSE (Linux 6.1), which older C libraries do not name. It builds huge pages even
/// where shared memory is set never to get them on a fault. Failure only costs speed.
constexpr int kCollapse = 25;

/// Boost's MemoryMappable concept, for a bare descriptor.
struct Descriptor {
  int fd;
  ipc::mapping_handle_t get_mapping_handle() const { return {.handle = fd, .is_xsi = false}; }
};

/// Maps on a huge-page boundary, without which the kernel cannot use huge pages.
ipc::mapped_region map_aligned(int fd, std::uint64_t bytes, Access access) {
  const std::uint64_t length = round_up(bytes, sysconf(_SC_PAGESIZE));
  void* const reserved =
      mmap(nullptr, length + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) fail_errno(Kind::kFailed, "map", human_bytes(bytes));
  const auto address = reinterpret_cast<std::uintptr_t>(reserved);
  const std::uint64_t lead = round_up(address, kHugePage) - address;
  std::byte* const start = static_cast<std::byte*>(reserved) + lead;
  if (lead > 0) munmap(reserved, lead);
  munmap(start + length, kHugePage - lead);
  try {
    const auto mode = access == Access::kWrite ? ipc::read_write : ipc::read_only;
    return {Descriptor{fd}, mode, 0, bytes, start, MAP_FIXED};
  } catch (const ipc::interprocess_exception& error) {
    munmap(start, length);
    fail(Kind::kFailed, "cannot map {}: {}", human_bytes(bytes), error.what());
  }
}

}  // namespace

bool is_segment(int fd) {
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0;
}

UniqueFd create_segment(const std::string& label, std::uint64_t bytes,
                        const std::stop_token& stop) {
  const std::string what = fmt::format("{} of shared memory for the {}", human_bytes(bytes), label);
  UniqueFd fd(memfd_create(("millrace-" + label).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (fd.get() < 0 || ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    fail_errno(Kind::kNoRoom, "create", what);
  }
  if (bytes == 0) return fd;

  const ipc::mapped_region region = map_aligned(fd.get(), bytes, Access::kWrite);
  auto* const base = static_cast<std::byte*>(region.get_address());
  for_each_chunk(bytes, kHugePage, stop, [&](std::uint64_t first, std::uint64_t count) {
    // Collapsing around one touched page is much faster than reserving small pages and then
    // having them copied into a huge one.
    if (count == kHugePage) {
      base[first] = std::byte{0};
      if (madvise(base + first, count, kCollapse) == 0) return;
    }
    while (fallocate(fd.get(), 0, static_cast<off_t>(first), static_cast<off_t>(count)) != 0) {
      if (errno != EINTR) fail_errno(Kind::kNoRoom, "reserve", what);
    }
  });
  return fd;
}

struct Mapping::Region {
  ipc::mapped_region mapped;
};

Mapping::Mapping(int fd, Access access) {
  struct stat status{};
  if (fstat(fd, &status) != 0) fail_errno(Kind::kFailed, "map", fmt::format("descriptor {}", fd));
  if (status.st_size == 0) return;
  region_ = std::make_unique<Region>(Region{map_aligned(fd, status.st_size, access)});
  bytes_ = {static_cast<std::byte*>(region_->mapped.get_address()), region_->mapped.get_size()};
  if (is_segment(fd)) {
    // Each process must ask for its own page tables to be huge.
    madvise(bytes_.data(), bytes_.size() / kHugePage * kHugePage, kCollapse);
  } else {
    // Rows are read in random order, so read-ahead would only evict useful pages.
    region_->mapped.advise(ipc::mapped_region::advice_random);
  }
}

Mapping::Mapping(Mapping&& other) noexcept = default;
Mapping& Mapping::operator=(Mapping&& other) noexcept = default;
Mapping::Mapping() = default;
Mapping::~Mapping() = default;

}  // namespace millrace
