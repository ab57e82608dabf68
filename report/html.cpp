#include "report/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

namespace millrace {
namespace {

bool is_control(char byte) {
  return static_cast<unsigned char>(byte) < ' ' || byte == '\x7F';
}

/// In UTF-8 characters.
std::size_t length_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Html::Html(std::string_view text) {
  for (const char byte : text) {
    if (std::string_view("&<>\"'").find(byte) != std::string_view::npos) {
      markup_ += fmt::format("&#{};", int{byte});
    } else {
      markup_ += is_control(byte) && byte != '\n' ? ' ' : byte;
    }
  }
}

Html Html::element(std::string_view tag, const Html& inner) {
  Html html;
  html.markup_ = fmt::format("<{}>{}</{}>", tag, inner.markup_, tag.substr(0, tag.find(' ')));
  return html;
}

std::string TextTable::text() const {
  std::vector<std::size_t> widths(rows.front().size(), 1);
  for (const Cells& cells : rows) {
    for (std::size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], length_of(cells[i]));
  }
  std::string all;
  for (const Cells& cells : rows) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string cell = cells[i].empty() ? "-" : cells[i];
      line += cell + std::string(widths[i] + 2 - length_of(cell), ' ');
    }
    std::ranges::replace_if(line, is_control, ' ');
    all += boost::trim_right_copy(line, std::locale::classic()) + "\n";
  }
  return all;
}

Html TextTable::html() const {
  Html all;
  for (const Cells& cells : rows) {
    Html row;
    for (const std::string& cell : cells) row += Html::element(all.empty() ? "th" : "td", cell);
    all += Html::element("tr", row);
  }
  return Html::element(R"(div class="scroll")", Html::element("table", all));
}

Html draw_bars(const std::vector<Bar>& bars) {
  double most = 0;
  for (const Bar& bar : bars) most = std::max({most, bar.length, bar.mark.value_or(0)});
  const auto percent = [&](double value) {
    return most > 0 ? 100 * std::max(0.0, value) / most : 0;
  };
  Html rows;
  for (const Bar& bar : bars) {
    Html track = Html::element(fmt::format(R"(i style="width:{:.1f}%")", percent(bar.length)));
    if (bar.mark)
      track += Html::element(fmt::format(R"(b style="left:{:.1f}%")", percent(*bar.mark)));
    rows += Html::element("bdi", bar.name) + Html::element("div", track) +
            Html::element("span", bar.label);
  }
  return bars.empty() ? Html() : Html::element(R"(div class="bars")", rows);
}

Html panel(std::string_view title, const Html& body, std::string_view note) {
  if (body.empty()) return {};
  return Html::element("figure", Html::element("h3", title) + body +
                                     (note.empty() ? Html() : Html::element("figcaption", note)));
}

Html section(std::string_view title, const Html& panels) {
  if (panels.empty()) return {};
  return Html::element("h2", title) + Html::element(R"(div class="grid")", panels);
}

}  // namespace millrace
