#include "engine/features/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/features/cycles.h"
#include "engine/features/raw_rows.h"
#include "engine/features/row_sample.h"

namespace millrace {
namespace {

constexpr std::size_t kMostCategories = 100;
constexpr double kSecondsInDay = 86'400;

Encoding as_stored(const Dataset& dataset) {
  Encoding stored = copy_of(columns_of(dataset), 0);
  stored.fill = dataset.manifest.fill;
  return stored;
}

std::optional<Time> end_of(const std::optional<Timing>& timing) {
  return timing ? std::optional(timing->training_end) : std::nullopt;
}

struct Moments {
  double mean = 0;
  double deviation = 0;
  double skew = 0;
  double largest = 0;   ///< Of the absolute values.
  double farthest = 0;  ///< From the mean, in deviations.
  double zeros = 1;     ///< Their share.
  bool binary = true;

  explicit Moments(std::span<const double> values) {
    if (values.empty()) return;
    const auto count = static_cast<double>(values.size());
    zeros = static_cast<double>(std::ranges::count(values, 0)) / count;
    // Sums are of distances from one of the values, so that a large offset loses nothing.
    double shift = 0;
    for (const double value : values) {
      shift += (value - values[0]) / count;
      largest = std::max(largest, std::abs(value));
      binary = binary && (value == 0 || value == 1);
    }
    mean = values[0] + shift;
    for (const double value : values) deviation += (value - mean) * (value - mean) / count;
    deviation = std::sqrt(deviation);
    if (deviation == 0) return;
    for (const double value : values) {
      const double z = (value - mean) / deviation;
      skew += z * z * z / count;
      farthest = std::max(farthest, std::abs(z));
    }
  }

  /// Flags and counts of words, whose zeros mean "none" and make a layer's work sparse.
  bool is_count() const { return binary || (zeros >= 0.9 && largest <= 30 && largest >= 1e-3); }

  bool is_well_scaled() const {
    return is_count() || (largest <= 10 && std::abs(mean) <= 3 && deviation <= 3 &&
                          (deviation >= 0.1 || deviation == 0));
  }
};

/// A line, where the values have no heavy tail and no wide gap, as before a stand-in such as -999.
/// Else the map from their quantiles to those of a normal distribution. Either way they get a mean
/// of 0 and a deviation of about 1, and the curve ends where they do: a model knows nothing of next
/// month's dates.
void fit_curve(std::vector<double> values, double knots_per_deviation, Encoder& encoder) {
  const Moments moments(values);
  if (moments.deviation == 0) {
    encoder.from = {moments.mean};
    encoder.to = {0};
    return;
  }
  std::ranges::sort(values);
  const auto are_apart = [&](double low, double high) { return high - low > moments.deviation; };
  if (std::isfinite(moments.deviation) && std::abs(moments.skew) <= 1 && moments.farthest <= 6 &&
      std::ranges::adjacent_find(values, are_apart) == values.end()) {
    encoder.from = {values.front(), values.back()};
    for (const double end : encoder.from)
      encoder.to.push_back((end - moments.mean) / moments.deviation);
    return;
  }
  const auto last = static_cast<double>(values.size() - 1);
  const double edge = 0.85 * std::sqrt(2 * std::log(last + 1));  // About the largest of so many.
  const int steps = static_cast<int>(std::ceil(edge * knots_per_deviation));
  std::map<double, std::pair<double, double>> knots;  // The lowest and highest z of each value.
  for (int step = -steps; step <= steps; ++step) {
    const double z = edge * step / steps;
    double share = std::erfc(-z / std::numbers::sqrt2) / 2;
    if (std::abs(step) == steps) share = step < 0 ? 0 : 1;
    const double value = values[static_cast<std::size_t>(std::lround(share * last))];
    knots.try_emplace(value, z, z).first->second.second = z;
  }
  for (const auto& [value, range] : knots) {
    encoder.from.push_back(value);
    encoder.to.push_back((range.first + range.second) / 2);
  }
  for (double& value : values) value = encoder.interpolate(value);
  const Moments made(values);
  for (double& to : encoder.to)
    to = std::round((to - made.mean) / std::max(made.deviation, 0.5) * 1e4) / 1e4;
}

/// The model's file holds every knot.
double knot_density(const Encoding& encoding) {
  return encoding.values() <= 1024 ? 4 : 0.5;
}

/// Refuses a column that would be one of numbers or dates but for the rows after training.
void refuse_late_words(const Column& column, const std::map<double, std::size_t>& trained) {
  const auto is_trained = [&](const std::string& name) {
    return trained.contains(category_code(name));
  };
  const auto numerals = std::ranges::count_if(column.numerals, is_trained);
  if (numerals == 0 || numerals < std::ranges::count_if(column.categories, is_trained)) return;
  fail(Kind::kInvalid,
       "the column {0} has only numbers or dates in the training period, and later rows make it a "
       "category. Import it again with those rows' words under missing, or with {0} under "
       "categories.",
       excerpt(column.name));
}

class Fitter {
 public:
  Fitter(const Dataset& dataset, const FitOptions& options)
      : encoding_(as_stored(dataset)),
        sample_(encoding_, dataset, end_of(options.timing)),
        options_(options),
        raw_(dataset.manifest.raw || options.timing) {
    encoding_.encoders.clear();
    // A table of numbers is left alone only as a whole, so that none of its columns drowns another.
    scales_table_ =
        raw_ || std::ranges::any_of(encoding_.columns, [&](const Column& column) {
          return column.width == 1 && !Moments(sample_.known(column.first)).is_well_scaled();
        });
  }

