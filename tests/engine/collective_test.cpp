#include "engine/collective/collective.h"

#include <atomic>
#include <list>
#include <thread>

#include "engine/random.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"

namespace millrace {
namespace {

float contribution(int rank, std::size_t index) {
  return Random(rank, Purpose::kWeights).at(index).bell();
}

/// Each rank's result, one after another.
std::vector<float> all_reduce(int size, std::size_t count) {
  const ForkRendezvous rendezvous(size);
  const Mapping results = shared_memory(size * count * sizeof(float));
  std::list<Fork> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&] {
      Collective collective({rank, size, rendezvous.join(rank), [] { return false; }});
      const std::span mine = results.as<float>().subspan(rank * count, count);
      for (std::size_t i = 0; i < count; ++i) mine[i] = contribution(rank, i);
      collective.sum(mine);
      collective.leave();
    });
  }
  for (Fork& rank : ranks) EXPECT_TRUE(rank.succeeded());
  return {results.as<float>().begin(), results.as<float>().end()};
}

void check_sums(int size, std::size_t count) {
  const std::vector<float> results = all_reduce(size, count);
  for (std::size_t i = 0; i < count; ++i) {
    double exact = 0;
    for (int rank = 0; rank < size; ++rank) {
      exact += contribution(rank, i);
      ASSERT_EQ(results[rank * count + i], results[i]) << "rank " << rank << " of " << size;
    }
    ASSERT_NEAR(results[i], exact, 1e-5);
  }
  EXPECT_EQ(all_reduce(size, count), results);
}

TEST(Collective, EveryRankGetsTheSameBitsOnEveryRun) {
  for (int size = 1; size <= 4; ++size) {
    for (const std::size_t count : {1, 3, 500, 300'001}) check_sums(size, count);
  }
}

/// Rank 1 joins, does one sum, and then never arrives at the next. Passes if rank 0's wait for it
/// ends with `expected`.
bool survivor_gives_up(Kind expected) {
  const ForkRendezvous rendezvous(2);
  const Mapping memory = shared_memory(2 * sizeof(std::atomic<bool>));
  std::atomic<bool>& waiting = memory.as<std::atomic<bool>>()[0];
  std::atomic<bool>& abandoned = memory.as<std::atomic<bool>>()[1];
  const auto run = [&](int rank) {
    Group group{rank, 2, rendezvous.join(rank), [&] { return abandoned.load(); }};
    if (expected == Kind::kTimeout) group.timeout = std::chrono::seconds(2);
    Collective collective(group);
    std::vector<float> values(100'000);
    collective.sum(std::span(values));
    if (rank == 1) std::this_thread::sleep_for(std::chrono::hours(1));
    waiting = true;
    if (!throws(expected, [&] { collective.sum(std::span(values)); }))
      fail(Kind::kFailed, "no error");
  };
  Fork survivor([&] { run(0); });
  Fork victim([&] { run(1); });
  while (!waiting) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  victim.kill();
  abandoned = expected == Kind::kCancelled;
  return survivor.succeeded();
}

TEST(Collective, ARankStopsWaitingForADeadPeerWhenTold) {
  EXPECT_TRUE(survivor_gives_up(Kind::kCancelled));
}

TEST(Collective, ARankStopsWaitingForADeadPeerAtItsDeadline) {
  EXPECT_TRUE(survivor_gives_up(Kind::kTimeout));
}

}  // namespace
}  // namespace millrace
