#include "engine/nn/embeddings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace millrace {
namespace {

constexpr std::size_t kEmbeddingsAhead = 8;

/// Calls `work(i)` for each i of a range, on the threads that libtorch was given.
void for_each_in_parallel(std::size_t first, std::size_t end, const auto& work) {
#pragma omp parallel for schedule(dynamic, 512) if (end - first > 1024)
  for (std::size_t i = first; i < end; ++i) work(i);
}

void prefetch_values(const float* row, std::uint64_t width) {
  for (std::uint64_t at = 0; at < width; at += kCacheLine / sizeof(float))
    __builtin_prefetch(row + at);
}

float mean_square(const float* values, std::uint64_t width) {
  std::array<float, 8> sums{};
  std::uint64_t at = 0;
  for (; at + sums.size() <= width; at += sums.size()) {
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += values[at + k] * values[at + k];
  }
  for (; at < width; ++at) sums[0] += values[at] * values[at];
  return std::accumulate(sums.begin(), sums.end(), 0.0F) / static_cast<float>(width);
}

}  // namespace

RowGradients::RowGradients(const Topology& topology, std::uint64_t capacity)
    : width_(topology.embedding_width()),
      places_(topology.embeddings() * sizeof(std::uint32_t), "the embeddings' places"),
      values_(capacity * width_ * sizeof(float), "the embeddings' gradient") {}

void RowGradients::add(std::span<const NodeId> rows, std::uint64_t first, const float* values,
                       std::uint64_t stride) {
  constexpr std::uint32_t kRepeated = UINT32_MAX;
  const std::span places = places_.as<std::uint32_t>().subspan(first);
  targets_.resize(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + 2 * kEmbeddingsAhead < rows.size())
      __builtin_prefetch(&places[rows[i + 2 * kEmbeddingsAhead]], 1);
    std::uint32_t& place = places[rows[i]];
    targets_[i] = place == 0 ? rows_.size() : kRepeated;
    if (place != 0) continue;
    rows_.push_back(first + rows[i]);
    place = rows_.size();
  }
  const std::span all = values_.as<float>();
  if (rows_.size() * width_ > all.size())
    fail(Kind::kFailed, "a step outgrew the embeddings' gradient: this is a bug");
  for_each_in_parallel(0, rows.size(), [&](std::size_t i) {
    if (targets_[i] != kRepeated)
      std::copy_n(values + i * stride, width_, &all[targets_[i] * width_]);
  });
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (targets_[i] != kRepeated) continue;
    float* const sum = &all[(places[rows[i]] - 1) * width_];
    std::transform(sum, sum + width_, values + i * stride, sum, std::plus());
  }
}

void RowGradients::include(std::uint32_t row) {
  std::uint32_t& place = places_.as<std::uint32_t>()[row];
  if (place != 0) return;
  rows_.push_back(row);
  place = rows_.size();
  std::ranges::fill(values().last(width_), 0.0F);
}

void RowGradients::clear() {
  for (const std::uint32_t row : rows_) places_.as<std::uint32_t>()[row] = 0;
  rows_.clear();
}

void Embeddings::gather(std::span<const NodeId> rows, std::uint64_t first, float* out,
                        std::uint64_t stride) const {
  const float* const table = values.data() + first * width;
  for_each_in_parallel(0, rows.size(), [&](std::size_t i) {
    if (i + kEmbeddingsAhead < rows.size())
      prefetch_values(table + rows[i + kEmbeddingsAhead] * width, width);
    std::copy_n(table + rows[i] * width, width, out + i * stride);
  });
}

void Embeddings::update(const RowGradients& gradient, double rate, int part, int parts) const {
  constexpr float kEpsilon = 1e-10F;
  const std::span rows = gradient.rows();
  const float* const slopes = gradient.values().data();
  for_each_in_parallel(rows.size() * part / parts, rows.size() * (part + 1) / parts,
                       [&](std::size_t i) {
                         if (i + kEmbeddingsAhead < rows.size()) {
                           prefetch_values(&values[rows[i + kEmbeddingsAhead] * width], width);
                           __builtin_prefetch(&squares[rows[i + kEmbeddingsAhead]]);
                         }
                         const float* const slope = slopes + i * width;
                         const float sum = squares[rows[i]] += mean_square(slope, width);
                         const float step = static_cast<float>(rate) / (std::sqrt(sum) + kEpsilon);
                         float* const row = &values[rows[i] * width];
                         for (std::uint64_t at = 0; at < width; ++at) row[at] -= step * slope[at];
                       });
}

}  // namespace millrace
