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

void read_features(const InputFile& file, FeatureType stored, std::uint64_t first,
                   std::span<float> out) {
  if (stored == FeatureType::kF32) {
    file.read(first, out);
    return;
  }
  thread_local std::vector<Half> halves;
  halves.resize(out.size());
  file.read(first, std::span(halves));
  to_float(halves, out);
}

void load_features(const InputFile& file, std::uint64_t width, FeatureType stored,
                   FeatureType wanted, std::span<std::byte> out, const std::stop_token& stop) {
  const std::uint64_t total = file.size() / size_of(stored);
  for_each_chunk(total, kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    thread_local std::vector<float> values;
    values.resize(count);
    read_features(file, stored, first, values);
    check_values(values, first, width, wanted, file.path());
    if (!out.empty()) store_features(values, first, wanted, out);
  });
}

void random_features(FeatureType type, std::span<std::byte> out, const std::stop_token& stop) {
  constexpr Random kRandom(0, Purpose::kFeatures);
  const std::uint64_t total = out.size() / size_of(type);
  for_each_chunk(total, kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<float> values(count);
    for (std::uint64_t i = 0; i < count; ++i) values[i] = kRandom.at(first + i).bell();
    store_features(values, first, type, out);
  });
}

void check_row(const RowTable& table, std::uint64_t row, const Path& file) {
  std::vector<float> values(table.width);
  if (table.stored == FeatureType::kF16) {
    to_float({reinterpret_cast<const Half*>(table.row(row)), table.width}, values);
  } else {
    std::memcpy(values.data(), table.row(row), table.row_bytes());
  }
  check_values(values, row * table.width, table.width, table.read_as, file);
}

}  // namespace millrace
