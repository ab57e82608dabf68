#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "engine/dataset/shape.h"
#include "engine/tasks/metrics.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// A job's plan and events in words, for terminals and logs. Each text is whole lines.

/// A line with a title in the margin.
template <class... Args>
std::string row(std::string_view title, fmt::format_string<Args...> format, Args&&... args) {
  return fmt::format("{:<10}{}\n", title, fmt::format(format, std::forward<Args>(args)...));
}

/// "81.5%".
std::string percent(double share);

/// "2,708 rows of classes".
std::string predictions_text(const v1::Predictions& written);

/// "2,708 nodes, 10,556 edges, ..." and the splits, as two rows.
std::string shape_text(const DatasetShape& shape);

std::string plan_text(const v1::JobSpec& spec, const v1::Plan& plan);

/// Tells a job's events, in their order, each with the options of its own attempt.
class EventFormatter {
 public:
  std::string format(const v1::JobEvent& event, const v1::Job& job);

 private:
  std::optional<v1::JobSpec> spec_;
};

/// "81.2%" for an accuracy, and "0.8123" for any other.
std::string value_text(Metric metric, double value);

/// ` for "fraud"`, if the metric is about the positive one of two classes.
std::string for_positive(Metric metric, const std::string& positive_class);

/// The metric that a job selects its epochs by, once it has a plan.
Metric leading_metric(const v1::Job& job);

/// "test accuracy 81.2%", or the same of the validation, if the job's model has either.
std::optional<std::string> score_text(const v1::Job& job);

/// A row for each metric of the job's model, with the trivial baseline's beside it.
std::string scores_text(const v1::Job& job);

}  // namespace millrace
