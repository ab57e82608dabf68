#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/host.h"

namespace millrace {

void for_each_chunk(std::uint64_t total, std::uint64_t chunk, const std::stop_token& stop,
                    const std::function<void(std::uint64_t, std::uint64_t)>& work, int threads) {
  std::atomic<std::uint64_t> next = 0;
  std::mutex mutex;
  std::uint64_t failed_at = total;
  std::exception_ptr failure;

  // Pieces are handed out in order, so all those before a failed one have already been started.
  const auto run = [&] {
    for (std::uint64_t first = 0; (first = next.fetch_add(chunk)) < total;) {
      try {
        check_stop(stop);
        work(first, std::min(chunk, total - first));
      } catch (...) {
        next = total;
        const std::scoped_lock lock(mutex);
        if (first < failed_at) {
          failed_at = first;
          failure = std::current_exception();
        }
      }
    }
  };
  {
    std::uint64_t used = std::min<std::uint64_t>(threads, ceil_div(total, chunk));
    // Counting the cores reads several files.
    if (used > 1) used = std::min<std::uint64_t>(used, available_cores());
    std::vector<std::jthread> helpers;
    for (std::uint64_t i = 1; i < used; ++i) helpers.emplace_back(run);
    run();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace millrace
