#include "engine/dataset/periods.h"

#include <algorithm>

namespace millrace {

void for_each_time(const InputFile& times,
                   const std::function<void(std::uint64_t, std::span<const Time>)>& visit) {
  constexpr std::uint64_t kAtOnce = 1 << 15;
  const std::uint64_t total = times.size() / sizeof(Time);
  std::vector<Time> chunk;
  for (std::uint64_t first = 0; first < total; first += kAtOnce) {
    chunk.resize(std::min(kAtOnce, total - first));
    times.read(first, std::span(chunk));
    // A damaged value is refused as the job loads it, and must not overflow before then.
    for (Time& time : chunk) time = std::clamp(time, kAlways, kLatestTime);
    visit(first, chunk);
  }
}

void Period::add(Time time) {
  has_hours = has_hours || (count > 0 && (time - first) % kDay != 0);
  ++count;
  first = std::min(first, time);
  last = std::max(last, time);
}

std::uint8_t Period::cycles(TimeUnit unit) const {
  std::uint8_t bits = 0;
  for (std::size_t i = 0; i < kCycles.size() && count > 0 && unit != TimeUnit::kTicks; ++i) {
    if (last - first >= 2 * kCycles.at(i) && (has_hours || i > 0)) bits |= 1 << i;
  }
  return bits;
}

Period period_until(const InputFile& times, Time end) {
  Period period;
  for_each_time(times, [&](std::uint64_t /*first*/, std::span<const Time> chunk) {
    for (const Time time : chunk) {
      if (time <= end) period.add(time);
    }
  });
  return period;
}

Period training_period(const Dataset& target) {
  std::vector<bool> trains(target.shape.nodes);
  const std::uint64_t total = target.shape.splits[kTrainSplit];
  std::vector<NodeId> ids;
  for (std::uint64_t first = 0; first < total; first += ids.size()) {
    ids.resize(std::min<std::uint64_t>(1 << 16, total - first));
    target.split(kTrainSplit)->read(first, std::span(ids));
    for (const NodeId id : ids) {
      if (id < trains.size()) trains[id] = true;
    }
  }
  Period period;
  for_each_time(*target.find(arrays::kRowTimes),
                [&](std::uint64_t first, std::span<const Time> chunk) {
                  for (const Time time : chunk) {
                    if (trains[first++]) period.add(time);
                  }
                });
  return period;
}

/// Each pass sorts the range that is left into buckets, and keeps the one that has the rank.
Time nth_time(const InputFile& times, std::uint64_t rank) {
  struct Bucket {
    std::uint64_t count = 0;
    Time low = kLatestTime;
    Time high = kAlways;
  };
  constexpr int kBits = 16;
  const Period whole = period_until(times, kLatestTime);
  Bucket left{whole.count, whole.first, whole.last};
  while (left.low < left.high) {
    const int shift = std::max(
        0, 64 - kBits - std::countl_zero(static_cast<std::uint64_t>(left.high - left.low)));
    std::vector<Bucket> buckets(1 << kBits);
    for_each_time(times, [&](std::uint64_t /*first*/, std::span<const Time> chunk) {
      for (const Time time : chunk) {
        if (time < left.low || time > left.high) continue;
        Bucket& bucket = buckets[(time - left.low) >> shift];
        bucket = {bucket.count + 1, std::min(bucket.low, time), std::max(bucket.high, time)};
      }
    });
    for (const Bucket& bucket : buckets) {
      left = bucket;
      if (rank < bucket.count) break;
      rank -= bucket.count;
    }
  }
  return left.low;
}

}  // namespace millrace
