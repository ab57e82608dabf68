#include "services/api/messages.h"

#include "base/arithmetic.h"
#include "services/api/plain_text.h"
#include "worker/meter.h"

namespace millrace {

v1::FeatureDtype to_message(FeatureType type) {
  if (type == FeatureType::kInt8) return v1::FEATURE_DTYPE_INT8;
  return type == FeatureType::kF16 ? v1::FEATURE_DTYPE_F16 : v1::FEATURE_DTYPE_F32;
}

FeatureType from_message(v1::FeatureDtype type) {
  if (type == v1::FEATURE_DTYPE_INT8) return FeatureType::kInt8;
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
  message.set_task(shape.task->name);
  message.set_encoded_dim(shape.encoded_dim);
  message.set_repeated_edges(shape.repeated_edges);
  message.set_repeated_degree(shape.repeated_degree);
  message.set_valid_links(shape.listed_links[0]);
  message.set_test_links(shape.listed_links[1]);
  if (shape.typed.typed()) message.set_topology(to_json(shape.typed));
  return message;
}

DatasetShape from_message(const v1::DatasetShape& shape) {
  const Task* const task = find_task(shape.task());  // A job that has no plan yet has none.
  return {.nodes = shape.nodes(),
          .edges = shape.edges(),
          .feature_dim = shape.feature_dim(),
          .classes = shape.classes(),
          .splits = {shape.train_nodes(), shape.valid_nodes(), shape.test_nodes()},
          .feature_type = from_message(shape.feature_dtype()),
          .task = task ? task : &kClassification,
          .encoded_dim = shape.encoded_dim(),
          .repeated_edges = shape.repeated_edges(),
          .repeated_degree = shape.repeated_degree(),
          .typed = parse_topology(shape.topology()).value_or(Topology()),
          .listed_links = {shape.valid_links(), shape.test_links()}};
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

v1::GpuList as_if_idle(v1::GpuList list) {
  for (v1::Gpu& gpu : *list.mutable_gpus()) {
    gpu.set_taken(false);
    gpu.set_free_bytes(gpu.total_bytes());
  }
  return list;
}

v1::Failure to_message(const Error& error) {
  v1::Failure failure;
  if (error.kind() == Kind::kInvalid) failure.set_kind(v1::Failure::KIND_INVALID);
  if (error.kind() == Kind::kNoRoom) failure.set_kind(v1::Failure::KIND_NO_ROOM);
  if (error.kind() == Kind::kDenied) failure.set_kind(v1::Failure::KIND_DENIED);
  if (error.kind() == Kind::kDiskFull) failure.set_kind(v1::Failure::KIND_DISK_FULL);
  failure.set_message(plain_text(error.what(), 16 * kKiB));
  return failure;
}

Error from_message(const v1::Failure& failure) {
  Kind kind = Kind::kFailed;
  if (failure.kind() == v1::Failure::KIND_INVALID) kind = Kind::kInvalid;
  if (failure.kind() == v1::Failure::KIND_NO_ROOM) kind = Kind::kNoRoom;
  if (failure.kind() == v1::Failure::KIND_DENIED) kind = Kind::kDenied;
  if (failure.kind() == v1::Failure::KIND_DISK_FULL) kind = Kind::kDiskFull;
  return {kind, failure.message()};
}

v1::Epoch to_message(const EpochReport& report) {
  v1::Epoch epoch;
  epoch.set_epoch(report.epoch);
  epoch.set_steps(report.steps);
  epoch.set_train_loss(report.train_loss);
  if (report.train_accuracy) epoch.set_train_accuracy(*report.train_accuracy);
  if (const auto loss = report.valid[kLoss]) epoch.set_valid_loss(*loss);
  if (const auto accuracy = report.valid[kAccuracy]) epoch.set_valid_accuracy(*accuracy);
  *epoch.mutable_valid_measures() = by_name<MetricMap>(report.valid);
  epoch.set_best(report.best);
  epoch.set_seconds(report.seconds);
  epoch.set_stops_early(report.stops_early);
  return epoch;
}

v1::SavedModel to_message(const SavedModel& saved) {
  v1::SavedModel model;
  model.set_epoch(saved.epoch);
  model.set_steps(saved.steps);
  if (const auto accuracy = saved.valid[kAccuracy]) model.set_valid_accuracy(*accuracy);
  *model.mutable_valid_measures() = by_name<MetricMap>(saved.valid);
  *model.mutable_valid_baseline() = by_name<MetricMap>(saved.baseline.metrics);
  *model.mutable_valid_adamic_adar() = by_name<MetricMap>(saved.baseline.adamic_adar);
  if (const auto beats = saved.baseline.beaten_by(saved.valid)) model.set_beats_baseline(*beats);
  return model;
}

Metrics from_message(const MetricMap& metrics) {
  Metrics known;
  for (std::size_t i = 0; i < known.size(); ++i) {
    if (metrics.contains(kMetricNames.at(i))) known.at(i) = metrics.at(kMetricNames.at(i));
  }
  return known;
}

v1::Fault make_fault(const std::string& reason, v1::Fault::Cause cause) {
  v1::Fault fault;
  fault.set_reason(plain_text(reason, 4 * kKiB));
  fault.set_cause(cause);
  return fault;
}

void add_items(std::span<const PlanItem> items,
               google::protobuf::RepeatedPtrField<v1::Plan::Item>& to) {
  for (const PlanItem& item : items) {
    v1::Plan::Item& added = *to.Add();
    added.set_name(item.name);
    added.set_bytes(item.bytes);
    added.set_detail(item.detail);
  }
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
  for (const auto& [stage, seconds] : work.stage_seconds())
    (*sum.mutable_stage_seconds())[stage] += seconds;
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

double total_seconds(const v1::Work& work) {
  double total = 0;
  for (const auto& [stage, seconds] : work.stage_seconds()) total += seconds;
  return total;
}

std::optional<std::string_view> limiting_side(const v1::Progress& progress) {
  const v1::Work& work = progress.trainers();
  if (work.batches() == 0) return std::nullopt;
  const auto waiting = [](const v1::Work& side) {
    return seconds_in(side, kStageNames[kWait]) / std::max(total_seconds(side), 1e-9);
  };
  // Trainers also wait while the samplers start, or for a slow one, and more would not help then.
  return waiting(work) > 0.1 && waiting(work) > waiting(progress.samplers()) &&
                 waiting(progress.samplers()) < 0.5
             ? "samplers"
             : "trainers";
}

}  // namespace millrace
