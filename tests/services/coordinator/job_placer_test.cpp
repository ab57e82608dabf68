#include "services/coordinator/job_placer.h"

#include "tests/support/coordinator.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

JobPlacer placed(const std::string& spec, int cores, const std::string& survey = "") {
  return {"job", small_spec(spec), cores, small_survey(survey)};
}

/// The samplers that it orders over a minute in which the trainer waits for this share of the time.
std::vector<int> samplers_ordered(JobPlacer& placer, double waiting) {
  std::vector<int> orders;
  for (int second = 1; second <= 60; ++second) {
    const std::optional<v1::SamplerSet> set = placer.on_progress(parsed<v1::Progress>(fmt::format(
        "seconds: {0} trainers {{ batches: {0}00 stage_seconds {{ key: 'wait' value: {1} }} }} "
        "samplers {{ stage_seconds {{ key: 'sample' value: {2} }} }}",
        second, waiting * second, waiting > 0 ? 8 * second : 0)));
    if (set) orders.push_back(set->devices_size());
  }
  return orders;
}

TEST(JobPlacer, SharesTheCoresAmongTheTrainersAndClaimsThemWithAPortForEachWorker) {
  const JobPlacer placer = placed("trainers: 2 samplers: 3", 8);
  const v1::JobSpec spec = placer.order().spec();
  EXPECT_EQ(spec.threads(), 4);
  EXPECT_EQ(spec.batches_per_step(), 2);
  EXPECT_EQ(spec.queue_slots(), 3 + 2 * 2 + 1);
  EXPECT_EQ(placer.claim().cores, 8);
  EXPECT_EQ(placer.claim().ports, 5);
  EXPECT_EQ(placed("threads: 64", 8).claim().cores, 8);
}

TEST(JobPlacer, TheAgentsChoicesFillOnlyWhatTheUserLeftOpen) {
  const v1::JobSpec spec = placed("", 2, "choices { hidden: 64 dropout: 0.25 }").order().spec();
  EXPECT_EQ(spec.hidden(), 16);
  EXPECT_EQ(spec.dropout(), 0.25);
  EXPECT_THAT(spec.chosen(), testing::ElementsAre("dropout"));
}

TEST(JobPlacer, JobsShareFeaturesOnlyOfOneDatasetAndType) {
  constexpr std::uint64_t kFeatures = std::uint64_t{100'000} * 100 * sizeof(float);
  Ledger ledger;
  const Claim first = placed("", 2).claim();
  ledger.set("first", first);
  EXPECT_EQ(ledger.added_by(first), first.own_bytes);
  const Claim half = placed("feature_dtype: FEATURE_DTYPE_F16", 2).claim();
  EXPECT_EQ(ledger.added_by(half), half.own_bytes + kFeatures / 2);
  const Claim other = placed("", 2, "dataset_identity: 'other'").claim();
  EXPECT_EQ(ledger.added_by(other), other.bytes());
  EXPECT_GT(other.bytes(), other.own_bytes + kFeatures);
}

TEST(JobPlacer, RefusesAJobThatCannotFitOrWantsAGpuWhereThereIsNone) {
  EXPECT_THROW(placed("", 2, "memory_bytes: 1000000").claim(), Error);
  EXPECT_THROW(placed("device: DEVICE_CUDA", 2), Error);
}

TEST(JobPlacer, TimingsSettleAProvisionalOrderButNoHostOfSeveralIsTimed) {
  JobPlacer placer = placed("time_workers: true threads: 1", 8);
  EXPECT_TRUE(placer.order().provisional());
  placer.place_again(parsed<v1::PlacementRequest>("timings { train: 0.01 cpu_sample: 0.025 }"));
  EXPECT_FALSE(placer.order().provisional());
  EXPECT_GE(placer.order().spec().samplers(), 3);
  EXPECT_FALSE(placed("time_workers: true hosts: 2", 8).order().provisional());
}

TEST(JobPlacer, AddsSamplersWhileTrainersWaitUpToItsLimitOrItsPorts) {
  const std::string spec = "samplers: 1 max_samplers: 3 threads: 1";
  JobPlacer starved = placed(spec, 8);
  EXPECT_THAT(samplers_ordered(starved, 0.6), testing::ElementsAre(2, 3));
  EXPECT_EQ(starved.claim().ports, 4);
  JobPlacer short_of_ports = placed(spec, 8, "worker_ports: 3");
  EXPECT_THAT(samplers_ordered(short_of_ports, 0.6), testing::ElementsAre(2));
  JobPlacer fixed = placed("samplers: 1 threads: 1", 8);
  EXPECT_THAT(samplers_ordered(fixed, 0.6), testing::IsEmpty());
  JobPlacer idle = placed("samplers: 3 max_samplers: 3 threads: 1", 8);
  EXPECT_THAT(samplers_ordered(idle, 0), testing::ElementsAre(2, 1));
}

}  // namespace
}  // namespace millrace
