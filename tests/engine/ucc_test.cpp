#include <unistd.h>

#include <list>

#include "base/clock.h"
#include "base/error.h"
#include "tests/engine/collective_suite.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

INSTANTIATE_TEST_SUITE_P(Ucc, Collectives,
                         testing::Values(CollectiveLibrary{
                             std::chrono::seconds(2), [] { return 4; }, make_ucc_collective,
                             [](Collective& ucc, std::span<float> values) {
                               ucc.sum_gradient(values);
                             }}));

/// Sums over TCP until that fails. The victim dies after its third sum.
void sum_until_cut_off(const ForkRendezvous& rendezvous, int rank, int size, int victim) {
  Group group{rank, size, rendezvous.join(rank), [] { return false; }};
  group.timeout = std::chrono::milliseconds(500);
  Environment environment = collective_environment("lo");
  environment["UCX_TLS"] = "tcp,self";
  for (const auto& [name, value] : environment)
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): a fresh fork.
  const auto collective = make_ucc_collective(group);
  for (int round = 1;; ++round) {
    if (round == 4 && rank == victim) _exit(0);
    // The library sees the connection close while it waits for something else.
    const Stopwatch watch;
    if (round == 4) collective->await([&] { return watch.seconds() > 0.1; }, "wait");
    std::vector<float> values(1000, static_cast<float>(round));
    try {
      collective->sum_gradient(values);
    } catch (const Error& error) {
      if (round >= 3 && error.kind() == Kind::kTimeout) return;
      throw;
    }
    if (values != std::vector(1000, static_cast<float>(round * size)))
      fail(Kind::kFailed, "sum {} was wrong, and passed for right", round);
  }
}

TEST(Ucc, ASumThatLacksADeadPeerNeverPassesForWhole) {
  for (const auto& trial : {std::pair(2, 1), {3, 0}, {3, 1}, {3, 2}}) {
    const int size = trial.first;
    const int victim = trial.second;
    const ForkRendezvous rendezvous(size);
    std::list<Fork> ranks;
    for (int rank = 0; rank < size; ++rank)
      ranks.emplace_back([&] { sum_until_cut_off(rendezvous, rank, size, victim); });
    for (Fork& rank : ranks) EXPECT_TRUE(rank.succeeded()) << victim << " of " << size;
  }
}

}  // namespace
}  // namespace millrace
