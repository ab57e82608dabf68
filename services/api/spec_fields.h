#pragma once

#include <string>

#include "job/options.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// An option's field in a JobSpec, as text. DEVICE_CPU is "cpu", and an unspecified enum is unset.

const google::protobuf::FieldDescriptor& field_of(const Option& option);

Words get_words(const v1::JobSpec& spec, const Option& option);

/// The words must be of the field's type.
void set_words(v1::JobSpec& spec, const Option& option, const Words& words);

// The options that were chosen for a job, from its dataset or its first model. A spec names them in
// `chosen`. They are chosen once, and then go with the job and its checkpoints.

/// A spec of only those.
v1::JobSpec choices_in(const v1::JobSpec& spec);

/// `given`, with each of the `choices` that it leaves open.
v1::JobSpec with_choices(v1::JobSpec given, const v1::JobSpec& choices);

/// As a checkpoint keeps them, and back. Refuses text that is not of a spec.
std::string choices_json(const v1::JobSpec& spec);
v1::JobSpec parse_choices(const std::string& json);

/// "--hidden 64 --layer-norm", which gives the same job. Empty if nothing was chosen.
std::string choices_as_flags(const v1::JobSpec& spec);

}  // namespace millrace
