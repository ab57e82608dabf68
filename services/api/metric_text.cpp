#include "services/api/metric_text.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "job/shapes.h"
#include "job/suitability.h"
#include "services/api/job_spec.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"

namespace millrace {

std::string value_text(Metric metric, double value) {
  return metric == kAccuracy ? percent(value) : fmt::format("{:#.4g}", value);
}

std::string for_positive(Metric metric, const std::string& positive_class) {
  const bool ranks = metric == kRocAuc || metric == kPrAuc;
  return ranks && !positive_class.empty() ? " for " + excerpt(positive_class) : "";
}

Metric leading_metric(const v1::Job& job) {
  const JobConfig config = to_config(job.spec());
  return selected_metric(config, shape_for(config, from_message(job.plan().dataset())));
}

std::optional<std::string> score_text(const v1::Job& job) {
  const Metric metric = leading_metric(job);
  for (const auto& [split, value] :
       {std::pair("test", from_message(job.model().test_measures()).at(metric)),
        {"validation", from_message(job.model().valid_measures()).at(metric)}}) {
    if (value)
      return fmt::format("{} {} {}{}", split, kMetricNames.at(metric), value_text(metric, *value),
                         for_positive(metric, job.model().positive_class()));
  }
  return std::nullopt;
}

std::string scores_text(const v1::Job& job) {
  const Metric leading = leading_metric(job);
  const Metrics test = from_message(job.model().test_measures());
  const Metrics valid = from_message(job.model().valid_measures());
  const Metrics baseline =
      from_message(test != Metrics() ? job.model().test_baseline() : job.model().valid_baseline());
  std::string text;
  for (std::size_t i = 0; i < test.size(); ++i) {
    const auto metric = static_cast<Metric>(i);
    std::vector<std::string> scores;
    if (const auto value = test.at(i)) scores.push_back("test " + value_text(metric, *value));
    if (const auto value = valid.at(i)) {
      scores.push_back(
          "validation " + value_text(metric, *value) +
          (metric == leading ? fmt::format(" (best, at epoch {})", job.model().epoch()) : ""));
    }
    if (scores.empty() || (metric == kLoss && leading != kLoss)) continue;
    const std::optional<double> trivial = baseline.at(i);
    text += row(kMetricNames.at(i), "{}{}", fmt::join(scores, ", "),
                trivial ? "; baseline " + value_text(metric, *trivial) : "");
  }
  if (text.empty()) return text;
  if (!job.model().positive_class().empty())
    text += row("positive", "{}", excerpt(job.model().positive_class()));
  if (job.model().has_beats_baseline()) {
    const JobConfig config = to_config(job.spec());
    text += row("baseline", "{}, which the model {}",
                shape_for(config, from_message(job.plan().dataset())).task->baseline,
                job.model().beats_baseline() ? "beats" : "does not beat");
  }
  return text;
}

}  // namespace millrace
