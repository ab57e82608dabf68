#include "importers/times/windows.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "importers/sources/time_columns.h"
#include "importers/times/time_reader.h"

namespace millrace::importers {
namespace {

constexpr Time kMostTimes = 1'000'000;
constexpr Time kActiveWindows = 12;

Time positive_duration(const std::string& text, TimeUnit unit, std::string_view key) {
  const Time duration = flag_duration(text, unit, key);
  if (duration <= 0) fail(Kind::kInvalid, "{} is {}, and must be above 0.", key, excerpt(text));
  return duration;
}

std::vector<Time> listed_times(const Forecast& forecast, ImportOptions options, TimeUnit unit,
                               const Work& work) {
  std::set<Time> times;
  for (const std::string& text : forecast.at) times.insert(flag_time(text, unit, "at"));
  if (!forecast.at_file.empty()) {
    const TimeSource source = open_time_file(forecast.at_file, options);
    if (unit == TimeUnit::kTicks) options.time.scale = TimeScale::kTicks;
    const TimeReader reader(source, options, work);
    if (reader.unit() != unit) {
      fail(Kind::kInvalid, "{} holds numbers of no known unit. Write dates, or pass --time-unit.",
           forecast.at_file);
    }
    source.rows.table->scan(source.columns, Order::kRows, work, [&](const Rows& rows) {
      for (std::size_t row = 0; row < rows.count; ++row) times.insert(reader.at(rows, row));
      if (std::ssize(times) > kMostTimes)
        fail(Kind::kInvalid, "at has more than {} times, the limit.", commas(kMostTimes));
    });
  }
  return {times.begin(), times.end()};
}

class WindowPlanner {
 public:
  WindowPlanner(Time within, TimeRange events, const Shares& shares, Periods& periods)
      : within_(within), events_(events), shares_(shares), periods_(&periods) {}

  /// Training's times count back from the start of validation, so that later events move none.
  std::vector<Time> spaced(Time every) {
    // Windows of whole days start at midnight.
    const Time grain = periods_->unit != TimeUnit::kTicks && every % kDay == 0 ? kDay : 1;
    choose_starts([&](Time first, Time last, double share) {
      const Time time = std::min(
          first + static_cast<Time>(share * static_cast<double>(last - first)), last - within_);
      return time - (time % grain + grain) % grain;
    });
    if ((events_.last - events_.first) / every > kMostTimes) {
      fail(Kind::kInvalid, "an example each {} makes more than {} times. Give every a longer one.",
           duration_text(every, periods_->unit), commas(kMostTimes));
    }
    std::vector<Time> times;
    const auto add = [&](Time anchor, Time from, Time until) {
      from = std::max(from, events_.first);
      until = std::min(until, events_.last);
      for (Time time = from + ((anchor - from) % every + every) % every; time < until;
           time += every)
        times.push_back(time);
    };
    add(valid_from_ - within_, events_.first, valid_from_);
    add(valid_from_, valid_from_, test_from_);
    add(test_from_, test_from_, events_.last);
    return fitting(std::move(times));
  }

  std::vector<Time> listed(std::vector<Time> times) {
    choose_starts([&](Time first, Time last, double share) {
      const auto begin = std::ranges::lower_bound(times, first);
      const auto count = std::ranges::upper_bound(times, last - within_) - begin;
      if (count < 2) return last;
      const auto before = std::llround(share * static_cast<double>(count));
      return begin[std::clamp<std::ptrdiff_t>(before, 1, count - 1)];
    });
    return fitting(std::move(times));
  }

 private:
  /// `cut` gives the time at a share of the way between two, with room for a window after it.
  void choose_starts(const auto& cut) {
    const auto [train, valid, test] = shares_;
    const std::optional<Time> given = periods_->valid_from;
    if (periods_->test_from || test == 0) {
      test_from_ = periods_->test_from.value_or(events_.last + 1);
    } else if (given) {
      test_from_ = std::max(*given, cut(*given, events_.last, valid / (valid + test)));
    } else {
      test_from_ = cut(events_.first, events_.last, (train + valid) / (train + valid + test));
    }
    valid_from_ = given.value_or(
        valid == 0 ? test_from_ : cut(events_.first, test_from_, train / (train + valid)));
    periods_->valid_from = valid_from_;
    periods_->test_from = test_from_;
  }

  /// Those whose windows end within their periods.
  std::vector<Time> fitting(std::vector<Time> times) const {
    std::erase_if(times, [&](Time time) {
      const Time end = time + within_;
      if (end > events_.last) return true;
      if (time >= test_from_) return false;
      if (time < valid_from_) return end > valid_from_;
      // An event at the very start of the test period sways no choice, unless validation has room
      // for only that window.
      return end > test_from_ || (end == test_from_ && time > valid_from_);
    });
    return times;
  }

  Time within_;
  TimeRange events_;
  Shares shares_;
  Periods* periods_;
  Time valid_from_ = 0;
  Time test_from_ = 0;
};

}  // namespace

Windows plan_windows(const Forecast& forecast, const ImportOptions& options, TimeRange events,
                     Periods& periods, const Work& work) {
  const TimeUnit unit = periods.unit;
  if (events.empty()) fail(Kind::kInvalid, "{} has no events.", excerpt(forecast.from));
  Windows windows;
  windows.within = positive_duration(forecast.within, unit, "within");
  WindowPlanner planner(windows.within, events, options.split.value_or(kTimeShares), periods);
  std::string when;
  if (forecast.at.empty() && forecast.at_file.empty()) {
    const Time every =
        forecast.every.empty() ? windows.within : positive_duration(forecast.every, unit, "every");
    windows.times = planner.spaced(every);
    when = "every " + duration_text(every, unit);
  } else {
    const std::vector listed = listed_times(forecast, options, unit, work);
    windows.times = planner.listed(listed);
    when = fmt::format("at those of the {} whose windows fit their periods",
                       counted(listed.size(), "listed time"));
  }
  const Time valid_from = periods.valid_from.value_or(0);
  if (windows.times.empty() || windows.times.front() >= valid_from) {
    fail(Kind::kInvalid,
         "{} has events from {} to {}, and no window of {} fits before validation starts at {}.\n"
         "Choose a shorter within, or a later --valid-from.",
         excerpt(forecast.from), time_text(events.first, unit), time_text(events.last, unit),
         duration_text(windows.within, unit), time_text(valid_from, unit));
  }
  std::string who = "each node that exists by then";
  if (forecast.active == "ever") {
    windows.active = 2 * kLatestTime + 1;
    who = "each node that has had an event by then";
  } else if (forecast.active != "all") {
    windows.active = forecast.active.empty() ? kActiveWindows * windows.within
                                             : positive_duration(forecast.active, unit, "active");
    who =
        fmt::format("each node with an event in the last {}", duration_text(*windows.active, unit));
  }
  windows.text = fmt::format(
      "Examples are taken {}, for {}. The label is {} over the node's {} in the next {}.", when,
      who, options.label_expression, forecast.from, duration_text(windows.within, unit));
  return windows;
}

}  // namespace millrace::importers
