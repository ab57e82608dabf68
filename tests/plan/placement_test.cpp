#include "plan/placement.h"

#include <fmt/ranges.h>

#include <random>
#include <set>

#include "plan/gpu_plan.h"
#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/sizes.h"

namespace millrace {
namespace {

using testing::HasSubstr;

constexpr double kMs = 1e-3;

/// "samplers > trainers", with the CPU as c: "c c > 0 1".
std::string text_of(const Placement& placement) {
  const auto list = [](const std::vector<Device>& devices) {
    std::vector<std::string> names;
    names.reserve(devices.size());
    for (const Device device : devices)
      names.push_back(device.is_gpu() ? std::to_string(device.gpu) : "c");
    return fmt::to_string(fmt::join(names, " "));
  };
  return list(placement.samplers) + " > " + list(placement.trainers);
}

/// papers100M: 7.4 GB of graph and 57 GB of features.
class Placements : public testing::Test {
 protected:
  Placements() {
    config.fanout = {10, 10, 10};
    config.batch_size = 1024;
    config.hidden = 256;
  }

  void set_host(int cores, const std::vector<std::uint64_t>& free_gigabytes) {
    host = {cores, {{}, free_gigabytes.empty() ? "this host has no NVIDIA driver." : ""}};
    for (const std::uint64_t size : free_gigabytes) {
      const Device device{static_cast<int>(host.gpus.gpus.size())};
      host.gpus.gpus.push_back({device, "card", "", 80 * kGB, size * kGB});
    }
  }

  Placement guess() const { return place(constraints, config, dataset, host, pressure); }

  Placement timed(double train, double cpu_sample, std::optional<double> gpu_sample) const {
    StageTimes times{train * kMs, cpu_sample * kMs, {}};
    if (gpu_sample) times.gpu_sample = *gpu_sample * kMs;
    return place(constraints, config, dataset, host, pressure, times);
  }

  PlacementConstraints constraints;
  JobConfig config = least_config();
  DatasetShape dataset{111'059'956, 1'615'685'872, 128, 172, {1'207'179, 125'265, 214'338}};
  Host host;
  PressureOf pressure = [](const Placement& /*placement*/) { return MemoryPressure::kNone; };
};

TEST_F(Placements, FollowTheTable) {
  const std::vector<std::uint64_t> eight(8, 80);
  struct Row {
    int cores;
    std::vector<std::uint64_t> gpus;
    double train, cpu_sample, gpu_sample;
    const char* expected;
  };
  for (const Row& row : std::vector<Row>{
           // No GPU: samplers for the trainer's pace, within the cores.
           {8, {}, 300, 20, 0, "c > c"},
           {8, {}, 10, 20, 0, "c c c > c"},
           {2, {}, 1, 20, 0, "c c > c"},
           // One GPU: the cores if they can keep up, and else it is shared.
           {16, {80}, 5, 20, 1, "c c c c c > 0"},
           {4, {80}, 2, 20, 1, "0 > 0"},
           // Two.
           {16, {80, 80}, 10, 20, 1, "c c c c c > 0 1"},
           {4, {80, 80}, 2, 20, 1, "0 1 > 0 1"},
           // Eight.
           {8, eight, 7, 50, 1, "0 1 2 3 4 5 6 7 > 0 1 2 3 4 5 6 7"},
           {64, eight, 20, 10, 1, "c c c c c > 0 1 2 3 4 5 6 7"},
           {16, {80, 1, 40}, 10, 20, 1, "c c c c > 0 2"},  // Too full for anything.
           // A graph that fits no GPU is read from the host, if that still beats the cores.
           {4, {7, 7}, 4, 20, 3, "0 1 > 0 1"},
           {16, {7, 7}, 10, 20, 30, "c c c c c > 0 1"},
       }) {
    set_host(row.cores, row.gpus);
    const auto gpu_sample = row.gpus.empty() ? std::nullopt : std::optional(row.gpu_sample);
    EXPECT_EQ(text_of(timed(row.train, row.cpu_sample, gpu_sample)), row.expected);
  }
}

TEST_F(Placements, GiveSamplersTheGpusThatTheTrainersLeaveAndTheSmallestThatHoldTheGraph) {
  set_host(8, std::vector<std::uint64_t>(8, 80));
  constraints.trainers = 6;
  EXPECT_EQ(text_of(timed(3, 50, 1)), "0 1 > 2 3 4 5 6 7");
  constraints.trainers = 2;
  set_host(4, {80, 16, 40});
  EXPECT_EQ(text_of(timed(2, 20, 1)), "1 > 0 2");
  set_host(4, {80, 7, 40});
  EXPECT_EQ(text_of(timed(2, 20, 1)), "2 > 0 1");
}

TEST_F(Placements, GiveAGpuThatAlsoSamplesASmallerShareOfTheSameStep) {
  struct Row {
    std::vector<std::uint64_t> gpus;
    std::vector<Device> named_samplers;
    std::uint64_t step;
    double gpu_sample;
    const char* expected;
  };
  for (const Row& row : std::vector<Row>{
           {{80, 80, 80}, {{0}}, 9, 1, "0 > 0 1 2 in 1 4 4"},
           {{80, 80, 80}, {{0}}, 9, 0.2, "0 > 0 1 2 in 3 3 3"},
           {{80, 80, 80}, {{0}, {2}}, 8, 1.5, "0 2 > 0 1 2 in 2 4 2"},
           {{80, 80, 80}, {{0}}, 3, 1, "0 > 0 1 2 in "},  // No batch is left to move.
           {{7, 80, 7}, {}, 9, 1, "1 > 0 1 2 in 4 1 4"},  // Only one holds the graph.
           {{80, 80, 80}, {}, 9, 1, "0 1 2 > 0 1 2 in "},
       }) {
    set_host(4, row.gpus);
    constraints.trainers = 3;
    constraints.sampler_devices = row.named_samplers;
    constraints.batches_per_step = row.step;
    const Placement placed = timed(4, 40, row.gpu_sample);
    EXPECT_EQ(fmt::format("{} in {}", text_of(placed), fmt::join(placed.trainer_shares, " ")),
              row.expected);
    EXPECT_EQ(placed.batches_per_step, row.step);
  }
  constraints.trainer_shares = {1, 2, 3};
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"--trainers 3 --batches-per-step 6"}));
}

