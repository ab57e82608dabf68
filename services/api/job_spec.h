#pragma once

#include "job/config.h"
#include "millrace/v1/job.pb.h"
#include "plan/placement.h"

namespace millrace {

// Checks and defaults for a JobSpec, however it arrives. job/option_table.h has the options.

constexpr std::string_view kGnnLabDefaults = "gnnlab";

/// The hex digits in the id that a coordinator gives a job.
constexpr int kJobIdDigits = 12;

bool is_job_id(std::string_view text);

/// The job whose model this one predicts with or starts from. Empty if there is none.
std::string source_job(const v1::JobSpec& spec);

/// Whether the rules will choose the fanout, and the rest of the architecture with it.
bool leaves_architecture_open(const v1::JobSpec& given);

/// The depth that the flags of such a spec call for.
int layers_for(const v1::JobSpec& given, int usual);

/// Throws Error{Kind::kInvalid}, naming the flag, for a field that is set to something unusable.
void check_spec(const v1::JobSpec& spec);

void check_request_id(const std::string& id);

/// `given` with the defaults that do not depend on its workers.
v1::JobSpec with_defaults(const v1::JobSpec& given);

/// A checked spec with its workers and every default, for a host with `cores` cores.
v1::JobSpec resolve_spec(const v1::JobSpec& given, const Placement& placement, int cores,
                         std::uint64_t slot_bytes);

/// `given`, with what decides the weights fixed as it was `resolved`, so that any host gives them.
v1::JobSpec with_same_steps(v1::JobSpec given, const v1::JobSpec& resolved);

/// A spec with its defaults as the workers' plain struct. Until it is resolved it has no workers.
JobConfig to_config(const v1::JobSpec& spec);

}  // namespace millrace
