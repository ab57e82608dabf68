#include "services/common/measure_text.h"

#include <fmt/ranges.h>

#include "services/common/job_spec.h"
#include "services/common/job_text.h"
#include "services/common/messages.h"
#include "worker/job_shape.h"
#include "worker/suitability.h"

namespace millrace {

std::string value_text(Measure measure, double value) {
  return measure == kAccuracy ? percent(value) : fmt::format("{:#.4g}", value);
}

Measure leading_measure(const v1::Job& job) {
  const JobConfig config = to_config(job.spec());
  return selected_measure(config, shape_for(config, from_message(job.plan().dataset())));
}

std::optional<std::string> score_text(const v1::Job& job) {
  const Measure measure = leading_measure(job);
  for (const auto& [split, value] : {std::pair("test", test_measures(job.model()).at(measure)),
                                     {"validation", valid_measures(job.model()).at(measure)}}) {
    if (value)
      return fmt::format("{} {} {}", split, kMeasureNames.at(measure), value_text(measure, *value));
  }
  return std::nullopt;
}

std::string scores_text(const v1::Job& job) {
  const Measure leading = leading_measure(job);
  const Measures test = test_measures(job.model());
  const Measures valid = valid_measures(job.model());
  std::string text;
  for (std::size_t i = 0; i < test.size(); ++i) {
    const auto measure = static_cast<Measure>(i);
    std::vector<std::string> scores;
    if (const auto value = test.at(i)) scores.push_back("test " + value_text(measure, *value));
    if (const auto value = valid.at(i)) {
      scores.push_back(
          "validation " + value_text(measure, *value) +
          (measure == leading ? fmt::format(" (best, at epoch {})", job.model().epoch()) : ""));
    }
    if (!scores.empty() && (measure != kLoss || leading == kLoss))
      text += row(kMeasureNames.at(i), "{}", fmt::join(scores, ", "));
  }
  return text;
}

}  // namespace millrace
