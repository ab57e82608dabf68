#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "millrace/v1/job_service.pb.h"

namespace millrace {

// The JSON that users' programs read; docs/commands.md and docs/service.md list the keys. Each ends
// with a newline.

/// result.json, and what `train --json` prints.
std::string result_json(const v1::Job& job);

/// The same, with what a server knows of the job besides.
std::string job_json(const v1::Job& job);

std::string jobs_json(const v1::ListJobsResponse& list);
std::string nodes_json(const v1::ListNodesResponse& list);
std::string log_json(const v1::ListLogEntriesResponse& list);

/// What a command has dealt with, as a list under `key`.
std::string names_json(const char* key, const std::vector<std::string>& names);

/// What `train --dry-run --json` prints.
std::string plan_json(const v1::JobSpec& spec, const v1::Plan& plan);

/// What `--json` prints for a command that ends with no job or dataset to describe.
std::string error_json(const Error& error);

/// A line of history.jsonl.
std::string epoch_json(const v1::Epoch& epoch);

}  // namespace millrace
