#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "report/html.h"

namespace millrace {

using Point = std::array<double, 2>;

struct Series {
  enum Style : std::uint8_t {
    kLine,
    kDots,
    kGuide  ///< Dashed and grey.
  };

  std::string name;  ///< For the legend. It may be empty.
  std::vector<Point> points = {};
  Style style = kLine;
};

struct Chart {
  std::string x_label;
  std::string y_label;
  std::vector<Series> series = {};
  bool x_is_count = false;
  bool from_zero = false;  ///< Both axes.
};

/// Inline SVG, or nothing if it has no point. Points that are not finite are left out.
Html draw_chart(Chart chart);

}  // namespace millrace
