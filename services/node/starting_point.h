#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "job/config.h"
#include "millrace/v1/node_service.pb.h"
#include "services/node/file_store.h"
#include "store/shared_job.h"

namespace millrace {

/// Where a job's workers are to start.
struct StartingPoint {
  std::uint64_t steps = 0;  ///< Of a sound checkpoint in the output folder, or 0 for none.
  std::vector<v1::Epoch> history;
  std::vector<std::string> warnings;
};

/// For host 0: finds the newest checkpoint that is sound, here or among those that `order` lists,
/// and has the coordinator keep it for any other hosts. Refuses one of another model or dataset.
StartingPoint choose_starting_point(const v1::Order& order, const JobConfig& config,
                                    const SharedJob& job, const FileStore& store,
                                    const std::stop_token& stop);

}  // namespace millrace
