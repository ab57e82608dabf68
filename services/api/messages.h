#pragma once

#include <optional>
#include <string>

#include "artifacts/reports.h"
#include "base/error.h"
#include "engine/dataset/shape.h"
#include "engine/gpu/device.h"
#include "millrace/v1/node_service.pb.h"
#include "plan/plan_item.h"

namespace millrace {

// Plain structs to messages and back.
v1::FeatureDtype to_message(FeatureType type);
FeatureType from_message(v1::FeatureDtype type);
v1::DatasetShape to_message(const DatasetShape& shape);
DatasetShape from_message(const v1::DatasetShape& shape);
v1::Gpu to_message(const Gpu& gpu);
v1::GpuList to_message(const GpuList& list);
GpuList from_message(const v1::GpuList& list);
v1::Failure to_message(const Error& error);
Error from_message(const v1::Failure& failure);

v1::Epoch to_message(const EpochReport& report);
v1::SavedModel to_message(const SavedModel& saved);

using MetricMap = google::protobuf::Map<std::string, double>;
Metrics from_message(const MetricMap& metrics);

v1::Fault make_fault(const std::string& reason,
                     v1::Fault::Cause cause = v1::Fault::CAUSE_UNSPECIFIED);

/// The GPUs as they would be if nothing were using them.
v1::GpuList as_if_idle(v1::GpuList list);

void add_items(std::span<const PlanItem> items,
               google::protobuf::RepeatedPtrField<v1::Plan::Item>& to);
void add_work(const v1::Work& work, v1::Work& sum);

/// The share of the reads that the cache served. Nothing where there is no cache.
std::optional<double> hit_rate(const v1::Work& work);

/// The seconds that `work` spent in a stage.
double seconds_in(const v1::Work& work, std::string_view stage);

double total_seconds(const v1::Work& work);

/// "samplers" or "trainers", as `limited_by` in docs/commands.md. Nothing before the first batch.
std::optional<std::string_view> limiting_side(const v1::Progress& progress);

}  // namespace millrace
