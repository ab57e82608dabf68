#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "importers/io/spool.h"
#include "importers/work.h"

namespace millrace::importers {

using Uint128 = unsigned __int128;

template <class Record>
class Buckets;

/// Sorts any number of integers, of 64 or 128 bits, in bounded memory. They are dealt into buckets
/// by their leading bits, and each bucket is sorted alone. One that is too large for a thread's
/// buffer is dealt again, so no skew breaks the bound.
template <class Record>
class RecordSorter {
 public:
  /// Gets a stretch of the sorted whole, which it may change. Several run at once.
  using Visit = std::function<void(std::span<Record>, const InTurn&)>;

  /// No record is above `largest`. `expected`, their rough number, only sets the buckets' number.
  /// Of `work.memory`, it takes 65 % while records are added and 90 % while they are drained.
  RecordSorter(Record largest, std::uint64_t expected, const Path& scratch_file, Work work);
  RecordSorter(const RecordSorter&) = delete;
  RecordSorter& operator=(const RecordSorter&) = delete;
  ~RecordSorter();

  /// Threads with different numbers may call this at once.
  void add(int thread, std::span<const Record> records);

  /// Visits every record once. The stretches take their turns in ascending order.
  void drain(const Visit& visit);

 private:
  Work work_;
  Spool spool_;
  std::unique_ptr<Buckets<Record>> buckets_;
};

}  // namespace millrace::importers
