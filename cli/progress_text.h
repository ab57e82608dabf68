#pragma once

#include <cstddef>
#include <string>

#include "millrace/v1/job.pb.h"

namespace millrace {

// How far a job has come, and what came of it, in words.

/// The position, rate and time left, after a bar of `bar_width` cells unless that is 0. It has no
/// newline.
std::string progress_text(const v1::Job& job, std::size_t bar_width);

/// Where the model is; empty if there is none.
std::string saved_text(const v1::Job& job);

/// The accuracy, where the time went, and which side limited it.
std::string summary_text(const v1::Job& job);

}  // namespace millrace
