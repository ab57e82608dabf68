#include "engine/features/cycles.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "engine/features/raw_rows.h"
#include "engine/graph/graph.h"

namespace millrace {
namespace {

constexpr std::uint64_t kMostNodes = 1 << 14;
constexpr std::uint64_t kMostTargets = 64;

std::vector<NodeId> training_sample(const Dataset& dataset) {
  const std::uint64_t total = dataset.shape.splits[kTrainSplit];
  const InputFile* const split = dataset.split(kTrainSplit);
  if (!split) return {};
  std::vector<NodeId> nodes(std::min(total, kMostNodes));
  for (std::uint64_t i = 0; i < nodes.size(); ++i)
    split->read(i * total / nodes.size(), std::span(&nodes[i], 1));
  std::erase_if(nodes, [&](NodeId node) { return node >= dataset.shape.nodes; });
  return nodes;
}

/// A series over the nodes for each of the first targets, or of 0 and 1 for each class.
std::vector<std::vector<double>> series_of(const Dataset& dataset, const InputFile& labels,
                                           std::span<const NodeId> nodes) {
  const std::uint64_t width = dataset.shape.classes;
  std::vector series(std::min(width, kMostTargets), std::vector<double>(nodes.size()));
  std::vector<float> row(series.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (dataset.shape.has_targets()) {
      labels.read(nodes[i] * width, std::span(row));
    } else {
      std::int64_t label = 0;
      labels.read(nodes[i], std::span(&label, 1));
      std::ranges::fill(row, label < 0 ? NAN : 0);
      if (label >= 0) row[static_cast<std::uint64_t>(label) % row.size()] = 1;
    }
    for (std::size_t k = 0; k < row.size(); ++k) series[k][i] = row[k];
  }
  return series;
}

/// The periodogram at this period, over the variance. By chance it exceeds x with probability e^-x.
double power(std::span<const double> times, std::span<const double> values, double period) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  std::complex<double> waves;
  std::complex<double> weighted;
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (!std::isfinite(times[i] + values[i])) continue;
    const auto wave = std::polar(1.0, 2 * std::numbers::pi * std::fmod(times[i], period) / period);
    ++count;
    sum += values[i];
    squares += values[i] * values[i];
    waves += wave;
    weighted += values[i] * wave;
  }
  if (count == 0) return 0;
  const double spread = (squares - sum * sum / count) * (1 - std::norm(waves / count));
  return spread > 0 ? std::norm(weighted - sum / count * waves) / spread : 0;
}

}  // namespace

void drop_idle_cycles(const Dataset& dataset, Encoding& encoding) {
  const auto has_cycles = [](const Encoder& encoder) { return !encoder.periods.empty(); };
  if (!dataset.has_labels() || !dataset.columns() ||
      std::ranges::none_of(encoding.encoders, has_cycles))
    return;
  const std::vector nodes = training_sample(dataset);
  const std::vector series = series_of(dataset, *dataset.labels(), nodes);
  const RawRows rows(encoding, dataset, "the job");
  std::vector<std::vector<double>> times(encoding.encoders.size());
  std::vector<double> row(encoding.values());
  for (const NodeId node : nodes) {
    rows.read(node, row);
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (has_cycles(encoding.encoders[i])) times[i].push_back(row[encoding.encoders[i].first]);
    }
  }
  // Over all the series and both harmonics, chance keeps one idle period in fifty.
  const double notable = std::log(100 * static_cast<double>(series.size()));
  for (std::size_t i = 0; i < times.size(); ++i) {
    std::erase_if(encoding.encoders[i].periods, [&](double period) {
      return std::ranges::none_of(series, [&](const std::vector<double>& values) {
        return std::max(power(times[i], values, period), power(times[i], values, period / 2)) >
               notable;
      });
    });
  }
}

}  // namespace millrace
