#pragma once

#include <map>
#include <vector>

#include "base/file.h"
#include "engine/gpu/device.h"

namespace millrace {

/// `list_gpus`, with those marked that a job on this host holds.
GpuList survey_gpus();

/// Holds GPUs against every other job on the host, whichever coordinator started it. A lease is the
/// name of an abstract socket, so it leaves no file and ends with its process. Jobs in different
/// network namespaces do not see one another's.
class GpuLeases {
 public:
  /// Returns false if another job holds it.
  bool try_take(const Gpu& gpu);

  /// Throws Error{Kind::kNoRoom} instead.
  void take(const Gpu& gpu);

  /// `survey_gpus` as this job sees it: its own GPUs are not marked.
  GpuList survey() const;

  /// Gives back all but these.
  void keep_only(const std::vector<Device>& devices);

 private:
  std::map<Device, UniqueFd> held_;
};

}  // namespace millrace
