#pragma once

// What a model is told about time. For each row of a batch that is its history: how long ago it was
// reached, its phase in the day, the week and the year, the ages of its dates, and how many events
// it has had and when. All is computed in integers and scaled once, so every device gets the same
// bits. Models are trained on these values: never change one.

#include <array>
#include <bit>
#include <cstdint>

#include "base/arithmetic.h"
#include "engine/dataset/topology.h"
#include "engine/graph/graph.h"

namespace millrace {

/// 256 log2(1 + count), linear between the powers of two.
constexpr std::int32_t fixed_log(std::uint64_t count) {
  const std::uint64_t value = count + 1;
  const int octave = 63 - std::countl_zero(value);
  const std::uint64_t top = octave >= 8 ? value >> (octave - 8) : value << (8 - octave);
  return octave * 256 + static_cast<std::int32_t>(top - 256);
}

/// A count as an input.
constexpr float count_input(std::uint64_t count) {
  return static_cast<float>(fixed_log(count)) * 0x1p-10F;
}

/// How many of the rising `times` are at most `horizon`.
constexpr std::uint32_t count_until(const Time* times, std::uint32_t count, Time horizon) {
  if (count == 0 || times[count - 1] <= horizon) return count;
  if (times[0] > horizon) return 0;
  // Each probe of a long list misses the cache. So it starts where an even pace would put the
  // horizon, and doubles its steps from there. The guess changes no result.
  const float share =
      static_cast<float>(horizon - times[0]) / static_cast<float>(times[count - 1] - times[0]);
  std::uint64_t low = 0;  // Its time is at most the horizon, and that of `high` is later.
  std::uint64_t high = count - 1;
  auto probe = static_cast<std::uint64_t>(share * static_cast<float>(high));
  for (std::uint64_t step = 8; high - low > 1; step *= step < high - low ? 2 : 1) {
    if (probe <= low || probe >= high) probe = (low + high) / 2;
    if (times[probe] <= horizon) {
      low = probe;
      probe += step;
    } else {
      high = probe;
      probe -= step < probe ? step : probe;
    }
  }
  return static_cast<std::uint32_t>(high);
}

/// The events that lead to one node, as far as an example sees them.
struct PastEvents {
  const NodeId* sources = nullptr;
  const Time* times = nullptr;  ///< Null where the relation has none.
  std::uint32_t count = 0;
};

/// A Graph, with addresses that a device can follow.
struct TimedRelation {
  const EdgeOffset* offsets = nullptr;
  const NodeId* neighbors = nullptr;
  const Time* times = nullptr;

  static TimedRelation of(const Graph& graph) {
    return {graph.offsets.data(), graph.neighbors.data(),
            graph.times.empty() ? nullptr : graph.times.data()};
  }

  constexpr PastEvents past_of(NodeId node, Time horizon) const {
    const EdgeOffset start = offsets[node];
    const auto degree = static_cast<std::uint32_t>(offsets[std::uint64_t{node} + 1] - start);
    if (!times) return {neighbors + start, nullptr, degree};
    return {neighbors + start, times + start, count_until(times + start, degree, horizon)};
  }
};

/// Writes inputs that depend on an example's time. Each function returns the end of its values.
struct TimeEncoder {
  static constexpr std::uint32_t kAgeInputs = 7;
  static constexpr std::uint32_t kEventInputs = 20;

  TimeUnit unit;
  std::uint8_t cycles;

  /// Of a row with so many dates, before those of its relations.
  constexpr std::uint32_t own_inputs(std::uint32_t dates) const {
    return (1 + dates) * kAgeInputs + 2 * std::popcount(cycles);
  }

  /// Each input falls from 2 to 0 over 4.5 octaves of the age in seconds or ticks, so together they
  /// span a century. An age of -1 is of what has not happened, and gives zeros.
  constexpr float* write_age(Time age, float* out) const {
    constexpr std::int32_t kRamp = 1152;
    const std::int32_t octaves = age < 0 ? INT16_MAX : log_of(age);
    for (std::int32_t end = kRamp; end <= kRamp * std::int32_t{kAgeInputs}; end += kRamp) {
      const std::int32_t left = end < octaves ? 0 : end - octaves;
      *out++ = static_cast<float>(left > kRamp ? kRamp : left) * (2.0F / kRamp);
    }
    return out;
  }

  /// Two triangle waves for each of its cycles, a quarter of a turn apart.
  constexpr float* write_phases(Time time, float* out) const {
    constexpr auto kPeriods = kCycles;
    for (std::size_t i = 0; i < kPeriods.size(); ++i) {
      const Time period = kPeriods[i];
      if ((cycles >> i & 1) == 0) continue;
      const Time phase = (time % period + period) % period * 1024 / period;
      for (Time shift = 0; shift <= 256; shift += 256) {
        const Time offset = (phase + shift) % 1024 - 512;
        *out++ = static_cast<float>((offset < 0 ? -offset : offset) - 256) * 0x1p-8F;
      }
    }
    return out;
  }

  /// The events in seven windows and in all, the age of the last, and those of five earlier ones.
  constexpr float* write_events(PastEvents past, Time now, float* out) const {
    constexpr std::array<Time, 7> kSpans{365 * kDay, 91 * kDay, 30 * kDay,  7 * kDay,
                                         kDay,       kHour,     5 * kMinute};
    constexpr std::array<Time, 7> kTicks{65'536, 1024, 64, 16, 8, 4, 2};
    constexpr std::array<std::uint32_t, 5> kRanks{2, 3, 5, 10, 20};
    *out++ = count_input(past.count);
    std::uint32_t older = 0;
    for (std::size_t i = 0; i < kSpans.size(); ++i) {
      const Time start = now - (unit == TimeUnit::kTicks ? kTicks[i] : kSpans[i]);
      older += count_until(past.times + older, past.count - older, start);
      *out++ = count_input(past.count - older);
    }
    out = write_age(past.count == 0 ? -1 : now - past.times[past.count - 1], out);
    for (const std::uint32_t rank : kRanks) {
      const std::int32_t left =
          past.count < rank ? 0 : 32 * 256 - log_of(now - past.times[past.count - rank]);
      *out++ = static_cast<float>(left < 0 ? 0 : left) * 0x1p-11F;
    }
    return out;
  }

 private:
  constexpr std::int32_t log_of(Time age) const {
    return fixed_log(static_cast<std::uint64_t>(unit == TimeUnit::kTicks ? age : age / kSecond));
  }
};

/// What a relation adds to the history of each of its targets: its events, or else its degree.
inline std::uint32_t history_inputs(const Topology& topology, std::uint32_t r) {
  const Topology::Relation& relation = topology.relations[r];
  if (topology.is_end(r) || relation.referenced || relation.own_fanout(0) == 0) return 0;
  return relation.timed ? TimeEncoder::kEventInputs : 1;
}

/// Zeros make a history a multiple of this, so that the rows which a layer multiplies stay aligned.
constexpr std::uint32_t kHistoryMultiple = 8;

/// The values in the history of a table's row, or 0 without times.
inline std::uint32_t history_width(const Topology& topology, std::uint32_t table) {
  if (!topology.timing) return 0;
  std::uint32_t width = TimeEncoder{topology.timing->unit, topology.timing->cycles}.own_inputs(
      topology.tables[table].dates);
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r)
    width += topology.relations[r].target == table ? history_inputs(topology, r) : 0;
  return round_up(width, kHistoryMultiple);
}

}  // namespace millrace