TEST_F(Placements, HaveAStepThatFollowsTheVisibleGpusOrTheTrainersThatAreAskedFor) {
  set_host(8, std::vector<std::uint64_t>(4, 80));
  EXPECT_EQ(guess().batches_per_step, 4U);
  host.gpus.gpus[0].taken = true;
  EXPECT_EQ(guess().batches_per_step, 4U);
  EXPECT_EQ(guess().trainers.size(), 2U) << "three would need two rounds as well";
  constraints.sampler_devices = {{1}};
  EXPECT_EQ(guess().batches_per_step, 3U);
  constraints.trainers = 1;
  EXPECT_EQ(guess().batches_per_step, 1U);
  constraints.batches_per_step = 7;
  EXPECT_EQ(guess().batches_per_step, 7U);
}

TEST_F(Placements, WithoutAGpuTheDefaultIsOneOfEachUntimedAndSaysWhy) {
  set_host(8, {});
  EXPECT_EQ(text_of(guess()), "c > c");
  EXPECT_FALSE(guess().provisional);
  EXPECT_EQ(guess().max_samplers, 8);
  EXPECT_THAT(guess().reason, HasSubstr("no NVIDIA driver"));
  constraints.timed = true;
  EXPECT_TRUE(guess().provisional);
  constraints.samplers = 3;
  EXPECT_FALSE(guess().provisional || guess().max_samplers);
  constraints.device = DeviceChoice::kCuda;
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"--device is cuda", "no NVIDIA driver"}));
}

TEST_F(Placements, WithGpusTheDefaultIsTimedFirstAndGivesItsReason) {
  set_host(4, {80, 16});
  EXPECT_TRUE(guess().provisional);
  EXPECT_EQ(text_of(guess()), "c c > 0 1");
  constraints.trainers = 1;
  EXPECT_EQ(guess().trial_sampler, Device{1});
  const Placement chosen = timed(2, 20, 1);
  EXPECT_FALSE(chosen.provisional);
  EXPECT_EQ(chosen.reason,
            "a batch takes 2.00 ms to train, and to sample 20 ms on a core or 1.00 ms on a GPU.\n"
            "Predicted: 500 batches a second with samplers on their own GPUs, 150 with samplers on "
            "CPU cores, 333 with shared GPUs.");
  EXPECT_EQ(text_of(timed(2, 20, std::nullopt)), "c c c > 0") << "the graph could not be pinned";
}

TEST_F(Placements, KeepWhatTheUserFixed) {
  set_host(8, std::vector<std::uint64_t>(4, 80));
  const auto with = [&](const PlacementConstraints& given) {
    constraints = given;
    return text_of(guess().provisional ? timed(2, 20, 1) : guess());
  };
  PlacementConstraints given;
  given.trainers = 2;
  EXPECT_EQ(with(given), "0 > 1 2");
  given.samplers = 3;
  EXPECT_EQ(with(given), "c c c > 0 1");
  given.sampler_devices = {{3}, kCpu};
  EXPECT_EQ(with(given), "3 c 3 > 0 1");
  given.trainer_devices = {{3}, {1}};
  EXPECT_EQ(with(given), "3 c 3 > 3 1");
  EXPECT_FALSE(guess().provisional);
  given = {};
  given.sampler_devices = {kCpu};
  EXPECT_EQ(with(given), "c c c c > 0 1 2 3");
  given = {};
  given.single_gpu = true;
  EXPECT_EQ(with(given), "0 > 0");
  given = {};
  given.device = DeviceChoice::kCpuOnly;
  EXPECT_EQ(with(given), "c > c");
}

