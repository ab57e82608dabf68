#include <csignal>
#include <thread>

#include "base/child_process.h"
#include "base/parallel.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

Command shell(const std::string& script) {
  return {.program = "/bin/sh",
          .arguments = {"-c", script},
          .environment = {{"CODE", "7"}},
          .inherited = {}};
}

std::string ending_of(ChildProcess& child) {
  return child.wait(Clock::now() + std::chrono::seconds(30)).value().describe();
}

TEST(ChildProcess, ReportsHowItEnded) {
  ChildProcess exits(shell("exit $CODE"));
  EXPECT_EQ(ending_of(exits), "exited with status 7");
  ChildProcess crashes(shell("kill -SEGV $$"));
  EXPECT_EQ(ending_of(crashes), "was killed by SIGSEGV");
}

TEST(ChildProcess, DiesWithTheThreadThatStartedIt) {
  std::optional<ChildProcess> child;
  std::thread([&] {
    child.emplace(shell("exec sleep 100"));
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }).join();
  EXPECT_EQ(ending_of(child.value()), "was killed by SIGKILL");
}

TEST(ChildProcess, AMissingProgramIsNamed) {
  Command command;
  command.program = "/no/such/millrace-trainer";
  EXPECT_TRUE(
      throws(Kind::kFailed, [&] { ChildProcess{command}; }, {"millrace-trainer", "errno 2"}));
}

TEST(ForEachChunk, ReportsTheEarliestFaultEvenIfItIsFoundLast) {
  const auto work = [](std::uint64_t first, std::uint64_t /*count*/) {
    if (first == 10) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (first >= 10) fail(Kind::kInvalid, "at {}.", first);
  };
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { for_each_chunk(100, 10, {}, work); }, {"at 10."}));
}

TEST(ForEachChunk, StopsWhenAsked) {
  std::stop_source stop;
  const auto work = [&](std::uint64_t /*first*/, std::uint64_t /*count*/) { stop.request_stop(); };
  EXPECT_TRUE(
      throws(Kind::kCancelled, [&] { for_each_chunk(1ULL << 50, 1, stop.get_token(), work); }));
}

}  // namespace
}  // namespace millrace
