#include "shm/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace millrace {

static_assert(sizeof(Futex) == sizeof(std::uint32_t));

void Futex::wait(std::uint32_t reading, std::chrono::nanoseconds longest) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(longest);
  const timespec timeout{.tv_sec = seconds.count(), .tv_nsec = (longest - seconds).count()};
  syscall(SYS_futex, &count_, FUTEX_WAIT, reading, &timeout, nullptr, 0);
}

void Futex::notify_all() {
  count_.fetch_add(1);
  syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace millrace