TEST_F(Placements, TakeNoGpuThatAStepOrAnEpochHasNoBatchFor) {
  set_host(64, std::vector<std::uint64_t>(8, 80));
  constraints.batches_per_step = 10;  // Five trainers need two rounds, as would eight.
  EXPECT_EQ(timed(20, 1, 1).trainers.size(), 5U);
  constraints.batches_per_step.reset();
  dataset.splits[kTrainSplit] = 2000;
  EXPECT_EQ(guess().trainers.size(), 2U);
}

TEST_F(Placements, ThatCannotBeAreRefusedWithTheFlagThatHelps) {
  constraints.trainers = 2;
  constraints.single_gpu = true;
  set_host(8, {80, 80});
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"--single-gpu"}));
  constraints.single_gpu = false;
  set_host(8, {80, 1});
  constraints.trainers = 3;
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"has 2 free", "--batches-per-step 3"}));
  constraints.trainers = 2;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { guess(); },
                     {"on cuda:1 (card)", "1 GB of its 80 GB", "lower --trainers", "nvidia-smi"}));
  constraints.trainer_devices = {{0}, {0}};
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"names a GPU twice"}));
  constraints.trainer_devices = {{0}, kCpu};
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"both the CPU and a GPU"}));
  constraints.trainer_devices = {{0}, {2}};
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { guess(); }, {"no cuda:2", "CUDA_VISIBLE_DEVICES"}));
  constraints.trainer_devices = {{0}, {1}};
  host.gpus.gpus[0].taken = host.gpus.gpus[1].taken = true;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { guess(); }, {"cuda:0", "another Millrace job"}));
  constraints = {};
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { guess(); }, {"every GPU", "--device cpu"}));
}

TEST_F(Placements, NeverGiveAGpuToTwoRanksOrTwoJobsNorLetATimingChangeTheStepAndAlwaysFit) {
  std::mt19937 generator(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::uint64_t> sizes(1 + generator() % 8);
    for (std::uint64_t& size : sizes) size = generator() % 30;
    sizes.back() = 80;
    set_host(1 + static_cast<int>(generator() % 32), sizes);
    for (Gpu& gpu : std::span(host.gpus.gpus).first(sizes.size() - 1))
      gpu.taken = generator() % 4 == 0;
    const auto time = [&] { return 1 + static_cast<double>(generator() % 30); };
    const Placement placement = timed(time(), time(), time());
    SCOPED_TRACE(text_of(placement));
    ASSERT_EQ(std::set(placement.trainers.begin(), placement.trainers.end()).size(),
              placement.trainers.size());
    ASSERT_EQ(placement.trainers.size(), guess().trainers.size());
    ASSERT_EQ(placement.batches_per_step, sizes.size());
    JobConfig placed = config;
    placed.trainer_devices = placement.trainers;
    placed.trainers = static_cast<int>(placement.trainers.size());
    placed.sampler_devices = placement.samplers;
    for (const GpuPlan& plan : plan_gpus(placed, dataset, host.gpus)) ASSERT_FALSE(plan.gpu.taken);
  }
}

TEST_F(Placements, AnotherSamplerGoesOnAFreeGpuThenOnCoresWhileThereIsRoom) {
  set_host(4, {80, 80, 80, 80});
  host.gpus.gpus[2].taken = true;
  Placement now{{{0}}, {{1}}, 8, ""};
  std::optional<StageTimes> times;
  const auto grow = [&] {
    while (const auto device =
               place_another_sampler(constraints, config, dataset, host, pressure, times, now))
      now.samplers.push_back(*device);
    return text_of(now);
  };
  std::size_t room = 3;
  pressure = [&](const Placement& grown) {
    return grown.samplers.size() > room ? MemoryPressure::kNoRoom : MemoryPressure::kNone;
  };
  EXPECT_EQ(grow(), "1 3 c > 0");
  room = 100;
  EXPECT_EQ(grow(), "1 3 c c c > 0");

  now.samplers = {kCpu};
  times = {.train = 1, .cpu_sample = 2, .gpu_sample = 3};
  EXPECT_EQ(grow(), "c c c > 0") << "a slower GPU would hold the cores back";
}

TEST_F(Placements, TakeOnlyTheWorkersThatLeaveTheDataInMemory) {
  set_host(16, std::vector<std::uint64_t>(8, 80));
  pressure = [](const Placement& placement) {
    const std::size_t workers = placement.trainers.size() + placement.samplers.size();
    return workers > 4 || has_gpu(placement.samplers) ? MemoryPressure::kFeaturesMapped
                                                      : MemoryPressure::kNone;
  };
  EXPECT_EQ(text_of(guess()), "c > 0 1 2");
  EXPECT_EQ(text_of(timed(2, 20, 1)), "c > 0 1 2");
  pressure = [](const Placement& /*placement*/) { return MemoryPressure::kNoRoom; };
  EXPECT_EQ(text_of(guess()), "c > 0") << "the smallest is the one to refuse";
}

}  // namespace
}  // namespace millrace
