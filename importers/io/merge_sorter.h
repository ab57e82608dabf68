#pragma once

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <mutex>
#include <queue>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "importers/work.h"

namespace millrace::importers {

/// RecordSorter for records that are too wide for it. Each thread sorts runs into a scratch file,
/// and the runs are merged. It takes a quarter of `work.memory`.
template <class Record>
class MergeSorter {
 public:
  MergeSorter(const Path& scratch_file, const Work& work)
      : work_(&work),
        capacity_(std::min(work.memory / 4, 256 * kMiB) / sizeof(Record)),
        writer_(scratch_file),
        reader_(scratch_file),
        unsorted_(work.threads) {
    std::filesystem::remove(scratch_file);
  }

  /// Threads with different numbers may call this at once.
  void add(int thread, std::span<const Record> records) {
    std::vector<Record>& run = unsorted_[thread];
    const std::size_t most = std::max<std::size_t>(capacity_ / unsorted_.size(), records.size());
    if (run.size() + records.size() > most) spill(run);
    run.reserve(most);
    run.insert(run.end(), records.begin(), records.end());
  }

  /// Calls `visit(std::span<Record>, InTurn)` on consecutive stretches of the sorted whole.
  void drain(const auto& visit) {
    std::vector<std::size_t> taken(unsorted_.size());
    std::size_t next = 0;
    run_pipeline(
        *work_, [&](int thread) { return (taken[thread] = next++) < unsorted_.size(); },
        [&](int thread, const InTurn& /*in_turn*/) { spill(unsorted_[taken[thread]]); });
    unsorted_.clear();
    work_->progress->expect(spilled_);
    merge([&](std::span<Record> records) {
      check_stop(work_->stop);
      visit(records, [](const std::function<void()>& action) { action(); });
      work_->progress->advance(records.size());
    });
  }

 private:
  struct Run {
    std::uint64_t next = 0;  ///< In the file.
    std::uint64_t end = 0;
    std::vector<Record> buffer = {};
    std::size_t used = 0;
  };

  void spill(std::vector<Record>& records) {
    if (records.empty()) return;
    boost::sort::pdqsort_branchless(records.begin(), records.end());
    std::uint64_t first = 0;
    {
      const std::scoped_lock lock(mutex_);
      first = std::exchange(spilled_, spilled_ + records.size());
      runs_.push_back({first, spilled_});
    }
    writer_.write(first, std::span(records));
    records.clear();
  }

  /// Returns whether the run has a record left.
  bool refill(Run& run) const {
    if (run.used < run.buffer.size()) return true;
    run.buffer.resize(std::min(std::clamp<std::uint64_t>(capacity_ / runs_.size(), 64, 1 << 14),
                               run.end - run.next));
    reader_.read(run.next, std::span(run.buffer));
    run.next += run.buffer.size();
    run.used = 0;
    return !run.buffer.empty();
  }

  void merge(const auto& emit) {
    constexpr std::size_t kStretch = 1 << 16;
    const auto is_later = [](const Run* one, const Run* other) {
      return other->buffer[other->used] < one->buffer[one->used];
    };
    std::priority_queue<Run*, std::vector<Run*>, decltype(is_later)> heads;
    for (Run& run : runs_) {
      if (refill(run)) heads.push(&run);
    }
    std::vector<Record> out;
    while (!heads.empty()) {
      Run* const run = heads.top();
      heads.pop();
      out.push_back(run->buffer[run->used++]);
      if (refill(*run)) heads.push(run);
      if (out.size() < kStretch && !heads.empty()) continue;
      emit(std::span(out));
      out.clear();
    }
  }

  const Work* work_;
  std::uint64_t capacity_;  ///< In records.
  OutputFile writer_;
  InputFile reader_;
  std::vector<std::vector<Record>> unsorted_;  ///< One for each thread.
  std::mutex mutex_;                           ///< For the next two.
  std::vector<Run> runs_;
  std::uint64_t spilled_ = 0;
};

}  // namespace millrace::importers
