#include "engine/dataset/labels.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/random.h"

namespace millrace {
namespace {

constexpr std::uint64_t kLabelsPerChunk = 1 << 16;

template <class T>
Label to_label(T stored, std::uint64_t node, const InputFile& file, std::uint64_t classes) {
  const auto value = static_cast<double>(stored);
  if (std::isnan(value)) return kUnlabelled;
  if (value != std::floor(value)) {
    fail(Kind::kInvalid,
         "{} gives node {} the label {}. Labels are class numbers from 0, or -1 or NaN for none.",
         file.path().native(), commas(node), stored);
  }
  if (value < 0) return kUnlabelled;
  if (value >= static_cast<double>(classes)) {
    fail(Kind::kInvalid,
         "{} gives node {} the label {}, but meta.txt says NUM_CLASS {}, so labels run from 0 to "
         "{}.\n{}et NUM_CLASS to the highest label plus one, and give unlabelled nodes -1.",
         file.path().native(), commas(node), stored, commas(classes), commas(classes - 1),
         value == static_cast<double>(classes) ? "If they count from 1, subtract 1. Otherwise s"
                                               : "S");
  }
  return static_cast<Label>(value);
}

/// Each value shows its own type: read as a float, a small positive integer is subnormal, and read
/// as an integer, any positive float or NaN is huge. The two readings agree on zero and on the
/// sign.
template <class Integer, class Float>
void load_as(const InputFile& file, std::uint64_t classes, std::span<Label> out,
             const std::stop_token& stop) {
  for_each_chunk(out.size(), kLabelsPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<Integer> words(count);
    file.read(first, std::span(words));
    for (std::uint64_t i = 0; i < count; ++i) {
      const auto as_float = std::bit_cast<Float>(words[i]);
      const bool is_float = std::isnan(as_float) || std::abs(as_float) > 1e-20;
      out[first + i] = is_float ? to_label(as_float, first + i, file, classes)
                                : to_label(words[i], first + i, file, classes);
    }
  });
}

/// Shows `visit` the checked rows of targets.bin, a few at a time and on several threads.
void read_targets(
    const InputFile& file, const DatasetShape& shape, const std::stop_token& stop,
    const std::function<void(std::uint64_t first, std::span<const float> rows)>& visit) {
  const bool binary = shape.task->labels == LabelKind::kFlags;
  const std::uint64_t chunk = std::max<std::uint64_t>(1, kLabelsPerChunk / shape.classes);
  for_each_chunk(shape.nodes, chunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<float> rows(count * shape.classes);
    file.read(first * shape.classes, std::span(rows));
    for (std::uint64_t i = 0; i < rows.size(); ++i) {
      const float value = rows[i];
      if (std::isnan(value) || (binary ? value == 0 || value == 1 : std::isfinite(value))) continue;
      fail(Kind::kInvalid,
           "{} gives node {} the value {} in column {}. Each must be {}, or NaN for none.",
           file.path().native(), commas(first + i / shape.classes), value, i % shape.classes,
           binary ? "0 or 1" : "finite");
    }
    visit(first, rows);
  });
}

}  // namespace

void load_targets(const Dataset& dataset, std::span<float> out, const std::stop_token& stop) {
  if (!dataset.has_labels()) return;
  read_targets(*dataset.labels(), dataset.shape, stop,
               [&](std::uint64_t first, std::span<const float> rows) {
                 std::ranges::copy(rows, out.subspan(first * dataset.shape.classes).begin());
               });
}

void load_labels(const Dataset& dataset, std::span<Label> out, const std::stop_token& stop) {
  const std::uint64_t classes = dataset.shape.classes;
  if (!dataset.has_labels()) {
    constexpr Random kRandom(0, Purpose::kLabels);
    for (std::size_t node = 0; node < out.size(); ++node) {
      out[node] = static_cast<Label>(kRandom.at(node).below(classes));
    }
  } else if (dataset.shape.has_targets()) {
    read_targets(*dataset.labels(), dataset.shape, stop,
                 [&](std::uint64_t node, std::span<const float> rows) {
                   for (; !rows.empty(); rows = rows.subspan(classes))
                     out[node++] =
                         std::ranges::all_of(rows.first(classes),
                                             [](float value) { return std::isnan(value); })
                             ? kUnlabelled
                             : 0;
                 });
  } else if (dataset.labels()->size() == out.size() * sizeof(std::int64_t)) {
    load_as<std::int64_t, double>(*dataset.labels(), classes, out, stop);
  } else {
    load_as<std::int32_t, float>(*dataset.labels(), classes, out, stop);
  }
}

}  // namespace millrace
