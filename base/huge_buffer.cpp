#include "base/huge_buffer.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

std::size_t mapped_length(std::size_t bytes) {
  // Linux aligns a mapping to huge pages when its length is a multiple of one.
  return bytes < kHugePage ? std::max<std::size_t>(bytes, 1) : round_up(bytes, kHugePage);
}

}  // namespace

HugeBuffer::HugeBuffer(std::size_t bytes, std::string_view purpose)
    : bytes_(bytes),
      data_(mmap(nullptr, mapped_length(bytes), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (data_ == MAP_FAILED) {
    fail(Kind::kFailed, "out of memory: cannot take {} for {}", human_bytes(bytes), purpose);
  }
  madvise(data_, mapped_length(bytes), MADV_HUGEPAGE);
}

HugeBuffer::~HugeBuffer() {
  munmap(data_, mapped_length(bytes_));
}

}  // namespace millrace
