#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "millrace/v1/job_service.pb.h"
#include "store/shared_job.h"

namespace millrace {

using SegmentBytes = BySegment<std::uint64_t>;

/// The arrays of the datasets that this node agent has loaded. Jobs share them, and they stay for
/// the next job until their memory is needed. Any thread may call it.
class DatasetCache {
 public:
  /// The arrays for these `dataset_segments`, loaded or not, which stay while they are held.
  /// `identity` is `identity_of` it: the arrays of files that have changed are not used again.
  DatasetArrays take(const std::string& name, const std::string& identity,
                     const BySegment<std::string>& segments);

  /// Frees arrays that no job holds, the longest unused first, until they take at most `bytes`.
  void trim(std::uint64_t bytes);

  struct Contents {
    SegmentBytes by_segment{};
    std::uint64_t bytes = 0;
    std::uint64_t unused_bytes = 0;
    std::vector<v1::LoadedDataset> datasets;
  };
  Contents contents() const;

 private:
  struct Entry {
    std::string name;
    std::string identity;
    std::string segment;
    std::string form;
    std::shared_ptr<SharedArray> array;
    bool stale = false;

    bool unused() const { return array.use_count() == 1; }
  };

  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< The last taken first.
};

}  // namespace millrace
