#pragma once

#include "job/config.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// job_spec.h's work, for the options that choose the model, the sampler, the task and how it is
// learnt.

constexpr std::string_view kGnnLabDefaults = "gnnlab";
constexpr int kPinSageLayers = 3;
constexpr int kPinSageNeighbors = 5;

/// Sets the defaults of `spec` that follow from what is `given` of the model or the sampler.
void set_model_defaults(const v1::JobSpec& given, v1::JobSpec& spec);

/// `spec` has its defaults.
void check_model_spec(const v1::JobSpec& spec);

/// Where one is unset, `config` keeps its value. Refuses a name that this release does not have.
void read_model_spec(const v1::JobSpec& spec, JobConfig& config);

/// Whether the rules will choose the fanout, and the rest of the architecture with it.
bool leaves_architecture_open(const v1::JobSpec& given);

/// The depth that the flags of such a spec call for.
int layers_for(const v1::JobSpec& given, int usual);

}  // namespace millrace
