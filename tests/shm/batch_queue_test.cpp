#include "shm/batch_queue.h"

#include <atomic>
#include <barrier>
#include <thread>

#include "base/huge_buffer.h"
#include "tests/shm/payload.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

constexpr Deadline kNoWait{};

struct LocalQueue {
  LocalQueue(std::uint64_t slots, Ticket tickets)
      : shape{slots, 200, tickets},
        memory(BatchQueue::bytes_needed(shape), "a test"),
        queue(BatchQueue::create(memory.as<std::byte>(), shape)) {}

  QueueShape shape;
  HugeBuffer memory;
  BatchQueue queue;
};

TEST(BatchQueue, ATrainerReadsTheVeryBytesThatTheSamplerWrote) {
  const LocalQueue local(2, 5);
  WriteLease written = local.queue.claim(1).value();
  written.publish();
  const ReadLease read = BatchQueue::attach(local.memory.as<std::byte>()).acquire(0, 2).value();
  EXPECT_EQ(read.bytes().data(), written.bytes().data());
  EXPECT_EQ(read.bytes().size(), 200U);
}

TEST(BatchQueue, SamplersStopOnceAllBeforeAnEarlyEndHasBeenRead) {
  const LocalQueue local(2, 9);
  local.queue.claim(1).value().publish();
  local.queue.claim(1).value().publish();
  local.queue.end_at(1);
  EXPECT_TRUE(local.queue.acquire(0, 2));
  EXPECT_FALSE(local.queue.claim(1, kNoWait));
}

TEST(BatchQueue, HoldsNoMoreThanItsSlots) {
  const LocalQueue local(2, 5);
  const BatchQueue& queue = local.queue;
  queue.claim(1).value().publish();
  queue.claim(1).value().publish();
  EXPECT_EQ(queue.depth(), 2U);
  EXPECT_TRUE(throws(Kind::kTimeout, [&] { queue.claim(1, kNoWait); }));
  {
    const auto held = queue.acquire(0, 2);
    EXPECT_TRUE(throws(Kind::kTimeout, [&] { queue.claim(1, kNoWait); }));
  }
  EXPECT_EQ(queue.claim(1, kNoWait).value().ticket(), 2U);
}

TEST(BatchQueue, AnUnpublishedTicketIsOfferedAgainAndNeverRead) {
  const LocalQueue local(3, 5);
  EXPECT_EQ(local.queue.claim(1).value().ticket(), 0U);
  EXPECT_TRUE(throws(Kind::kTimeout, [&] { local.queue.acquire(0, 2, kNoWait); }));
  EXPECT_EQ(local.queue.claim(1).value().ticket(), 0U);
}

TEST(BatchQueue, ReclaimTakesBackOnlyThatOwnersSlots) {
  const LocalQueue local(3, 5);
  const BatchQueue& queue = local.queue;
  queue.claim(0).value().publish();
  const auto reading = queue.acquire(0, 7);
  const auto writing = queue.claim(7);
  const auto other = queue.claim(8);
  EXPECT_EQ(queue.reclaim(0), 0U);
  EXPECT_EQ(queue.reclaim(7), 2U);
  EXPECT_TRUE(queue.acquire(0, 9, kNoWait).has_value());
  EXPECT_EQ(queue.claim(9, kNoWait).value().ticket(), 1U);
}

TEST(BatchQueue, ClosingEndsEveryWait) {
  const LocalQueue local(1, 5);
  const auto held = local.queue.claim(1);
  const std::jthread sampler([&] { EXPECT_FALSE(local.queue.claim(2)); });
  const std::jthread trainer([&] { EXPECT_FALSE(local.queue.acquire(0, 3)); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  local.queue.close();
}

TEST(BatchQueue, ATicketThatCannotComeIsAnErrorAndNotAHang) {
  const LocalQueue local(1, 2);
  local.queue.claim(1).value().publish();
  EXPECT_TRUE(local.queue.acquire(0, 2).has_value());
  EXPECT_TRUE(throws(Kind::kFailed, [&] { local.queue.acquire(0, 2); }));
  EXPECT_TRUE(throws(Kind::kFailed, [&] { local.queue.acquire(2, 2); }));
}

TEST(BatchQueue, OtherMemoryIsNotTakenForAQueue) {
  const HugeBuffer zeros(4096, "a test");
  EXPECT_TRUE(throws(Kind::kFailed, [&] { BatchQueue::attach(zeros.as<std::byte>()); }));
}

/// Trainers meet at a barrier after each step, as they do at the all-reduce.
void run_mix(int slots, int samplers, int trainers, int per_step) {
  constexpr Ticket kTickets = 101;
  const LocalQueue local(slots, kTickets);
  const Deadline deadline = Clock::now() + std::chrono::seconds(60);
  std::atomic<Ticket> written = 0;
  std::atomic<Ticket> intact = 0;
  std::barrier all_reduce(trainers);
  const auto sample = [&](int rank) {
    while (auto lease = local.queue.claim(trainers + rank, deadline)) {
      stamp(*lease);
      // Relaxed, so that the counters lend the queue no ordering that would hide a race.
      written.fetch_add(1, std::memory_order_relaxed);
      lease->publish();
    }
  };
  const auto train = [&](int rank) {
    for (Ticket first = 0; first < kTickets; first += per_step) {
      for (Ticket t = first + rank; t < std::min(first + per_step, kTickets); t += trainers) {
        const bool whole = is_stamped(local.queue.acquire(t, rank, deadline).value(), t);
        intact.fetch_add(whole ? 1 : 0, std::memory_order_relaxed);
      }
      all_reduce.arrive_and_wait();
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(samplers + trainers);
    for (int rank = 0; rank < samplers; ++rank) threads.emplace_back(sample, rank);
    for (int rank = 0; rank < trainers; ++rank) threads.emplace_back(train, rank);
  }
  EXPECT_EQ(written, kTickets);
  EXPECT_EQ(intact, kTickets);
}

TEST(BatchQueue, EveryMixOfSlotsSamplersTrainersAndBatchesPerStepDeliversEachBatchOnce) {
  for (int mix = 0; mix < 256; ++mix) {
    SCOPED_TRACE(mix);
    run_mix(mix % 4 + 1, mix / 4 % 4 + 1, mix / 16 % 4 + 1, mix / 64 + 1);
  }
}

}  // namespace
}  // namespace millrace
