#include "report/plots.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "report/chart.h"

namespace millrace {
namespace {

std::vector<Point> points_of(const Figures& list, const std::string& x, const std::string& y) {
  std::vector<Point> points;
  for (const Figures& each : list)
    points.push_back({number_at(each, x).value_or(NAN), number_at(each, y).value_or(NAN)});
  return points;
}

std::vector<Point> numbered(const Figures& values) {
  std::vector<Point> points;
  for (const Figures& value : values)
    points.push_back({static_cast<double>(points.size() + 1), number_at(value, "").value_or(NAN)});
  return points;
}

Html confusion_panel(const Figures& confusion) {
  if (confusion.empty()) return {};
  const auto names = confusion.at("names").get<Cells>();
  Html header = Html::element("th");
  Html rows;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto counts = confusion.at("counts").at(i).get<std::vector<std::uint64_t>>();
    const std::uint64_t all = std::max<std::uint64_t>(1, std::reduce(counts.begin(), counts.end()));
    header += Html::element("th", names[i]);
    Html row = Html::element("th", names[i]);
    for (const std::uint64_t count : counts)
      row +=
          Html::element(fmt::format(R"(td style="--share:{}%")", 45 * count / all), commas(count));
    rows += Html::element("tr", row);
  }
  const Html table = Html::element(R"(table class="matrix")", Html::element("tr", header) + rows);
  const Html whole = panel("Confusion", Html::element(R"(div class="scroll")", table),
                           "A row is a true class, and a column a predicted one.");
  return names.size() > 7 ? Html::element(R"(div class="wide")", whole) : whole;
}

Html threshold_table(const Figures& points) {
  if (points.empty()) return {};
  TextTable table{{{"threshold", "flagged", "precision", "recall"}}};
  double reached = 0;
  for (const Figures& point : points) {
    const double recall = point.at("recall");
    const auto passes = [&](double level) { return reached < level && level <= recall; };
    if (!std::ranges::any_of(std::array{0.1, 0.25, 0.5, 0.75, 0.9, 0.99}, passes)) continue;
    reached = recall;
    table.rows.push_back({figure_text(number_at(point, "/threshold")), commas(point.at("flagged")),
                          figure_text(number_at(point, "/precision")), figure_text(recall)});
  }
  return panel("Some thresholds", table.html());
}

Html threshold_panel(const Figures& points) {
  const Chart chart{.x_label = "threshold",
                    .y_label = "precision and recall",
                    .series = {{"precision", points_of(points, "/threshold", "/precision")},
                               {"recall", points_of(points, "/threshold", "/recall")}},
                    .from_zero = true};
  return panel("Precision and recall", draw_chart(chart),
               "What you get by flagging every probability at or above a threshold.");
}

Html calibration_panel(const Figures& bins) {
  if (bins.empty()) return {};
  return panel("Calibration",
               draw_chart({"predicted probability",
                           "share that is positive",
                           {{"model", points_of(bins, "/predicted", "/observed"), Series::kDots},
                            {"ideal", {{0, 0}, {1, 1}}, Series::kGuide}}}),
               "A dot for each tenth of the range. A model's probabilities can be trusted where "
               "its dots lie on the line.");
}

Html residual_panels(const Figures& residuals) {
  if (residuals.empty()) return {};
  const std::vector<Point> points = points_of(residuals.at("points"), "/0", "/1");
  const auto [least, most] = std::ranges::minmax(points);
  const std::string label = "true less predicted";
  return panel("Residuals of " + text_at(residuals, "/target"),
               draw_chart({"predicted",
                           label,
                           {{"", points, Series::kDots},
                            {"", {{least[0], 0}, {most[0], 0}}, Series::kGuide}}}),
               "A sample of the examples. The model predicts too little above the line.") +
         panel("Spread of the residuals",
               draw_chart({"percentile", label, {{"", numbered(residuals.at("percentiles"))}}}));
}

Html recall_panel(const Figures& recalls) {
  Chart chart{.x_label = "K", .y_label = "recall", .x_is_count = true, .from_zero = true};
  for (const auto& [key, name] : {std::pair("/model", "model"),
                                  {"/popularity", "popularity"},
                                  {"/adamic_adar", "common neighbours"}})
    chart.series.push_back({name, numbered(part_at(recalls, key))});
  return panel("Recall by K", draw_chart(chart),
               "The share of a source's new links that are among its first K suggestions.");
}

Html group_panel(const std::string& title, const Figures& groups, const std::string& note) {
  std::vector<Bar> bars;
  for (const Figures& group : groups) {
    const std::string from = text_at(group, "/from");
    const std::string to = text_at(group, "/to");
    const std::optional<double> score = number_at(group, "/model");
    // Of two times, the days say enough if they differ.
    const bool has_hours = from.ends_with('Z') || to.ends_with('Z');
    const std::size_t shown = has_hours && from.substr(0, 10) != to.substr(0, 10) ? 10 : 99;
    bars.push_back(
        {from == to ? from : from.substr(0, shown) + " to " + to.substr(0, shown),
         score.value_or(0),
         fmt::format("{} ({})", score ? figure_text(score) : "none", commas(group.at("examples"))),
         number_at(group, "/baseline")});
  }
  return panel(title, draw_bars(bars),
               note + " The examples are counted in brackets, and the line marks the baseline.");
}

}  // namespace

Html diagnostic_sections(const Figures& diagnostics) {
  const auto part = [&](const char* key) -> const Figures& { return part_at(diagnostics, key); };
  const std::string metric = text_at(diagnostics, "/grouped_metric");
  const Html confusion = confusion_panel(part("/confusion"));
  const Html thresholds = threshold_table(part("/thresholds"));
  const bool are_small = !confusion.empty() && !thresholds.empty();
  const Html tables = are_small ? Html::element(R"(div class="stack")", confusion + thresholds)
                                : confusion + thresholds;
  return section("Errors", recall_panel(part("/recall_by_k")) + tables +
                               threshold_panel(part("/thresholds")) +
                               calibration_panel(part("/calibration")) +
                               residual_panels(part("/residuals"))) +
         section("Where it is strong and weak",
                 group_panel(metric + " by degree", part("/by_degree"),
                             "The edges that lead to the node, or to the lesser end of a pair.") +
                     group_panel(metric + " over time", part("/by_time"),
                                 "A score that worsens with time calls for retraining."));
}

}  // namespace millrace
