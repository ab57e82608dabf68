#include "engine/features/load.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/feature_type.h"
#include "engine/random.h"

namespace millrace {
namespace {

constexpr std::uint64_t kValuesPerChunk = 1 << 16;

/// `values` start at position `first` of the whole table.
void check_values(std::span<const float> values, std::uint64_t first, std::uint64_t width,
                  FeatureType wanted, const Path& file) {
  const std::size_t at = find_unusable(values, wanted);
  if (at == values.size()) return;
  const std::string place = fmt::format("row {}, column {} (counting from 0)",
                                        commas((first + at) / width), commas((first + at) % width));
  if (std::isfinite(values[at])) {
    fail(Kind::kInvalid,
         "{} holds {} at {}, and f16 reaches only 65,504.\n"
         "Scale that column down, or train with --feature-dtype f32.",
         file.native(), values[at], place);
  }
  fail(Kind::kInvalid,
       "{} holds {} at {}, and one such value turns every weight into NaN.\n"
       "Fill in the missing values (numpy.nan_to_num does), or check that the file's type is the "
       "FEAT_DATA_TYPE in meta.txt.",
       file.native(), std::isnan(values[at]) ? "NaN" : "an infinity", place);
}

}  // namespace

void store_features(std::span<const float> values, std::uint64_t first, FeatureType type,
                    std::span<std::byte> out) {
  if (type == FeatureType::kF16) {
    to_half(values, {reinterpret_cast<Half*>(out.data()) + first, values.size()});
  } else {
    std::memcpy(out.data() + first * sizeof(float), values.data(), values.size_bytes());
  }
}

void read_features(const InputFile& file, std::uint64_t width, FeatureType stored,
                   std::uint64_t first, std::span<float> out) {
  if (stored == FeatureType::kF32) {
    file.read(first * width, out);
    return;
  }
  thread_local std::vector<std::byte> bytes;
  bytes.resize(out.size() * size_of(stored));
  file.read(first * width * size_of(stored), std::span(bytes));
  std::vector<float> scales(scales_bytes(stored, width) / sizeof(float));
  if (!scales.empty()) file.read(file.size() / sizeof(float) - scales.size(), std::span(scales));
  const std::size_t run = scales.empty() ? out.size() : width;
  for (std::size_t at = 0; at < out.size(); at += run)
    decode_row(stored, &bytes[at * size_of(stored)], scales.data(), out.subspan(at, run));
}

void load_features(const InputFile& file, std::uint64_t rows, std::uint64_t width,
                   FeatureType stored, FeatureType wanted, std::span<std::byte> out,
                   const std::stop_token& stop) {
  const auto read = [&](std::uint64_t first, std::span<float> values) {
    read_features(file, width, stored, first, values);
    check_values(values, first * width, width, wanted, file.path());
  };
  if (needs_quantizing(stored, wanted) && !out.empty()) {
    quantize({rows, width, read, file.path()}, out, stop);
    return;
  }
  const bool copies = wanted == FeatureType::kInt8;
  for_each_chunk(rows, ceil_div(kValuesPerChunk, width), stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   thread_local std::vector<float> values;
                   values.resize(count * width);
                   read(first, values);
                   if (out.empty()) return;
                   if (copies) {
                     file.read(first * width, out.subspan(first * width, values.size()));
                   } else {
                     store_features(values, first * width, wanted, out);
                   }
                 });
  if (copies && !out.empty()) file.read(rows * width, out.subspan(rows * width));
}

void random_features(std::uint64_t rows, std::uint64_t width, FeatureType type,
                     std::span<std::byte> out, const std::stop_token& stop) {
  const auto draw = [&](std::uint64_t first, std::span<float> values) {
    constexpr Random kRandom(0, Purpose::kFeatures);
    for (std::uint64_t at = first * width; float& value : values) value = kRandom.at(at++).bell();
  };
  store_table({rows, width, draw, "the random features"}, type, out, stop);
}

void store_table(const RowReader& table, FeatureType type, std::span<std::byte> out,
                 const std::stop_token& stop) {
  if (type == FeatureType::kInt8) {
    quantize(table, out, stop);
    return;
  }
  for_each_chunk(table.rows, ceil_div(kValuesPerChunk, table.width), stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   std::vector<float> values(count * table.width);
                   table.read(first, values);
                   store_features(values, first * table.width, type, out);
                 });
}

void check_row(const RowTable& table, std::uint64_t row, const Path& file) {
  std::vector<float> values(table.width);
  decode_row(table.stored, table.row(row), table.scales, values);
  check_values(values, row * table.width, table.width, table.read_as, file);
}

}  // namespace millrace
