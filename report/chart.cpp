#include "report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace millrace {
namespace {

constexpr double kLeft = 62;
constexpr double kRight = 384;
constexpr double kTop = 10;
constexpr double kBottom = 212;
constexpr std::size_t kMostPoints = 500;
constexpr int kColors = 8;

/// Its ends are round numbers, some steps apart.
struct Axis {
  Axis(double low, double high, bool whole) {
    const double spread = std::max({high - low, std::abs(high) * 1e-9, high == low ? 0.1 : 0});
    const double unit = std::pow(10, std::floor(std::log10(spread / 5)));
    for (const double multiple : {10, 5, 2, 1}) {
      if (spread <= 5 * multiple * unit) step = std::max(multiple * unit, whole ? 1.0 : 0);
    }
    first = std::floor(low / step);
    steps = std::max(1, static_cast<int>(std::ceil(high / step - 1e-9) - first));
  }

  double share(double value) const { return (value / step - first) / steps; }
  double tick(int place) const { return (first + place) * step + 0.0; }
  std::string label(int place) const {
    const double most = std::max(std::abs(tick(0)), std::abs(tick(steps)));
    const int digits =
        static_cast<int>(std::floor(std::log10(most)) - std::floor(std::log10(step)));
    return fmt::format("{:.{}g}", tick(place), std::max(digits + 1, 6));
  }

  double step = 1;
  double first = 0;  ///< In steps.
  int steps = 1;
};

Html label_at(double x, double y, std::string_view more, const std::string& text) {
  return Html::element(fmt::format(R"(text x="{:.1f}" y="{:.1f}" {})", x, y, more), text);
}

Html draw_axes(const Chart& chart, const Axis& across, const Axis& up) {
  constexpr std::string_view kCentred = R"(text-anchor="middle")";
  Html all = label_at((kLeft + kRight) / 2, kBottom + 36, kCentred, chart.x_label) +
             label_at(-(kTop + kBottom) / 2, 12,
                      R"x(text-anchor="middle" transform="rotate(-90)")x", chart.y_label);
  for (int i = 0; i <= up.steps; ++i) {
    const double y = kBottom + (kTop - kBottom) * i / up.steps;
    all += Html::element(fmt::format(R"(path class="rule" d="M{} {:.1f}H{}")", kLeft, y, kRight)) +
           label_at(kLeft - 6, y + 4, R"(text-anchor="end")", up.label(i));
  }
  for (int i = 0; i <= across.steps; ++i) {
    if (across.label(across.steps).size() > 7 && i % 2 == 1) continue;
    all += label_at(kLeft + (kRight - kLeft) * i / across.steps, kBottom + 17, kCentred,
                    across.label(i));
  }
  return all;
}

Html draw_series(const Series& series, const std::string& style, const Axis& across,
                 const Axis& up) {
  const std::size_t count = series.points.size();
  const bool dots = series.style == Series::kDots || count == 1;
  const std::size_t shown = std::min(count, kMostPoints);
  std::string path;
  for (std::size_t i = 0; i < shown; ++i) {
    const auto [x, y] = series.points[shown == 1 ? 0 : i * (count - 1) / (shown - 1)];
    path += fmt::format("{}{:.1f} {:.1f}{}", dots || i == 0 ? 'M' : 'L',
                        kLeft + (kRight - kLeft) * across.share(x),
                        kBottom + (kTop - kBottom) * up.share(y), dots ? "h0" : "");
  }
  const char* const kind_of_dots = count > 20 ? "cloud" : "dots";
  return Html::element(
      fmt::format(R"(path class="{} {}" d="{}")", dots ? kind_of_dots : "line", style, path));
}

}  // namespace

Html draw_chart(Chart chart) {
  Point low{HUGE_VAL, HUGE_VAL};
  Point high{-HUGE_VAL, -HUGE_VAL};
  for (Series& series : chart.series) {
    std::erase_if(series.points, [](const Point& at) { return !std::isfinite(at[0] + at[1]); });
    for (const auto [x, y] : series.points) {
      low = {std::min(low[0], x), std::min(low[1], y)};
      high = {std::max(high[0], x), std::max(high[1], y)};
    }
  }
  if (low[0] > high[0]) return {};
  if (chart.from_zero) low = {};
  const Axis across(low[0], high[0], chart.x_is_count);
  const Axis up(low[1], high[1], /*whole=*/false);

  Html shapes = draw_axes(chart, across, up);
  Html legend;
  for (int color = 0; const Series& series : chart.series) {
    if (series.points.empty()) continue;
    const std::string style =
        series.style == Series::kGuide ? "guide" : fmt::format("c{}", color++ % kColors);
    shapes += draw_series(series, style, across, up);
    if (!series.name.empty())
      legend += Html::element("span", Html::element(fmt::format(R"(i class="{}")", style)) +
                                          Html::element("bdi", series.name));
  }
  const Html title = Html::element("title", chart.y_label + " by " + chart.x_label);
  return Html::element(R"(svg viewBox="0 0 400 254" role="img")", title + shapes) +
         Html::element(R"(div class="legend")", legend);
}

}  // namespace millrace
