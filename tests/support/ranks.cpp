#include "tests/support/ranks.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

struct Part {
  std::size_t size;
  std::array<char, 16384> bytes;
};

/// Rounds alternate between two sets of parts: no rank can be two rounds ahead of another.
struct Board {
  std::atomic<int> arrivals;
  std::array<std::array<Part, 4>, 2> parts;
};

}  // namespace

Fork::Fork(const std::function<void()>& body) : pid_(fork()) {
  if (pid_ < 0) fail_errno(Kind::kFailed, "fork", "a test process");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
    _exit(0);
  } catch (...) {
    _exit(report_current_error());
  }
}

bool Fork::succeeded() {
  int status = -1;
  if (pid_ <= 0) return false;
  waitpid(pid_, &status, 0);
  remove_openmp_registration(std::exchange(pid_, 0));
  return status == 0;
}

void Fork::kill() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
  succeeded();
}

Mapping shared_memory(std::uint64_t bytes) {
  return {create_segment("test", bytes).get(), Access::kWrite};
}

ForkRendezvous::ForkRendezvous(int size) : size_(size), memory_(shared_memory(sizeof(Board))) {}

std::function<std::vector<std::string>(const std::string&)> ForkRendezvous::join(int rank) const {
  for (const auto& [name, value] : trainer_environment(1)) {
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): just forked.
  }
  return [this, rank, round = 0](const std::string& mine) mutable {
    Board& board = memory_.as<Board>().front();
    std::array<Part, 4>& parts = board.parts.at(round++ % 2);
    parts.at(rank).size = mine.copy(parts.at(rank).bytes.data(), parts.at(rank).bytes.size());
    ++board.arrivals;
    while (board.arrivals < round * size_)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    std::vector<std::string> all;
    for (const Part& part : std::span(parts).first(size_))
      all.emplace_back(part.bytes.data(), part.size);
    return all;
  };
}

}  // namespace millrace
