#include "services/common/messages.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace millrace {
namespace {

/// The state that `event` leads to from `state`, or JOB_STATE_UNSPECIFIED if it cannot happen
/// there.
v1::JobState next_state(v1::JobState state, const v1::JobEvent& event) {
  constexpr v1::JobState kIllegal = v1::JOB_STATE_UNSPECIFIED;
  if (is_final(state)) return kIllegal;
  switch (event.event_case()) {
    case v1::JobEvent::kPlanned:
      return state == v1::JOB_STATE_QUEUED ? v1::JOB_STATE_LOADING : kIllegal;
    case v1::JobEvent::kLoaded:
      return state == v1::JOB_STATE_LOADING ? v1::JOB_STATE_RUNNING : kIllegal;
    case v1::JobEvent::kPlaced:
      return state == v1::JOB_STATE_LOADING ? state : kIllegal;
    case v1::JobEvent::kRebalanced:
    case v1::JobEvent::kEpoch:
    case v1::JobEvent::kSaved:
      return state == v1::JOB_STATE_RUNNING ? state : kIllegal;
    case v1::JobEvent::kEnded: {
      const v1::JobState end = event.ended().state();
      const bool earned = end != v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_RUNNING;
      return is_final(end) && earned ? end : kIllegal;
    }
    default:
      return state;
  }
}

}  // namespace

v1::FeatureDtype to_message(FeatureType type) {
  return type == FeatureType::kF16 ? v1::FEATURE_DTYPE_F16 : v1::FEATURE_DTYPE_F32;
}

FeatureType from_message(v1::FeatureDtype type) {
  return type == v1::FEATURE_DTYPE_F16 ? FeatureType::kF16 : FeatureType::kF32;
}

v1::DatasetShape to_message(const DatasetShape& shape) {
  v1::DatasetShape message;
  message.set_nodes(shape.nodes);
  message.set_edges(shape.edges);
  message.set_feature_dim(shape.feature_dim);
  message.set_classes(shape.classes);
  message.set_train_nodes(shape.splits[kTrainSplit]);
  message.set_valid_nodes(shape.splits[kValidSplit]);
  message.set_test_nodes(shape.splits[kTestSplit]);
  message.set_feature_dtype(to_message(shape.feature_type));
  return message;
}

DatasetShape from_message(const v1::DatasetShape& shape) {
  return {.nodes = shape.nodes(),
          .edges = shape.edges(),
          .feature_dim = shape.feature_dim(),
          .classes = shape.classes(),
          .splits = {shape.train_nodes(), shape.valid_nodes(), shape.test_nodes()},
          .feature_type = from_message(shape.feature_dtype())};
}

Precision from_message(v1::Precision precision) {
  if (precision == v1::PRECISION_TF32) return Precision::kTf32;
  return precision == v1::PRECISION_BF16 ? Precision::kBf16 : Precision::kF32;
}

v1::Gpu to_message(const Gpu& gpu) {
  v1::Gpu message;
  message.set_device(name_of(gpu.device));
  message.set_name(gpu.name);
  message.set_total_bytes(gpu.total_bytes);
  message.set_free_bytes(gpu.free_bytes);
  message.set_taken(gpu.taken);
  return message;
}

v1::GpuList to_message(const GpuList& list) {
  v1::GpuList message;
  for (const Gpu& gpu : list.gpus) *message.add_gpus() = to_message(gpu);
  message.set_why_none(list.why_none);
  return message;
}

GpuList from_message(const v1::GpuList& list) {
  GpuList result{{}, list.why_none()};
  for (const v1::Gpu& gpu : list.gpus()) {
    result.gpus.push_back({parse_device(gpu.device(), "the node's list"), gpu.name(), "",
                           gpu.total_bytes(), gpu.free_bytes(), gpu.taken()});
  }
  return result;
}

v1::Failure to_message(const Error& error) {
  v1::Failure failure;
  if (error.kind() == Kind::kInvalid) failure.set_kind(v1::Failure::KIND_INVALID);
  if (error.kind() == Kind::kNoRoom) failure.set_kind(v1::Failure::KIND_NO_ROOM);
  failure.set_message(error.what());
  return failure;
}

Error from_message(const v1::Failure& failure) {
  Kind kind = Kind::kFailed;
  if (failure.kind() == v1::Failure::KIND_INVALID) kind = Kind::kInvalid;
  if (failure.kind() == v1::Failure::KIND_NO_ROOM) kind = Kind::kNoRoom;
  return {kind, failure.message()};
}

bool is_final(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

std::string name_of(v1::JobState state) {
  return absl::AsciiStrToLower(v1::JobState_Name(state)).substr(std::size("JOB_STATE_") - 1);
}

v1::JobEvent ending_with(const Error& error) {
  v1::JobEvent event;
  const bool cancelled = error.kind() == Kind::kCancelled;
  event.mutable_ended()->set_state(cancelled ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_FAILED);
  if (!cancelled) *event.mutable_ended()->mutable_failure() = to_message(error);
  return event;
}

bool apply_event(const v1::JobEvent& event, v1::Job& job) {
  const v1::JobState state = next_state(job.state(), event);
  if (state == v1::JOB_STATE_UNSPECIFIED) return false;
  job.set_state(state);
  if (event.has_planned()) {
    *job.mutable_plan() = event.planned();
    job.mutable_warnings()->MergeFrom(event.planned().warnings());
  }
  if (event.has_placed()) {
    *job.mutable_spec() = event.placed().spec();
    *job.mutable_plan() = event.placed().plan();
  }
  if (event.has_rebalanced()) {
    job.set_rebalances(job.rebalances() + 1);
    auto& processes = *job.mutable_processes();
    const auto retired = [&](const v1::Process& process) {
      return process.role() == "sampler" && process.rank() >= event.rebalanced().samplers();
    };
    processes.erase(std::ranges::remove_if(processes, retired).begin(), processes.end());
  }
  if (event.has_process()) *job.add_processes() = event.process();
  if (event.has_warning()) job.add_warnings(event.warning());
  if (event.has_saved()) *job.mutable_model() = event.saved();
  if (event.ended().has_failure()) *job.mutable_failure() = event.ended().failure();
  return true;
}

void add_work(const v1::Work& work, v1::Work& sum) {
  sum.set_batches(sum.batches() + work.batches());
  sum.set_seeds(sum.seeds() + work.seeds());
  sum.set_edges(sum.edges() + work.edges());
  sum.set_feature_bytes(sum.feature_bytes() + work.feature_bytes());
  sum.set_train_batches(sum.train_batches() + work.train_batches());
  sum.set_train_edges(sum.train_edges() + work.train_edges());
  sum.set_cache_hits(sum.cache_hits() + work.cache_hits());
  sum.set_cache_misses(sum.cache_misses() + work.cache_misses());
  sum.set_moved_bytes(sum.moved_bytes() + work.moved_bytes());
  for (const auto& [stage, seconds] : work.stage_seconds()) {
    (*sum.mutable_stage_seconds())[stage] += seconds;
  }
}

std::optional<double> hit_rate(const v1::Work& work) {
  const std::uint64_t reads = work.cache_hits() + work.cache_misses();
  if (reads == 0) return std::nullopt;
  return static_cast<double>(work.cache_hits()) / static_cast<double>(reads);
}

double seconds_in(const v1::Work& work, std::string_view stage) {
  const auto found = work.stage_seconds().find(stage);
  return found == work.stage_seconds().end() ? 0 : found->second;
}

}  // namespace millrace