  Encoding fit() {
    for (const Column& column : encoding_.columns) {
      if (options_.timing && column.width == 1) {
        add_timed(column, options_.timing->unit);
      } else if (column.kind == ColumnKind::kCategory) {
        add_category(column);
      } else if (column.kind == ColumnKind::kDate) {
        add_date(column);
      } else if (column.kind == ColumnKind::kText || column.width == 0) {
        continue;
      } else if (column.width == 1) {
        add_number(column, column.first, scales_table_);
      } else {
        add_block(column);
      }
    }
    return encoding_;
  }

 private:
  Encoder& add(Encoder::Method method, const Column& column, std::uint64_t place,
               std::size_t known) {
    Encoder& encoder = encoding_.encoders.emplace_back(method, place);
    encoder.flags_missing =
        raw_ && known > 0 &&
        (known < sample_.rows() || (column.width == 1 && column.missing > 0 && !options_.timing));
    return encoder;
  }

  void add_number(const Column& column, std::uint64_t place, bool scales) {
    std::vector<double> values = sample_.known(place);
    const Moments moments(values);
    const bool copies = !options_.scale || !scales || (moments.is_count() && !values.empty());
    Encoder& encoder = add(copies ? Encoder::kCopy : Encoder::kCurve, column, place, values.size());
    if (!copies) fit_curve(std::move(values), knot_density(encoding_), encoder);
    if (copies && !moments.is_count()) encoder.missing = moments.mean;
  }

  /// The columns of an array mean something together, so it is copied unless it would upset
  /// training, or has holes within its rows.
  void add_block(const Column& column) {
    std::vector<double> squares(column.width);
    double largest = 0;
    std::size_t known = 0;
    bool holes = false;
    for (std::uint64_t row = 0; row < sample_.rows(); ++row) {
      const std::span values = sample_.row(row).subspan(column.first, column.width);
      const bool absent = std::isnan(values[0]);
      known += absent ? 0 : 1;
      for (std::uint64_t i = 0; i < column.width; ++i) {
        holes = holes || std::isnan(values[i]) != absent;
        if (!std::isfinite(values[i])) continue;
        squares[i] += values[i] * values[i];
        largest = std::max(largest, std::abs(values[i]));
      }
    }
    const bool calm = largest <= 1000 && (largest >= 1e-3 || largest == 0) &&
                      std::ranges::max(squares) <= 100 * static_cast<double>(known);
    if ((calm || !options_.scale) && !(raw_ && holes)) {
      add(Encoder::kCopy, column, column.first, known).width = column.width;
      return;
    }
    for (std::uint64_t i = 0; i < column.width; ++i) add_number(column, column.first + i, true);
  }

  /// A value that one node has could only name that node.
  void add_category(const Column& column) {
    const std::vector<double> codes = sample_.known(column.first);
    std::map<double, std::size_t> counts;
    for (const double code : codes) ++counts[code];
    Encoder& encoder = add(Encoder::kOneHot, column, column.first, codes.size());
    std::size_t named = 0;
    for (const std::string& category : column.categories) {
      const std::size_t count = counts[category_code(category)];
      if (count < 2 || encoder.categories.size() == kMostCategories) continue;
      encoder.categories.push_back(category);
      named += count;
    }
    // An input that is always 0 in training would keep its random weights.
    encoder.other = named < codes.size() || encoder.categories.empty();
  }

