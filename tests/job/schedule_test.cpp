#include "job/schedule.h"

#include <random>

#include <set>
#include "tests/support/configs.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

/// The keys in the order that one host's trainers ask for them, and how many each step leaves
/// behind.
std::pair<std::vector<BatchKey>, std::vector<Ticket>> walk(const Schedule& schedule,
                                                           const JobConfig& config) {
  std::vector<BatchKey> keys;
  std::vector<Ticket> after_steps{0};
  const auto deal = [&](Phase phase, std::uint64_t epoch, std::uint64_t first,
                        std::uint64_t count) {
    for (std::uint64_t i = 0; i < count; ++i) {
      if (std::cmp_equal(i % all_trainers(config) / config.trainers, config.host))
        keys.push_back({phase, epoch, first + i});
    }
  };
  for (std::uint64_t epoch = 0; epoch < schedule.epochs(); ++epoch) {
    for (std::uint64_t index = 0; index < schedule.steps_in(epoch); ++index) {
      deal(Phase::kTrain, epoch, schedule.step(index).first_batch, schedule.step(index).batches);
      after_steps.push_back(keys.size());
    }
    if ((epoch + 1) % config.eval_every == 0 || epoch + 1 == schedule.epochs())
      deal(Phase::kValid, epoch, 0, schedule.batches_in(Phase::kValid, epoch));
  }
  deal(Phase::kTest, 0, 0, schedule.batches_in(Phase::kTest, 0));
  return {keys, after_steps};
}

TEST(Schedule, EachHostsTicketsAreConsecutiveInTheOrderThatItsTrainersAskForThem) {
  std::mt19937 generator(1);
  for (int trial = 0; trial < 1000; ++trial) {
    JobConfig config = least_config();
    config.batch_size = 1 + generator() % 9;
    config.batches_per_step = 1 + generator() % 9;
    config.epochs = 1 + generator() % 7;
    config.eval_every = 1 + generator() % 3;
    config.no_eval = !(generator() % 4 != 0);
    config.hosts = static_cast<int>(1 + generator() % 3);
    config.trainers = static_cast<int>(1 + generator() % 3);
    if (generator() % 2 == 0) config.max_steps = 1 + generator() % 12;
    const SplitSizes splits{1 + generator() % 40, generator() % 20, generator() % 20};
    Ticket of_all_hosts = 0;
    for (; config.host < config.hosts; ++config.host) {
      const Schedule schedule(config, splits);
      const auto [keys, after_steps] = walk(schedule, config);
      ASSERT_EQ(keys.size(), schedule.tickets());
      ASSERT_LE(schedule.total_steps(), config.max_steps.value_or(UINT64_MAX));
      for (Ticket ticket = 0; ticket < keys.size(); ++ticket) {
        ASSERT_EQ(schedule.key(ticket), keys[ticket]);
        ASSERT_EQ(schedule.ticket(keys[ticket]), ticket);
      }
      for (std::uint64_t steps = 0; steps < after_steps.size(); ++steps)
        ASSERT_EQ(schedule.ticket_after(steps), after_steps[steps]);
      of_all_hosts += keys.size();
    }
    ASSERT_EQ(of_all_hosts, whole_schedule(config, splits).tickets());
  }
}

TEST(Guarantee2, EachSeedIsUsedOnceAnEpochAndAStepNeverSpansTwo) {
  JobConfig config = least_config();
  config.batch_size = 1024;
  config.batches_per_step = 4;
  config.epochs = 2;
  const Schedule schedule(config, {4097, 3, 2});

  EXPECT_EQ(schedule.total_steps(), 4U);
  EXPECT_EQ(schedule.step(0).seeds, 4096U);
  EXPECT_EQ(schedule.step(1).seeds, 1U);
  EXPECT_EQ(schedule.step(1).batches, 1U);
}

TEST(Schedule, TheRateRisesThroughTheWarmUpAndThenFalls) {
  JobConfig config = least_config();
  config.warmup_steps = 2;
  const auto shares = [&](RateSchedule kind) {
    config.lr_schedule = kind;
    std::vector<double> all(6);
    for (std::size_t step = 0; step < all.size(); ++step)
      all[step] = Schedule(config, {6, 0, 0}).rate_share(step);
    return all;
  };
  EXPECT_THAT(shares(RateSchedule::kConstant), testing::ElementsAre(0.5, 1, 1, 1, 1, 1));
  EXPECT_THAT(shares(RateSchedule::kLinear), testing::ElementsAre(0.5, 1, 1, 0.75, 0.5, 0.25));
  EXPECT_THAT(shares(RateSchedule::kCosine),
              testing::Pointwise(testing::DoubleNear(1e-4),
                                 std::vector{0.5, 1.0, 1.0, 0.8536, 0.5, 0.1464}));
}

TEST(Schedule, ARefitsTicketsFollowTheTestsAndRunOverAllTheSplits) {
  JobConfig config;
  config.batch_size = 4;
  config.batches_per_step = 2;
  config.trainers = 1;
  config.hosts = 2;
  config.epochs = 5;
  config.eval_every = 2;
  config.refit = true;
  std::set<std::pair<std::uint64_t, std::uint64_t>> batches;
  for (config.host = 0; config.host < 2; ++config.host) {
    const Schedule schedule(config, {9, 5, 5});
    for (Ticket ticket = 0; ticket < schedule.tickets(); ++ticket) {
      const BatchKey key = schedule.key(ticket);
      ASSERT_EQ(schedule.ticket(key), ticket);
      ASSERT_EQ(key.phase == Phase::kRefit, ticket >= schedule.first_refit_ticket());
      if (key.phase == Phase::kRefit) batches.emplace(key.epoch, key.index);
    }
  }
  // Ten steps are three epochs of five batches, and one step more.
  EXPECT_EQ(batches.size(), 17U);
  EXPECT_EQ(*batches.rbegin(), (std::pair<std::uint64_t, std::uint64_t>(3, 1)));
}

TEST(Schedule, TheShufflePutsEachSeedInEachPlaceEquallyOften) {
  constexpr std::uint64_t kSeeds = 10;
  constexpr double kExpected = 2000;
  std::vector<double> counts(kSeeds * kSeeds);
  for (std::uint64_t epoch = 0; epoch < kSeeds * 2000; ++epoch) {
    const Permutation order(kSeeds, Random(0, Purpose::kShuffle).at(epoch));
    for (std::size_t place = 0; place < kSeeds; ++place) ++counts[place * kSeeds + order[place]];
  }
  double statistic = 0;
  for (const double count : counts)
    statistic += (count - kExpected) * (count - kExpected) / kExpected;
  // With 81 degrees of freedom, exceeded by chance once in a thousand.
  EXPECT_LT(statistic * (kSeeds - 1) / kSeeds, 126.1);
}

}  // namespace
}  // namespace millrace
