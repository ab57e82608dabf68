#pragma once

#include <string>

#include "millrace/v1/job_service.pb.h"

namespace millrace {

// What a server has, for people. Each text is whole lines, and times are local.

std::string status_text(const v1::Job& job);
std::string jobs_table(const v1::ListJobsResponse& list);
std::string nodes_table(const v1::ListNodesResponse& list);
std::string log_text(const v1::ListLogEntriesResponse& list);

}  // namespace millrace