  /// A column that is empty so far may turn out to be of any kind, and words that hardly repeat so
  /// far may come to. A date is hidden until it has come, so it has no input that is always there.
  void add_timed(const Column& column, TimeUnit unit) {
    const std::vector<double> values = sample_.known(column.first);
    if (values.empty()) return;
    if (column.kind == ColumnKind::kDate) {
      if (unit != TimeUnit::kTicks) encoding_.encoders.emplace_back(Encoder::kAge, column.first);
    } else if (column.kind == ColumnKind::kCategory || column.kind == ColumnKind::kText) {
      add_commonest(column, values);
    } else {
      add_number(column, column.first, scales_table_);
    }
  }

  void add_commonest(const Column& column, const std::vector<double>& codes) {
    std::map<double, std::size_t> counts;
    for (const double code : codes) ++counts[code];
    refuse_late_words(column, counts);
    if (2 * counts.size() > codes.size()) return;
    std::vector<std::pair<double, std::size_t>> ranked(counts.begin(), counts.end());
    std::ranges::stable_sort(ranked, std::greater(), &decltype(ranked)::value_type::second);
    std::map<double, std::string> names;
    for (const std::string& name : column.categories) names.emplace(category_code(name), name);
    Encoder& encoder = add(Encoder::kOneHot, column, column.first, codes.size());
    for (const auto& [code, count] : ranked) {
      if (count < 2 || encoder.codes.size() == kMostCategories) break;
      encoder.codes.push_back(code);
      encoder.categories.push_back(
          names.try_emplace(code, fmt::format("#{}", encoder.codes.size())).first->second);
    }
    encoder.other = encoder.codes.size() < ranked.size();
  }

  void add_date(const Column& column) {
    std::vector<double> seconds = sample_.known(column.first);
    Encoder& encoder = add(Encoder::kCurve, column, column.first, seconds.size());
    if (!seconds.empty()) {
      const auto [earliest, latest] = std::ranges::minmax(seconds);
      const bool has_hours = std::ranges::any_of(
          seconds, [&](double time) { return std::fmod(time - seconds[0], kSecondsInDay) != 0; });
      for (const double period : {kSecondsInDay, 7 * kSecondsInDay, 365.2425 * kSecondsInDay}) {
        if (latest - earliest >= 2 * period && (has_hours || period > kSecondsInDay))
          encoder.periods.push_back(period);
      }
    }
    fit_curve(std::move(seconds), knot_density(encoding_), encoder);
  }

  Encoding encoding_;
  RowSample sample_;
  FitOptions options_;
  bool raw_;
  bool scales_table_ = false;
};

}  // namespace

Encoding fit_encoding(const Dataset& dataset, const FitOptions& options) {
  Encoding encoding = Fitter(dataset, options).fit();
  if (options.labels) drop_idle_cycles(dataset, encoding);
  return encoding;
}

bool reads_label(const Dataset& dataset, std::size_t table, const Encoding& encoding,
                 const Encoder& encoder) {
  for (std::size_t t = 0; t < dataset.targets.size() && !encoder.reads_graph(); ++t) {
    if (dataset.schema().targets[t].table == table &&
        std::ranges::count(dataset.targets[t].manifest.hidden_columns,
                           column_at(encoding.columns, encoder.first).name) > 0)
      return true;
  }
  return false;
}

Encoder fit_degree(const Encoding& encoding, const Dataset& table, const Dataset& relation) {
  Encoder encoder{Encoder::kDegree};
  fit_curve(RowSample({encoding.columns}, table).log_degrees(relation), knot_density(encoding),
            encoder);
  return encoder;
}

double feature_density(const Dataset& dataset, const std::optional<Timing>& timing) {
  if (!dataset.has_features()) return 1;
  const RowSample sample(as_stored(dataset), dataset, end_of(timing));
  return 1 - static_cast<double>(std::ranges::count(sample.values(), 0)) /
                 static_cast<double>(sample.values().size());
}

}  // namespace millrace
