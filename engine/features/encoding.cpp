#include "engine/features/encoding.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <numeric>

#include <ranges>
#include "base/error.h"
#include "base/text.h"
#include "engine/stored_json.h"

namespace millrace {
namespace {

using Json = StoredJson;

constexpr std::array<std::string_view, 6> kMethodWords{"copy",   "curve", "one_hot",
                                                       "degree", "mean",  "age"};

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool is_sound(const Encoder& encoder, std::uint64_t values) {
  const bool curves = encoder.method == Encoder::kCurve || encoder.method == Encoder::kDegree;
  return encoder.method < kMethodWords.size() &&
         (encoder.reads_graph() ||
          (encoder.first < values && encoder.width <= values - encoder.first)) &&
         (encoder.method == Encoder::kCopy || encoder.method == Encoder::kMean
              ? encoder.width > 0 && encoder.width <= 2 * kMaxFeatureDim
              : encoder.width == 1) &&
         (encoder.method != Encoder::kMean ||
          (!encoder.relation.empty() && !encoder.flags_missing)) &&
         (encoder.method != Encoder::kAge || !encoder.flags_missing) &&
         (encoder.codes.empty() || encoder.codes.size() == encoder.categories.size()) &&
         encoder.from.empty() != curves && encoder.from.size() == encoder.to.size() &&
         std::ranges::is_sorted(encoder.from) &&
         std::ranges::all_of(encoder.periods, [&](double period) { return curves && period > 0; });
}

}  // namespace

std::uint64_t Encoder::inputs() const {
  if (method == kAge) return 0;
  const std::uint64_t own =
      method == kOneHot ? categories.size() + (other ? 1 : 0) : width + 2 * periods.size();
  return own + (flags_missing ? 1 : 0);
}

double Encoder::interpolate(double value) const {
  const std::size_t above = std::ranges::upper_bound(from, value) - from.begin();
  if (above == 0) return to.front();
  if (above == from.size()) return to.back();
  // The halves keep the differences of the largest numbers finite.
  const double low = from[above - 1] / 2;
  return std::lerp(to[above - 1], to[above], (value / 2 - low) / (from[above] / 2 - low));
}

std::uint64_t Encoding::values() const {
  return columns.empty() ? 0 : columns.back().first + columns.back().width;
}

std::uint64_t Encoding::inputs() const {
  return std::transform_reduce(encoders.begin(), encoders.end(), std::uint64_t{0}, std::plus(),
                               std::mem_fn(&Encoder::inputs));
}

bool Encoding::has_degree() const {
  return std::ranges::count(encoders, Encoder::kDegree, &Encoder::method) > 0;
}

std::uint32_t Encoding::ages() const {
  return std::ranges::count(encoders, Encoder::kAge, &Encoder::method);
}

bool Encoding::copies_all() const {
  std::uint64_t next = 0;
  for (const Encoder& encoder : encoders) {
    if (encoder.method != Encoder::kCopy || encoder.flags_missing || encoder.first != next)
      return false;
    next += encoder.width;
  }
  return next == values();
}

std::string value_name(std::span<const Column> columns, std::uint64_t place) {
  const Column& column = column_at(columns, place);
  if (column.name.empty()) return fmt::format("x{}", place);
  if (column.one_hot) return column.name + "=" + column.categories[place - column.first];
  return column.width == 1 ? column.name : fmt::format("{}[{}]", column.name, place - column.first);
}

std::vector<std::string> Encoding::input_names() const {
  std::vector<std::string> names;
  for (const Encoder& encoder : encoders | std::views::filter(&Encoder::inputs)) {
    if (encoder.method == Encoder::kMean) {
      for (std::uint64_t i = 0; i < encoder.width; ++i)
        names.push_back(fmt::format("mean of {}[{}]", encoder.relation, i));
      continue;
    }
    const std::string name = encoder.method == Encoder::kDegree
                                 ? Topology::name_of("degree", encoder.relation)
                                 : value_name(columns, encoder.first);
    if (encoder.method == Encoder::kOneHot) {
      for (const std::string& category : encoder.categories)
        names.push_back(fmt::format("{}={}", name, category));
      if (encoder.other) names.push_back(name + " other");
    } else {
      names.push_back(name);
      for (std::uint64_t i = 1; i < encoder.width; ++i)
        names.push_back(value_name(columns, encoder.first + i));
    }
    for (const double period : encoder.periods) {
      names.push_back(fmt::format("{} sin {}d", name, period / 86'400));
      names.push_back(fmt::format("{} cos {}d", name, period / 86'400));
    }
    if (encoder.flags_missing) names.push_back(name + " missing");
  }
  return names;
}

std::string describe(const Encoding& encoding) {
  std::uint64_t copied = 0;
  std::uint64_t scaled = 0;
  std::uint64_t categories = 0;
  std::uint64_t dates = 0;
  std::uint64_t flags = 0;
  for (const Encoder& encoder : encoding.encoders) {
    if (encoder.flags_missing) ++flags;
    if (encoder.method == Encoder::kCopy) copied += encoder.width;
    if (encoder.method == Encoder::kOneHot) ++categories;
    if (encoder.method == Encoder::kCurve)
      ++(column_at(encoding.columns, encoder.first).kind == ColumnKind::kDate ? dates : scaled);
  }
  std::vector<std::string> parts;
  const auto add = [&](std::uint64_t count, std::string_view one, std::string_view many) {
    if (count > 0) parts.push_back(counted(count, one, many));
  };
  add(copied, "number as it is", "numbers as they are");
  add(scaled, "number scaled", "numbers scaled");
  add(categories, "category", "categories");
  add(dates, "date", "dates");
  add(encoding.ages(), "date as an age", "dates as ages");
  add(flags, "flag for missing values", "flags for missing values");
  for (const Encoder& encoder : encoding.encoders) {
    if (encoder.method == Encoder::kMean)
      parts.push_back("the mean of the neighbours along " + encoder.relation);
  }
  const std::uint64_t constants = std::ranges::count_if(encoding.encoders, &Encoder::is_constant);
  const std::uint64_t degrees =
      std::ranges::count(encoding.encoders, Encoder::kDegree, &Encoder::method) - constants;
  if (constants > 0) parts.emplace_back("a constant");
  if (degrees > 0) parts.push_back(degrees == 1 ? "the degree" : counted(degrees, "degree"));
  return fmt::format("{}, from {}", commas(encoding.inputs()), fmt::join(parts, ", "));
}

std::vector<Column> laid_out(std::vector<Column> columns, std::uint64_t width) {
  if (columns.empty() && width > 0) columns.push_back({.width = width});
  std::uint64_t next = 0;
  for (Column& column : columns) column.first = std::exchange(next, next + column.width);
  return columns;
}

Encoding copy_of(std::vector<Column> columns, std::uint64_t width) {
  Encoding encoding{laid_out(std::move(columns), width)};
  encoding.encoders.push_back({.width = encoding.values()});
  return encoding;
}

const Column& column_at(std::span<const Column> columns, std::uint64_t place) {
  return *std::prev(std::ranges::upper_bound(columns, place, {}, &Column::first));
}

std::string describe_value(std::span<const Column> columns, std::uint64_t place) {
  if (column_at(columns, place).name.empty())
    return fmt::format("column {} (counting from 0)", commas(place));
  return "column " + excerpt(value_name(columns, place));
}

std::string columns_json(std::span<const Column> columns) {
  Json list = Json::array();
  if (columns.size() == 1 && columns[0].name.empty() && columns[0].kind == ColumnKind::kBlock &&
      !columns[0].one_hot)
    return text_of(list);
  for (const Column& column : columns) {
    Json entry{{"name", column.name.empty() ? Json() : Json(column.name)}, {"width", column.width}};
    if (column.kind != ColumnKind::kBlock) entry["kind"] = name_of(column.kind);
    if (column.one_hot) entry["one_hot"] = column.categories;
    list.push_back(std::move(entry));
  }
  return text_of(list);
}

std::string encoders_json(std::span<const Encoder> encoders) {
  Json list = Json::array();
  for (const Encoder& encoder : encoders) {
    Json entry{{"method", kMethodWords.at(encoder.method)}};
    const auto add_if = [&](bool needed, const char* key, const auto& value) {
      if (needed) entry[key] = value;
    };
    add_if(!encoder.reads_graph(), "first", encoder.first);
    add_if(!encoder.relation.empty(), "relation", encoder.relation);
    add_if(encoder.width != 1, "width", encoder.width);
    add_if(!encoder.from.empty(), "from", encoder.from);
    add_if(!encoder.to.empty(), "to", encoder.to);
    add_if(!encoder.periods.empty(), "periods", encoder.periods);
    add_if(!encoder.categories.empty(), "categories", encoder.categories);
    add_if(!encoder.codes.empty(), "codes", encoder.codes);
    add_if(encoder.other, "other", true);
    add_if(encoder.missing != 0, "missing", encoder.missing);
    add_if(encoder.flags_missing, "flags_missing", true);
    list.push_back(std::move(entry));
  }
  return text_of(list);
}

std::optional<std::vector<Encoder>> parse_encoders(const std::string& json, std::uint64_t values) {
  std::vector<Encoder> encoders;
  try {
    for (const Json& entry : Json::parse(json)) {
      const auto* const method = std::ranges::find(kMethodWords, entry.value("method", ""));
      encoders.push_back({.method = static_cast<Encoder::Method>(method - kMethodWords.begin()),
                          .first = entry.value("first", std::uint64_t{0}),
                          .width = entry.value("width", std::uint64_t{1}),
                          .from = entry.value("from", std::vector<double>()),
                          .to = entry.value("to", std::vector<double>()),
                          .periods = entry.value("periods", std::vector<double>()),
                          .categories = entry.value("categories", std::vector<std::string>()),
                          .other = entry.value("other", false),
                          .missing = entry.value("missing", 0.0),
                          .flags_missing = entry.value("flags_missing", false),
                          .relation = entry.value("relation", ""),
                          .codes = entry.value("codes", std::vector<double>())});
      if (!is_sound(encoders.back(), values)) return std::nullopt;
    }
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  return encoders;
}

}  // namespace millrace
