#include "tests/engine/collective_suite.h"

#include <atomic>
#include <list>
#include <thread>

#include "engine/random.h"
#include "tests/support/errors.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

float contribution(int rank, std::size_t index) {
  return Random(rank, Purpose::kWeights).at(index).bell();
}

/// Each rank's result, one after another. The ranks sum the values in parts of several sizes.
std::vector<float> all_reduce(const CollectiveLibrary& library, int size, std::size_t count) {
  const ForkRendezvous rendezvous(size);
  const Mapping results = shared_memory(size * count * sizeof(float));
  std::list<Fork> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&] {
      const auto collective =
          library.join({rank, size, rendezvous.join(rank), [] { return false; }});
      const std::span mine = results.as<float>().subspan(rank * count, count);
      for (std::size_t i = 0; i < count; ++i) mine[i] = contribution(rank, i);
      for (const std::span part :
           {mine.first(1), mine.subspan(1, 3), mine.subspan(4, 500), mine.subspan(504)}) {
        library.sum_gradient(*collective, part);
      }
      std::vector<double> figures(100, 0x1p40 + rank);
      collective->sum(figures);
      if (figures != std::vector(100, size * (0x1p40 + (size - 1) / 2.0)))
        fail(Kind::kFailed, "a wrong sum of doubles");
      collective->leave();
    });
  }
  for (Fork& rank : ranks) EXPECT_TRUE(rank.succeeded());
  return {results.as<float>().begin(), results.as<float>().end()};
}

void check_sums(const CollectiveLibrary& library, int size) {
  constexpr std::size_t kCount = 300'505;
  const std::vector<float> results = all_reduce(library, size, kCount);
  for (std::size_t i = 0; i < kCount; ++i) {
    double exact = 0;
    for (int rank = 0; rank < size; ++rank) {
      exact += contribution(rank, i);
      ASSERT_EQ(results[rank * kCount + i], results[i]) << "rank " << rank << " of " << size;
    }
    ASSERT_NEAR(results[i], exact, 1e-5);
  }
  EXPECT_EQ(all_reduce(library, size, kCount), results);
}

TEST_P(Collectives, OneRankKeepsItsValues) {
  if (GetParam().most_ranks() < 1) GTEST_SKIP() << "no GPU";
  check_sums(GetParam(), 1);
}

TEST_P(Collectives, EveryRankGetsTheSameBitsOnEveryRun) {
  const int most = std::min(GetParam().most_ranks(), 4);
  if (most < 2) GTEST_SKIP() << "no GPU";
  for (int size = 2; size <= most; ++size) check_sums(GetParam(), size);
}

/// Rank 1 joins, does one sum, and then never arrives at the next. Passes if rank 0's wait for it
/// ends with `expected`, or with the library's own report of the death, and it can then abort.
bool survivor_gives_up(const CollectiveLibrary& library, Kind expected) {
  const ForkRendezvous rendezvous(2);
  const Mapping memory = shared_memory(2 * sizeof(std::atomic<bool>));
  std::atomic<bool>& waiting = memory.as<std::atomic<bool>>()[0];
  std::atomic<bool>& abandoned = memory.as<std::atomic<bool>>()[1];
  const auto run = [&](int rank) {
    Group group{rank, 2, rendezvous.join(rank), [&] { return abandoned.load(); }};
    if (expected == Kind::kTimeout) group.timeout = library.patience;
    const auto collective = library.join(group);
    std::vector<float> values(100'000);
    library.sum_gradient(*collective, values);
    if (rank == 1) std::this_thread::sleep_for(std::chrono::hours(1));
    waiting = true;
    const auto result = throws(expected, [&] { library.sum_gradient(*collective, values); });
    if (!result && !std::string_view(result.message()).starts_with("another kind: NCCL could not"))
      throw Error(Kind::kFailed, result.message());
    collective->abort();
  };
  Fork survivor([&] { run(0); });
  Fork victim([&] { run(1); });
  while (!waiting && !survivor.ended()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  victim.kill();
  abandoned = expected == Kind::kCancelled;
  return survivor.succeeded();
}

TEST_P(Collectives, ARankStopsWaitingForADeadPeerWhenTold) {
  if (GetParam().most_ranks() < 2) GTEST_SKIP() << "no GPU";
  EXPECT_TRUE(survivor_gives_up(GetParam(), Kind::kCancelled));
}

TEST_P(Collectives, ARankStopsWaitingForADeadPeerAtItsDeadline) {
  if (GetParam().most_ranks() < 2) GTEST_SKIP() << "no GPU";
  EXPECT_TRUE(survivor_gives_up(GetParam(), Kind::kTimeout));
}

}  // namespace
}  // namespace millrace
