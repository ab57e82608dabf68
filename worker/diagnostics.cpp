#include "worker/diagnostics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>

#include "base/arithmetic.h"
#include "base/text.h"
#include "job/checks.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostClassesShown = 12;
constexpr std::size_t kMostGroups = 8;
constexpr std::size_t kSmallestGroup = 30;
/// Of a larger split, evenly spaced batches are grouped by degree and by time.
constexpr std::uint64_t kMostGrouped = 200'000;

std::string name_at(const JobFacts& facts, std::size_t output) {
  const auto stored = facts.card.find("class_names");
  const Json names = stored == facts.card.end() ? Json::array() : Json::parse(stored->second);
  return output < names.size() ? names[output].get<std::string>() : std::to_string(output);
}

/// The commonest classes of the split have a row and a column each, and the others share one.
Json confusion_of(const Objective& objective, const JobFacts& facts,
                  std::span<const Outcome> outcomes) {
  std::map<std::pair<std::size_t, std::size_t>, std::uint64_t> cells;
  std::map<std::size_t, std::uint64_t> labelled;
  for (const Outcome& outcome : outcomes) {
    const auto label = static_cast<std::size_t>(outcome.label);
    const auto predicted = static_cast<std::size_t>(
        objective.outputs == 2 ? static_cast<float>(outcome.prediction > 0) : outcome.prediction);
    ++cells[{label, predicted}];
    ++labelled[label];
    labelled.try_emplace(predicted);
  }
  const auto classes = labelled | std::views::keys;
  std::vector<std::size_t> shown(classes.begin(), classes.end());
  std::ranges::stable_sort(shown, std::greater(), [&](std::size_t each) { return labelled[each]; });
  if (shown.size() > kMostClassesShown) shown.resize(kMostClassesShown - 1);
  std::ranges::sort(shown);
  std::vector<std::string> names;
  names.reserve(shown.size() + 1);
  for (const std::size_t each : shown) names.push_back(name_at(facts, each));
  if (shown.size() < labelled.size())
    names.push_back(counted(labelled.size() - shown.size(), "other"));
  std::vector counts(names.size(), std::vector<std::uint64_t>(names.size()));
  const auto place = [&](std::size_t each) {
    return std::ranges::find(shown, each) - shown.begin();
  };
  for (const auto& [cell, count] : cells) counts[place(cell.first)][place(cell.second)] += count;
  return {{"names", names}, {"counts", counts}};
}

/// The logits that `predict` makes probabilities of, each with a 1 or a 0, the highest first.
std::vector<Outcome> yes_or_no(const Objective& objective, const EvaluatedSplit& split) {
  const std::span offsets = split.logit_offsets;
  std::vector<Outcome> all;
  for (std::size_t i = 0; i < split.outcomes.size(); ++i) {
    Outcome each = split.outcomes[i];
    if (std::isnan(each.label)) continue;
    if (objective.task->labels == LabelKind::kClass) {
      if (!offsets.empty()) each.prediction += offsets[1] - offsets[0];
      each = {objective.positive == 0 ? -each.prediction : each.prediction,
              each.label == static_cast<float>(objective.positive) ? 1.0F : 0.0F};
    } else if (!offsets.empty()) {
      each.prediction += offsets[i % offsets.size()];
    }
    all.push_back(each);
  }
  std::ranges::sort(all, std::greater(), &Outcome::prediction);
  return all;
}

double probability_of(const Outcome& outcome) {
  return 1 / (1 + std::exp(-double{outcome.prediction}));
}

/// A point for each hundredth of the positives, and each fiftieth of the range. Equal scores are on
/// one side of every threshold.
Json thresholds_of(std::span<const Outcome> ranked) {
  const auto positives = static_cast<double>(std::ranges::count(ranked, 1.0F, &Outcome::label));
  Json points = Json::array();
  double found = 0;
  double shown = 0;
  double threshold = 1;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    found += ranked[i].label;
    const bool is_last = i + 1 == ranked.size();
    const bool is_due = found - shown >= positives / 100 || (found == positives && shown < found) ||
                        threshold - probability_of(ranked[i]) >= 0.02;
    const bool is_shown = is_last || (is_due && ranked[i + 1].prediction < ranked[i].prediction);
    if (found == 0 || !is_shown) continue;
    shown = found;
    threshold = probability_of(ranked[i]);
    points.push_back({{"threshold", threshold},
                      {"precision", found / static_cast<double>(i + 1)},
                      {"recall", found / positives},
                      {"flagged", i + 1}});
  }
  return points;
}

Json calibration_of(std::span<const Outcome> ranked) {
  struct Bin {
    double predicted = 0;
    double observed = 0;
    std::uint64_t count = 0;
  };
  std::array<Bin, 10> bins{};
  for (const Outcome& outcome : ranked) {
    const double probability = probability_of(outcome);
    Bin& bin = bins.at(std::min(bins.size() - 1, static_cast<std::size_t>(probability * 10)));
    bin = {bin.predicted + probability, bin.observed + outcome.label, bin.count + 1};
  }
  Json points = Json::array();
  for (const auto& [predicted, observed, count] : bins) {
    if (count == 0) continue;
    points.push_back({{"predicted", predicted / static_cast<double>(count)},
                      {"observed", observed / static_cast<double>(count)},
                      {"count", count}});
  }
  return points;
}

