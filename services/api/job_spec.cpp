#include "services/api/job_spec.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include <absl/strings/str_split.h>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "engine/sampling/methods/walks.h"
#include "job/checks.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"
#include "services/api/prediction_spec.h"
#include "services/api/spec_fields.h"

namespace millrace {
namespace {

constexpr std::size_t kMaxSpecBytes = 16 * kKiB;

/// To skip one would run another job than was asked for.
template <class Message>
void refuse_unknown_fields(const Message& message) {
  if (message.unknown_fields().empty()) return;
  fail(Kind::kInvalid,
       "the job sets field {} of {}, which this server's release, {}, does not have. The client is "
       "of another release: upgrade the server, or leave that option out.",
       message.unknown_fields().field(0).number(), std::string(Message::descriptor()->name()),
       version());
}

/// Quick at any size, so it comes first.
void check_message(const v1::JobSpec& spec) {
  if (const std::size_t bytes = spec.ByteSizeLong(); bytes > kMaxSpecBytes) {
    fail(Kind::kInvalid, "the job's spec takes {}, and the limit is {}.", counted(bytes, "byte"),
         commas(kMaxSpecBytes));
  }
  refuse_unknown_fields(spec);
  refuse_unknown_fields(spec.prediction());
  if (spec.has_prediction()) {
    check_prediction_spec(spec);
  } else if (spec.dataset().empty()) {
    fail(Kind::kInvalid, "the job names no dataset.");
  }
  if (spec.has_revision() && (spec.revision() < 1 || spec.revision() > kRevision))
    fail(Kind::kInvalid, "the job's revision is {}, and must be from 1 to {}.", spec.revision(),
         kRevision);
}

void set_devices(const std::vector<Device>& devices,
                 google::protobuf::RepeatedPtrField<std::string>& names) {
  names.Clear();
  for (const Device device : devices) names.Add(name_of(device));
}

/// `defaults` is as in ModelType.
void set_defaults(std::string_view defaults, v1::JobSpec& spec) {
  for (const std::string_view entry : absl::StrSplit(defaults, ' ', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(entry, '=');
    set_words(spec, *find_option(parts.first), absl::StrSplit(parts.second, ','));
  }
}

/// The defaults that a spec states, for the model and the kind of job that `given` has.
v1::JobSpec stated_defaults(const v1::JobSpec& given) {
  v1::JobSpec spec;
  for (const Option& option : options()) {
    if (option.stated && (option.for_predictions || !given.has_prediction()))
      set_words(spec, option, option.get({}));
  }
  set_defaults("hosts=1 min_hosts=1", spec);
  if (given.has_prediction()) return spec;
  if (given.has_model()) spec.set_model(given.model());
  if (!given.has_model() && given.sample_type() == kRandomWalks.name) spec.set_model(kPinSage.name);
  const ModelType& model = *to_config(spec).model;
  set_defaults(model.defaults, spec);
  if (given.defaults() == kGnnLabDefaults && given.revision() != 1)
    set_defaults(model.gnnlab_defaults, spec);
  return spec;
}

}  // namespace

bool is_job_id(std::string_view text) {
  return text.size() == kJobIdDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

std::string source_job(const v1::JobSpec& spec) {
  return spec.init_from_job() ? spec.init_from() : spec.prediction().job_id();
}

bool leaves_architecture_open(const v1::JobSpec& given) {
  return !given.has_model() && given.fanout().empty() && !given.has_hidden() &&
         given.sample_type() != kRandomWalks.name && given.defaults() != kGnnLabDefaults &&
         given.revision() != 1;
}

int layers_for(const v1::JobSpec& given, int usual) {
  if (given.has_layers()) return given.layers();
  if (given.eval_fanout_size() > 1) return given.eval_fanout_size();
  return given.residual() ? 3 : usual;
}

void check_spec(const v1::JobSpec& spec) {
  check_message(spec);
  for (const Option& option : options()) {
    const Words words = get_words(spec, option);
    option.check(words);
    if (option.type == Option::kText && !words.empty())
      check_label(option.flag(), words[0], static_cast<std::size_t>(option.range.most));
  }
  check_constraints(constraints_of(to_config(spec)));
  if (spec.has_prediction()) return;

  v1::JobSpec whole = with_defaults(spec);
  if (leaves_architecture_open(spec)) whole.mutable_fanout()->Resize(layers_for(spec, 2), 1);
  const JobConfig config = to_config(whole);
  // The rest of the architecture may be still to come from the first model.
  const bool architecture_known = spec.init_from().empty() || !spec.chosen().empty();
  // It is checked again with its choices.
  const bool is_open =
      spec.chosen().empty() && spec.defaults() != kGnnLabDefaults && spec.revision() != 1;
  for (const Option& option : options()) {
    const Words words = get_words(spec, option);
    if (is_open && option.needs.may_be_chosen) continue;
    if (!words.empty() && (option.type != Option::kFlag || words[0] != "false") &&
        !option.applies_to(config) && (architecture_known || option.group == Option::kTask))
      fail(Kind::kInvalid, "{} works only with {}.", option.flag(), option.needs.text);
  }
  check_together(config, architecture_known);
}

v1::JobSpec with_defaults(const v1::JobSpec& given) {
  v1::JobSpec spec = stated_defaults(given);
  if (given.has_layers() && given.layers() != spec.fanout_size() && !given.has_prediction()) {
    const std::int32_t last = *spec.fanout().rbegin();
    spec.mutable_fanout()->Assign(&last, &last + 1);
    spec.mutable_fanout()->Resize(given.layers(), last);
  }
  if (given.fanout_size() > 0) spec.clear_fanout();
  if (given.has_max_steps()) spec.set_epochs(std::min(given.max_steps(), kMaxEpochs));
  spec.MergeFrom(given);
  if (!spec.has_batches_per_step() && spec.has_trainers())
    spec.set_batches_per_step(spec.hosts() * spec.trainers());
  return spec;
}

v1::JobSpec resolve_spec(const v1::JobSpec& given, const Placement& placement, int cores,
                         std::uint64_t slot_bytes) {
  v1::JobSpec spec = given;
  spec.set_samplers(std::ssize(placement.samplers));
  spec.set_trainers(std::ssize(placement.trainers));
  spec = with_defaults(spec);
  set_devices(placement.samplers, *spec.mutable_sampler_devices());
  set_devices(placement.trainers, *spec.mutable_trainer_devices());
  spec.mutable_trainer_shares()->Assign(placement.trainer_shares.begin(),
                                        placement.trainer_shares.end());
  if (has_gpu(placement.trainers)) spec.clear_single_gpu();  // The devices say it now.
  if (placement.max_samplers) spec.set_max_samplers(*placement.max_samplers);

  // Like the batches in a step, this must not depend on the samplers, or they would change the
  // model.
  const std::int64_t threads = has_gpu(placement.trainers) ? 1 : cores / spec.trainers();
  if (!spec.has_threads()) spec.set_threads(std::max<std::int64_t>(1, threads));
  // A slot for each worker to hold, a batch ready for each trainer, and where slots are cheap, one
  // for each sampler that may be added.
  constexpr std::uint64_t kSpareSlotBytes = 256 * kMiB;
  const std::int64_t spare = std::clamp(spec.max_samplers() - spec.samplers(), std::int64_t{0},
                                        static_cast<std::int64_t>(kSpareSlotBytes / slot_bytes));
  if (!spec.has_queue_slots())
    spec.set_queue_slots(spec.samplers() + 2 * spec.trainers() + 1 + spare);
  return spec;
}

v1::JobSpec with_same_steps(v1::JobSpec given, const v1::JobSpec& resolved) {
  if (given.has_prediction()) return given;
  given = with_choices(std::move(given), choices_in(resolved));
  given.set_batches_per_step(resolved.batches_per_step());
  if (has_gpu(to_config(resolved).trainer_devices)) {
    given.set_device(v1::DEVICE_CUDA);
    return given;
  }
  if (given.trainer_devices().empty()) given.add_trainer_devices(name_of(kCpu));
  given.set_threads(resolved.threads());
  return given;
}

JobConfig to_config(const v1::JobSpec& spec) {
  JobConfig config;
  for (const Option& option : options()) {
    if (const Words words = get_words(spec, option); !words.empty()) option.write(config, words);
  }
  if (config.eval_fanout.size() == 1)
    config.eval_fanout.resize(config.fanout.size(), config.eval_fanout[0]);
  config.revision = std::max(1, spec.revision());
  config.choices = choices_json(spec);
  return config;
}

void check_request_id(const std::string& id) {
  constexpr std::size_t kLongestRequestId = 128;
  if (id.size() <= kLongestRequestId && std::ranges::all_of(id, absl::ascii_isprint)) return;
  fail(Kind::kInvalid, "the request id is {}, and must be up to {} printable ASCII characters.",
       excerpt(id), kLongestRequestId);
}

}  // namespace millrace
