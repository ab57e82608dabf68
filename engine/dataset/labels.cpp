#include "engine/dataset/labels.h"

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

}  // namespace

void load_labels(const Dataset& dataset, std::span<Label> out, const std::stop_token& stop) {
  const std::uint64_t classes = dataset.shape.classes;
  if (!dataset.labels) {
    constexpr Random kRandom(0, Purpose::kLabels);
    for (std::size_t node = 0; node < out.size(); ++node) {
      out[node] = static_cast<Label>(kRandom.at(node).below(classes));
    }
  } else if (dataset.labels->size() == out.size() * sizeof(std::int64_t)) {
    load_as<std::int64_t, double>(*dataset.labels, classes, out, stop);
  } else {
    load_as<std::int32_t, float>(*dataset.labels, classes, out, stop);
  }
}

}  // namespace millrace
