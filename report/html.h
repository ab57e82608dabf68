#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// Markup. Text gets into it only by being escaped.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);  // NOLINT(*-explicit-*): any text is safe to give.
  Html(const std::string& text) : Html(std::string_view(text)) {}  // NOLINT(*-explicit-*)
  Html(const char* text) : Html(std::string_view(text)) {}         // NOLINT(*-explicit-*)

  /// `tag` may have attributes after its name, as in `p class="note"`. None may be a user's text.
  static Html element(std::string_view tag, const Html& inner = {});

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html left, const Html& right) { return left += right; }

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

using Cells = std::vector<std::string>;

/// The first row is the header.
struct TextTable {
  std::vector<Cells> rows;

  /// Aligned, for a terminal. An empty cell is a dash.
  std::string text() const;
  Html html() const;
};

/// A row of a bar chart.
struct Bar {
  std::string name;
  double length = 0;
  std::string label;
  std::optional<double> mark = {};  ///< Where a line crosses it.
};

Html draw_bars(const std::vector<Bar>& bars);

/// One cell of a page's grid, or nothing if there is no `body`.
Html panel(std::string_view title, const Html& body, std::string_view note = {});

/// A heading and a grid of panels, or nothing if there is none.
Html section(std::string_view title, const Html& panels);

}  // namespace millrace
