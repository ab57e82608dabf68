#include "services/api/job_spec.h"

#include <map>

#include "services/api/spec_fields.h"
#include "tests/support/errors.h"
#include "tests/support/messages.h"

namespace millrace {
namespace {

v1::JobSpec spec_of(const std::string& fields) {
  auto spec = parsed<v1::JobSpec>("dataset: '/data' out_dir: '/out'");
  spec.MergeFrom(parsed<v1::JobSpec>(fields));
  return spec;
}

/// On a host without GPUs.
v1::JobSpec resolve_spec(const v1::JobSpec& given, int cores, std::uint64_t slot_bytes = kMiB) {
  check_spec(given);
  const auto roomy = [](const Placement& /*placement*/) { return MemoryPressure::kNone; };
  return resolve_spec(given, place(constraints_of(to_config(given)), {}, {}, {cores, {}}, roomy),
                      cores, slot_bytes);
}

TEST(JobSpec, TheQueueHasSpareSlotsForSamplersThatMayComeUnlessSlotsAreLarge) {
  EXPECT_EQ(resolve_spec(spec_of("samplers: 1"), 8).queue_slots(), 4);
  EXPECT_EQ(resolve_spec(spec_of(""), 8).queue_slots(), 4 + 7);
  EXPECT_EQ(resolve_spec(spec_of(""), 8, 100 * kMiB).queue_slots(), 4 + 2);
}

TEST(JobSpec, ASettledSpecCanBeSubmittedAgain) {
  const v1::JobSpec settled = resolve_spec(spec_of("trainers: 2"), 8);
  EXPECT_EQ(resolve_spec(settled, 8).DebugString(), settled.DebugString());
}

TEST(JobSpec, WhatDecidesTheModelDoesNotDependOnTheSamplers) {
  for (const std::string samplers : {"1", "7"}) {
    const v1::JobSpec spec = resolve_spec(spec_of("trainers: 3 samplers: " + samplers), 16);
    EXPECT_EQ(spec.threads(), 5);
    EXPECT_EQ(spec.batches_per_step(), 3);
  }
}

TEST(JobSpec, WhatIsGivenReplacesTheDefaultEvenWhenItIsZero) {
  const v1::JobSpec spec = resolve_spec(spec_of("dropout: 0 fanout: 4"), 1);
  EXPECT_EQ(spec.dropout(), 0);
  EXPECT_THAT(spec.fanout(), testing::ElementsAre(4));
}

TEST(JobSpec, MaxStepsAloneIsNotCutShortByTheDefaultEpochs) {
  EXPECT_EQ(resolve_spec(spec_of("max_steps: 500"), 1).epochs(), 500);
  EXPECT_EQ(resolve_spec(spec_of("max_steps: 500 epochs: 2"), 1).epochs(), 2);
}

TEST(JobSpec, HasAFieldForEachOptionThatCarriesItsValuesAndOnlyTheServersBesides) {
  std::set<std::string_view> others;
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i)
    others.insert(v1::JobSpec::descriptor()->field(i)->name());
  for (const Option& option : options()) {
    others.erase(option.key);
    EXPECT_EQ(field_of(option).is_repeated(), option.is_list) << option.key;
    // Or a 0 that a user gives would become the default.
    const Words usual = option.read({});
    if (!option.is_list && option.type <= Option::kNumber && usual != Words{"0"} &&
        usual != Words{"false"}) {
      EXPECT_TRUE(field_of(option).has_presence()) << option.key;
    }
    const std::array<Words, 6> by_type{{{"true"}, {"3"}, {"0.25"}, {}, {"cuda:1"}, {"a \"text\""}}};
    Words words =
        option.type == Option::kName ? Words{option.names.back()} : by_type.at(option.type);
    if (option.is_list) words.resize(3, words[0]);
    v1::JobSpec spec;
    set_words(spec, option, words);
    EXPECT_EQ(option.get(to_config(spec)), words) << option.key;
  }
  EXPECT_THAT(others, testing::ElementsAre("chosen", "init_from_job", "prediction", "revision"));
}

TEST(JobSpec, AnUnusableValueIsRefusedByItsFlag) {
  for (const auto& [fields, flag] : std::map<std::string, std::string>{
           {"learning_rate: nan", "--lr"},
           {"learning_rate: 0", "--lr"},
           {"dropout: 1", "--dropout"},
           {"weight_decay: inf", "--weight-decay"},
           {"batch_size: 0", "--batch-size"},
           {"queue_slots: 1000000000", "--queue-slots"},
           {"trainers: -1", "--trainers"},
           {"fanout: [5, 0]", "--fanout"},
           {"fanout: 1000000", "--fanout"},
           {"model: 'transformer'", "--model"},
           {"dataset: 'two\\nlines'", "control characters"},
           {"cache_percentage: 10", "0.1 is a tenth"},
           {"cache_percentage: nan", "--cache-percentage"},
           {"cache_policy: 'lru'", "--cache-policy"},
           {"presample_epochs: -1", "--presample-epoch"},
           {"sampler_devices: 'gpu0'", "--sampler-devices"},
           {"trainer_devices: 'cuda:-1'", "--trainer-devices"},
           {"trainers: 3 trainer_devices: ['0', '1']", "one for each"},
           {"samplers: 1 sampler_devices: ['0', '1']", "names 2 devices"},
           {"samplers: 3 max_samplers: 2", "--max-samplers"},

           {"device: DEVICE_CPU sampler_devices: '0'", "--device is cpu"},
           {"device: DEVICE_CUDA trainer_devices: 'cpu'", "--device is cuda"},
           {"device: 9", "device"}}) {
    const v1::JobSpec spec = spec_of(fields);
    EXPECT_TRUE(throws(Kind::kInvalid, [&] { resolve_spec(spec, 1); }, {flag})) << fields;
  }
}

}  // namespace
}  // namespace millrace
