#include "services/api/metric_text.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "job/shapes.h"
#include "job/suitability.h"
#include "services/api/job_spec.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"

namespace millrace {

std::string value_text(Measure measure, double value) {
  return measure == kAccuracy ? percent(value) : fmt::format("{:#.4g}", value);
}

std::string for_positive(Measure measure, const std::string& positive_class) {
  const bool ranks = measure == kRocAuc || measure == kPrAuc;
  return ranks && !positive_class.empty() ? " for " + excerpt(positive_class) : "";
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
      return fmt::format("{} {} {}{}", split, kMeasureNames.at(measure),
                         value_text(measure, *value),
                         for_positive(measure, job.model().positive_class()));
  }
  return std::nullopt;
}

std::string scores_text(const v1::Job& job) {
  const Measure leading = leading_measure(job);
  const Measures test = test_measures(job.model());
  const Measures valid = valid_measures(job.model());
  const Measures baseline = baseline_measures(test != Measures() ? job.model().test_baseline()
                                                                 : job.model().valid_baseline());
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
    if (scores.empty() || (measure == kLoss && leading != kLoss)) continue;
    const std::optional<double> trivial = baseline.at(i);
    text += row(kMeasureNames.at(i), "{}{}", fmt::join(scores, ", "),
                trivial ? "; baseline " + value_text(measure, *trivial) : "");
  }
  if (text.empty()) return text;
  if (!job.model().positive_class().empty())
    text += row("positive", "{}", excerpt(job.model().positive_class()));
  if (job.model().has_beats_baseline()) {
    const JobConfig config = to_config(job.spec());
    text += row("baseline", "{}, which the model {}",
                baseline_name(shape_for(config, from_message(job.plan().dataset())).task),
                job.model().beats_baseline() ? "beats" : "does not beat");
  }
  return text;
}

}  // namespace millrace