/// Of the first target, in its own unit.
Json residuals_of(const Objective& objective, const JobFacts& facts,
                  std::span<const Outcome> outcomes) {
  constexpr std::size_t kPoints = 400;
  const double mean =
      objective.means[0] + (facts.target_offsets.empty() ? 0 : facts.target_offsets[0]);
  std::vector<std::array<double, 2>> all;
  for (std::size_t i = 0; i < outcomes.size(); i += objective.outputs) {
    const double predicted = outcomes[i].prediction;
    if (!std::isnan(outcomes[i].label))
      all.push_back({predicted * objective.deviations[0] + mean,
                     (outcomes[i].label - predicted) * objective.deviations[0]});
  }
  if (all.empty()) return {};
  Json points = Json::array();
  for (std::size_t i = 0; i < all.size(); i += ceil_div(all.size(), kPoints))
    points.push_back(all[i]);
  std::ranges::sort(all, {}, [](const auto& each) { return each[1]; });
  Json percentiles = Json::array();
  for (std::size_t share = 1; share < 100; ++share)
    percentiles.push_back(all[all.size() * share / 100][1]);
  return {{"target", name_at(facts, 0)}, {"points", points}, {"percentiles", percentiles}};
}

/// Measures the model and the baseline on groups of a split's examples.
class Groups {
 public:
  Groups(const JobConfig& config, const SharedJob& job, const Objective& objective,
         const JobFacts& facts, const EvaluatedSplit& split)
      : objective_(&objective), facts_(&facts), outcomes_(split.outcomes) {
    const Examples examples(config, job);
    const std::uint64_t each = objective.targets_each();
    const std::uint64_t count = outcomes_.size() / each;
    for (std::uint64_t batch = 0; batch * config.batch_size < count;
         batch += ceil_div(count, kMostGrouped)) {
      const std::vector settings = examples.settings({split.phase, 0, batch});
      const std::uint64_t first = batch * config.batch_size * each;
      // A batch of links has its true pairs, and then a false one for each in turn.
      const bool links = objective.task->on_links();
      for (std::uint64_t i = 0; i < settings.size(); ++i)
        members_.push_back(
            {settings[i], first + (links ? i : i * each), links ? settings.size() : 1});
    }
    const std::vector<Metric> offered = objective.task->metrics(objective.outputs);
    metric_ = selected_metric(config, job.shape);
    if (objective.task->on_links() || metric_ == kLoss)
      metric_ = objective.task->on_links() ? kRocAuc : offered.front();
  }

  Metric metric() const { return metric_; }
  bool has_times() const { return !members_.empty() && members_[0].setting.time; }

  /// In rising order of `key`, and of about equal size. Equal keys stay together.
  Json by(const std::function<std::int64_t(const Examples::Setting&)>& key,
          const std::function<std::string(std::int64_t)>& show) {
    const auto key_of = [&](const Member& member) { return key(member.setting); };
    std::ranges::stable_sort(members_, {}, key_of);
    const std::size_t size = std::max(kSmallestGroup, ceil_div(members_.size(), kMostGroups));
    Json groups = Json::array();
    for (std::span rest(members_); !rest.empty();) {
      const std::int64_t last = key_of(rest[std::min(size, rest.size()) - 1]);
      std::size_t count = std::ranges::upper_bound(rest, last, {}, key_of) - rest.begin();
      if (rest.size() - count < kSmallestGroup) count = rest.size();
      Json group{{"from", show(key_of(rest[0]))}, {"to", show(key_of(rest[count - 1]))}};
      group.update(measure(rest.first(count)));
      groups.push_back(std::move(group));
      rest = rest.subspan(count);
    }
    return groups;
  }

 private:
  struct Member {
    Examples::Setting setting;
    std::uint64_t first;  ///< Of its outcomes.
    std::uint64_t stride;
  };

  Json measure(std::span<const Member> members) const {
    std::vector<Outcome> outcomes;
    for (const Member& member : members) {
      for (std::uint64_t i = 0; i < objective_->targets_each(); ++i)
        outcomes.push_back(outcomes_[member.first + i * member.stride]);
    }
    const std::optional<double> own = compute_metrics(*objective_, outcomes).at(metric_);
    const std::optional<double> trivial =
        measure_baseline(*objective_, outcomes, facts_->baseline_prediction, metric_)
            .metrics.at(metric_);
    return {{"examples", members.size()},
            {"model", own ? Json(*own) : Json()},
            {"baseline", trivial ? Json(*trivial) : Json()}};
  }

  const Objective* objective_;
  const JobFacts* facts_;
  std::span<const Outcome> outcomes_;
  std::vector<Member> members_;
  Metric metric_ = kLoss;
};

}  // namespace

std::string diagnose(const JobConfig& config, const SharedJob& job, const Objective& objective,
                     const JobFacts& facts, const EvaluatedSplit& split) {
  const LabelKind kind = objective.task->labels;
  Json json{{"examples", split.outcomes.size() / objective.targets_each()}};
  if (kind == LabelKind::kClass) json["confusion"] = confusion_of(objective, facts, split.outcomes);
  if (kind == LabelKind::kValues) {
    json["residuals"] = residuals_of(objective, facts, split.outcomes);
  } else if (kind != LabelKind::kClass || objective.outputs == 2) {
    const std::vector<Outcome> ranked = yes_or_no(objective, split);
    json["thresholds"] = thresholds_of(ranked);
    json["calibration"] = calibration_of(ranked);
  }
  if (split.ranking) json["recall_by_k"] = split.ranking->recalls();

  Groups groups(config, job, objective, facts, split);
  json["grouped_metric"] = kMetricNames.at(groups.metric());
  json["by_degree"] = groups.by(
      [](const Examples::Setting& each) { return static_cast<std::int64_t>(each.degree); }, commas);
  if (const std::optional<Timing> timing = job.shape.typed.timing; timing && groups.has_times())
    json["by_time"] = groups.by([](const Examples::Setting& each) { return each.time.value_or(0); },
                                [&](Time time) { return time_text(time, timing->unit); });
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace millrace
