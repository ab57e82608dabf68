#include "worker/runner/fork.h"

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

/// One rank's place. Rounds alternate between its two parts: no rank can be two rounds ahead.
struct RankSlot {
  std::atomic<int> rounds;
  std::array<Part, 2> parts;
};

}  // namespace

Fork::Fork(const std::function<void()>& body) : parent_(getpid()), pid_(fork()) {
  if (pid_ < 0) fail_errno(Kind::kFailed, "fork", "a worker");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent_) _exit(1);
  try {
    body();
    _exit(0);
  } catch (...) {
    _exit(report_current_error());
  }
}

bool Fork::reap(int options) {
  if (int status = 0; !status_ && waitpid(pid_, &status, options) == pid_) {
    status_ = status;
    remove_openmp_registration(pid_);
  }
  return status_.has_value();
}

bool Fork::ended() {
  return reap(WNOHANG);
}

bool Fork::succeeded() {
  reap(0);
  return status_ == 0;
}

void Fork::kill() {
  if (!status_) ::kill(pid_, SIGKILL);
  reap(0);
}

Mapping shared_memory(std::uint64_t bytes) {
  return {create_segment("runner", bytes).get(), Access::kWrite};
}

ForkRendezvous::ForkRendezvous(int size) : memory_(shared_memory(size * sizeof(RankSlot))) {}

std::function<std::vector<std::string>(const std::string&)> ForkRendezvous::join(int rank) const {
  for (const auto& [name, value] : trainer_environment(1)) {
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): just forked.
  }
  return [this, rank, round = 0](const std::string& mine) mutable {
    const std::size_t side = round++ % 2;
    RankSlot& own = memory_.as<RankSlot>()[rank];
    Part& part = own.parts.at(side);
    part.size = mine.copy(part.bytes.data(), part.bytes.size());
    own.rounds = round;
    std::vector<std::string> all;
    for (const RankSlot& board : memory_.as<RankSlot>()) {
      while (board.rounds < round) std::this_thread::sleep_for(std::chrono::microseconds(200));
      all.emplace_back(board.parts.at(side).bytes.data(), board.parts.at(side).size);
    }
    return all;
  };
}

}  // namespace millrace
