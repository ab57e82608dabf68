// Times taking a batch that another process has made ready, and handing its slot back to that
// process, which is asleep. Prints one line of JSON, in microseconds.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "shm/batch_queue.h"
#include "shm/segment.h"

namespace millrace {
namespace {

double microseconds_at(double share, std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return 1e6 * seconds.at(static_cast<std::size_t>(share * static_cast<double>(seconds.size())));
}

void run() {
  constexpr Ticket kTimed = 2000;
  const QueueShape shape{.slots = 4, .slot_bytes = kMiB, .tickets = 2 * kTimed};
  const UniqueFd segment = create_segment("queue", BatchQueue::bytes_needed(shape), {});
  const Mapping memory(segment.get(), Access::kWrite);
  const BatchQueue queue = BatchQueue::create(memory.bytes(), shape);
  const pid_t sampler = fork();
  if (sampler < 0) fail_errno(Kind::kFailed, "start", "a sampler");
  if (sampler == 0) {
    while (auto lease = queue.claim(1, Clock::now() + std::chrono::seconds(10))) lease->publish();
    _exit(0);
  }
  std::vector<double> taking;
  std::vector<double> giving;
  for (Ticket ticket = 0; ticket < kTimed; ++ticket) {
    do {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    } while (queue.depth() < shape.slots);
    Stopwatch watch;
    std::optional<ReadLease> lease = queue.acquire(ticket, 0);
    taking.push_back(watch.lap());
    lease.reset();
    giving.push_back(watch.lap());
  }
  queue.close();
  waitpid(sampler, nullptr, 0);
  fmt::print("{{\"take_us\": {:.2f}, \"take_p99_us\": {:.2f}, \"give_us\": {:.2f}}}\n",
             microseconds_at(0.5, taking), microseconds_at(0.99, taking),
             microseconds_at(0.5, giving));
}

}  // namespace
}  // namespace millrace

int main() {
  try {
    millrace::run();
    return 0;
  } catch (...) {
    return millrace::report_current_error();
  }
}
