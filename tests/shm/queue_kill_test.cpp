#include <array>
#include <atomic>
#include <random>
#include <thread>
#include <tuple>

#include "shm/batch_queue.h"
#include "tests/shm/payload.h"
#include "tests/support/errors.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

constexpr int kSamplers = 3;
constexpr int kTrainers = 2;

/// What outlives a killed trainer, as a checkpoint would.
struct Ledger {
  std::array<std::atomic<Ticket>, kTrainers> read;  ///< How many of its tickets each has checked.
  std::atomic<int> faults;
};

void sample(const BatchQueue& queue, Owner owner) {
  while (auto lease = queue.claim(owner)) {
    stamp(*lease);
    lease->publish();
  }
}

void train(const BatchQueue& queue, Owner rank, Ledger& ledger) {
  std::atomic<Ticket>& count = ledger.read.at(rank);
  const auto ticket = [&](Ticket index) { return index * kTrainers + rank; };
  // The last holder may have died between counting a batch and releasing it.
  if (count > 0) {
    std::ignore =
        throws(Kind::kFailed, [&] { queue.acquire(ticket(count - 1), rank, Deadline()); });
  }
  while (const auto lease = queue.acquire(ticket(count), rank)) {
    if (!is_stamped(*lease, ticket(count))) ++ledger.faults;
    ++count;
  }
}

/// Whether each trainer gets `more` batches further, in good time.
bool advances(const Ledger& ledger, Ticket more) {
  const Deadline deadline = Clock::now() + std::chrono::seconds(30);
  return std::ranges::all_of(ledger.read, [&](const std::atomic<Ticket>& count) {
    const Ticket goal = count + more;
    while (count < goal && Clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return count >= goal;
  });
}

class QueueUnderKills : public testing::TestWithParam<int> {};

TEST_P(QueueUnderKills, LosesNoTicketAndTearsNoBatch) {
  const QueueShape shape{static_cast<std::uint64_t>(GetParam()), 1 << 18, BatchQueue::kMaxTickets};
  const Mapping memory = shared_memory(BatchQueue::bytes_needed(shape));
  const Mapping ledger_memory = shared_memory(sizeof(Ledger));
  const BatchQueue queue = BatchQueue::create(memory.bytes(), shape);
  Ledger& ledger = ledger_memory.as<Ledger>().front();

  std::array<std::optional<Fork>, kTrainers + kSamplers> workers;
  const auto start = [&](Owner owner) {
    workers.at(owner).emplace(
        [&] { owner < kTrainers ? train(queue, owner, ledger) : sample(queue, owner); });
  };
  for (std::size_t owner = 0; owner < workers.size(); ++owner) start(owner);

  // Until enough of the kills have struck a holder of each kind.
  std::mt19937 generator(GetParam());
  std::array<std::size_t, 2> taken_back{};
  for (int kills = 0; kills < 300 || std::ranges::min(taken_back) < 10; ++kills) {
    ASSERT_LT(kills, 20'000);
    std::this_thread::sleep_for(std::chrono::microseconds(generator() % 2000));
    const Owner victim = generator() % workers.size();
    workers.at(victim).reset();
    taken_back.at(victim < kTrainers ? 0 : 1) += queue.reclaim(victim);
    start(victim);
  }
  // Trainers read in order, so a lost ticket would stop them for good.
  EXPECT_TRUE(advances(ledger, 50));
  EXPECT_EQ(ledger.faults, 0);
  queue.close();
  for (auto& worker : workers) EXPECT_TRUE(worker.value().succeeded());
}

INSTANTIATE_TEST_SUITE_P(Slots, QueueUnderKills, testing::Range(1, 5));

}  // namespace
}  // namespace millrace
