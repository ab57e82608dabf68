#pragma once

#include <stop_token>

#include "base/file.h"
#include "millrace/v1/node_service.pb.h"
#include "services/node/file_store.h"

namespace millrace {

/// The folder in the node agent's state where this host's part of this attempt of a job writes. No
/// other attempt uses it, so workers that were given up for lost can harm nothing.
Path working_folder(const Path& state, const v1::Order& order);

/// Renames a working folder so that it stays until somebody removes it, and returns its new path.
Path set_aside(const Path& folder);

/// Gives the coordinator the newest checkpoint in each working folder that no job holds, since an
/// agent was killed or lost its coordinator, and removes the folder. Those that the coordinator
/// cannot take now stay for the next call, and those of jobs that it does not know are set aside.
void upload_working_folders(const Path& state, const FileStore& store, const std::stop_token& stop);

}  // namespace millrace
