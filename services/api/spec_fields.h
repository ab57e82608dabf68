#pragma once

#include "job/options.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// An option's field in a JobSpec, as text. DEVICE_CPU is "cpu", and an unspecified enum is unset.

const google::protobuf::FieldDescriptor& field_of(const Option& option);

Words get_words(const v1::JobSpec& spec, const Option& option);

/// The words must be of the field's type.
void set_words(v1::JobSpec& spec, const Option& option, const Words& words);

}  // namespace millrace
