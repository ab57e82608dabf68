#include "importers/writers/time_splits.h"

#include <cmath>

#include "base/text.h"
#include "importers/tables/time_cells.h"
#include "importers/writers/drawn_split.h"

namespace millrace::importers {
namespace {

constexpr Time kNever = kLatestTime + 1;

void for_each_time(const InputFile& file, const auto& visit) {
  const std::uint64_t count = file.size() / sizeof(Time);
  std::vector<Time> times;
  for (std::uint64_t first = 0; first < count; first += times.size()) {
    times.resize(std::min<std::uint64_t>(count - first, 1 << 16));
    file.read(first, std::span(times));
    for (std::size_t i = 0; i < times.size(); ++i) visit(first + i, times[i]);
  }
}

/// The labelled examples' times, which stay in their file.
class LabelledTimes {
 public:
  LabelledTimes(const Path& path, std::span<const Label> labels) : file_(path), labels_(labels) {}

  void for_each(const auto& visit) const {
    for_each_time(file_, [&](std::uint64_t example, Time time) {
      if (labels_[example] != kUnlabelled) visit(example, time);
    });
  }

  std::uint64_t count_before(Time limit) const {
    std::uint64_t count = 0;
    for_each(
        [&](std::uint64_t /*example*/, Time time) { count += static_cast<int>(time < limit); });
    return count;
  }

  /// The time that has `rank` examples before it in their order, found 16 bits at a time.
  Time at_rank(std::uint64_t rank) const {
    std::uint64_t found = 0;
    for (int shift = 48; shift >= 0; shift -= 16) {
      std::vector<std::uint64_t> counts(1 << 16);
      for_each([&](std::uint64_t /*example*/, Time time) {
        const std::uint64_t high = static_cast<std::uint64_t>(time - kAlways) >> shift;
        if (high >> 16 == found) ++counts[high & 0xFFFF];
      });
      std::uint64_t digit = 0;
      while (digit < counts.size() && rank >= counts[digit]) rank -= counts[digit++];
      if (digit == counts.size()) return kNever;
      found = found << 16 | digit;
    }
    return static_cast<Time>(found) + kAlways;
  }

  /// The start of a period that has about `wanted` examples before it, and from `least` to `most`
  /// if equal times allow.
  Time start_near(double wanted, std::uint64_t least, std::uint64_t most) const {
    const auto rank = std::max(least, std::min<std::uint64_t>(std::llround(wanted), most));
    const Time time = at_rank(rank);
    if (time == kNever) return time;
    const std::uint64_t before = count_before(time);
    const std::uint64_t through = count_before(time + 1);
    const bool is_later = before < least || (through <= most && through - rank < rank - before);
    return is_later ? at_rank(through) : time;
  }

