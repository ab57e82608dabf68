#pragma once

// engine/gpu/launch.h, played by the host. Indices come in a scrambled order or backwards, so that
// code which counts on an order fails here too.

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/random.h"
#include "tests/gpu/host/runtime.h"

#define MILLRACE_GPU
#define MILLRACE_UNROLL

namespace millrace::gpu {

struct Warp {
  static constexpr unsigned kLanes = 32;

  template <class Work>
  void each(std::uint32_t count, const Work& work) const {
    while (count-- > 0) work(count);
  }

  /// In a real warp's order.
  template <class T, class Value, class Join>
  T reduce(std::uint32_t count, T first, const Value& value, const Join& join) const {
    std::array<T, kLanes> lanes;
    lanes.fill(first);
    for (std::uint32_t i = 0; i < count; ++i) lanes[i % kLanes] = join(lanes[i % kLanes], value(i));
    for (unsigned apart = kLanes / 2; apart > 0; apart /= 2) {
      for (unsigned lane = 0; lane < apart; ++lane)
        lanes[lane] = join(lanes[lane], lanes[lane + apart]);
    }
    return lanes[0];
  }

  void sync() const {}
};

template <class Work>
void scrambled(std::uint64_t count, const Work& work) {
  if (count == 0) return;
  const Permutation order(count, Random(count, Purpose::kShuffle));
  for (std::uint64_t i = 0; i < count; ++i) work(order[i]);
}

template <class Work>
void for_each_cell(std::uint64_t rows, std::uint32_t columns, const Work& work) {
  if (rows > 0 && columns > 0) ++tally().launches;
  scrambled(rows, [&](std::uint64_t row) {
    for (std::uint32_t column = columns; column-- > 0;) work(row, column);
  });
}

template <class Work>
void for_each_up_to(std::uint64_t most, const Work& work, Stream stream = Stream::kCompute) {
  if (most == 0) return;
  ++tally().launches;
  enqueue(stream, [=] { scrambled(work.count(), work); });
}

template <class Work>
void for_each_row(std::uint64_t rows, const Work& work) {
  if (rows > 0) ++tally().launches;
  scrambled(rows, [&](std::uint64_t row) { work(row, Warp()); });
}

/// CUB launches one kernel to clear its tiles' states, and one to scan. A tile here has 7 values.
template <class Work>
void scan(std::uint64_t most, const Work& work, std::span<std::byte> /*scratch*/) {
  tally().launches += 2;
  std::array<std::uint64_t, 7> values{};
  const std::uint64_t count = std::min(most, work.count());
  for (std::uint64_t first = 0, sum = 0; first <= count; first += values.size()) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = std::exchange(sum, sum + (first + i < count ? work.value(first + i) : 0));
    for (std::size_t i = values.size(); i-- > 0;) {
      if (first + i <= count) work.write(first + i, values[i]);
    }
  }
}

/// CUB launches a histogram, its sum, and a pass for each 8 bits. Higher bits do not count.
inline void sort_pairs(Pairs pairs, std::span<std::byte> /*scratch*/) {
  tally().launches += 2 + ceil_div(pairs.key_bits, 8);
  std::vector<std::uint32_t> order(pairs.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t i) {
    return pairs.keys[i] % (std::uint64_t{1} << pairs.key_bits);
  });
  for (std::uint32_t i = 0; i < pairs.count; ++i) {
    pairs.sorted_keys[i] = pairs.keys[order[i]];
    pairs.sorted_values[i] = pairs.values[order[i]];
  }
}

inline void atomic_min(std::uint32_t* at, std::uint32_t value) {
  *at = std::min(*at, value);
}

inline bool atomic_replace(std::uint32_t* at, std::uint32_t expected, std::uint32_t value) {
  return *at == expected && (*at = value, true);
}

inline std::uint64_t atomic_add(std::uint64_t* at, std::uint64_t value) {
  return std::exchange(*at, *at + value);
}

}  // namespace millrace::gpu