 private:
  InputFile file_;
  std::span<const Label> labels_;
};

void choose_starts(Periods& periods, const LabelledTimes& times, const Shares& shares) {
  const auto [train, valid, test] = shares;
  const std::uint64_t all = times.count_before(kNever);
  const auto share_of = [](std::uint64_t count, double part, double whole) {
    return static_cast<double>(count) * part / whole;
  };
  if (!periods.valid_from) {
    // Nothing from a given test period on has a say.
    const std::uint64_t count = periods.test_from ? times.count_before(*periods.test_from) : all;
    const double later = periods.test_from ? 0 : test;
    // Validation needs a time of its own, before the test's last one.
    const std::uint64_t room = later > 0 ? times.count_before(times.at_rank(count - 1)) : count;
    const std::uint64_t most = valid > 0 ? std::max<std::uint64_t>(room, 1) - 1 : room;
    periods.valid_from =
        std::min(periods.test_from.value_or(kNever),
                 times.start_near(share_of(count, train, train + valid + later), 1, most));
  }
  if (periods.test_from) return;
  const std::uint64_t trained = times.count_before(*periods.valid_from);
  periods.test_from = test == 0 ? kNever
                                : times.start_near(static_cast<double>(trained) +
                                                       share_of(all - trained, valid, valid + test),
                                                   trained + (valid > 0 ? 1 : 0), all - 1);
}

void add_sentence(Periods& periods, const std::string& sentence) {
  periods.text += (periods.text.empty() ? "" : " ") + sentence;
}

}  // namespace

Periods periods_of(const ImportOptions& options, Path times, TimeUnit unit) {
  Periods periods{std::move(times), unit};
  if (!options.valid_from.empty())
    periods.valid_from = flag_time(options.valid_from, unit, "--valid-from");
  if (!options.test_from.empty())
    periods.test_from = flag_time(options.test_from, unit, "--test-from");
  if (periods.valid_from && periods.test_from && *periods.test_from < *periods.valid_from) {
    fail(Kind::kInvalid, "--test-from is {}, and must not be before --valid-from, which is {}.",
         options.test_from, options.valid_from);
  }
  return periods;
}

std::vector<bool> tested_examples(const Periods& periods) {
  std::vector<bool> tested;
  if (!periods.test_from) return tested;
  for_each_time(InputFile(periods.times), [&](std::uint64_t /*example*/, Time time) {
    tested.push_back(time >= *periods.test_from);
  });
  return tested;
}

std::vector<std::uint8_t> split_by_time(Periods& periods, std::span<const Label> labels,
                                        const ImportOptions& options, Report& report) {
  const LabelledTimes times(periods.times, labels);
  const bool is_given = periods.valid_from && periods.test_from;
  choose_starts(periods, times, options.split.value_or(kTimeShares));
  const Time valid_from = periods.valid_from.value_or(kNever);
  const Time test_from = periods.test_from.value_or(kNever);
  if (times.count_before(valid_from) == 0) {
    fail(
        Kind::kInvalid,
        "no labelled example comes before {}, so there is nothing to train on. The first is at {}: "
        "choose a later --valid-from or --test-from.",
        time_text(valid_from, periods.unit), time_text(times.at_rank(0), periods.unit));
  }
  std::vector<std::uint8_t> sides(labels.size(), kNoSplit);
  times.for_each([&](std::uint64_t example, Time time) {
    sides[example] = kTrainSplit;
    if (time >= valid_from) sides[example] = time < test_from ? kValidSplit : kTestSplit;
  });
  std::string starts;
  if (valid_from < test_from)
    starts += ", with validation from " + time_text(valid_from, periods.unit);
  if (test_from < kNever) {
    starts += fmt::format("{} the test from {}", starts.empty() ? ", with" : " and",
                          time_text(test_from, periods.unit));
  }
  add_sentence(periods, fmt::format("The splits go by time{}.", starts));
  report.note("split", "by time{}{}", starts,
              is_given ? "" : " (set by --valid-from and --test-from)");
  if (!options.split && !is_given && test_from == kNever) {
    report.warn(
        "the labelled examples have too few different times to leave a test period. Give them a "
        "--split-column.");
  }
  return sides;
}

void describe_periods(Periods& periods, std::span<const std::uint8_t> sides, Report& report) {
  std::array<TimeRange, 4> ranges;
  for_each_time(InputFile(periods.times),
                [&](std::uint64_t example, Time time) { ranges.at(sides[example]).add(time); });
  constexpr std::array kNames{"Training", "Validation", "Test"};
  for (const Split split : kSplits) {
    const TimeRange range = ranges.at(split);
    if (range.empty()) continue;
    add_sentence(periods, fmt::format("{} examples lie from {} to {}.", kNames.at(split),
                                      time_text(range.first, periods.unit),
                                      time_text(range.last, periods.unit)));
  }
  const Time judged_from = std::min(ranges[kValidSplit].first, ranges[kTestSplit].first);
  if (ranges[kTrainSplit].last <= judged_from) return;
  report.warn(
      "training has examples until {}, and validation or the test from {}. A model then learns "
      "from their future, and its figures may read too high. Pass --split-column none to split by "
      "time.",
      time_text(ranges[kTrainSplit].last, periods.unit), time_text(judged_from, periods.unit));
}

}  // namespace millrace::importers
