#pragma once

#include <string_view>

namespace millrace {

/// The part of `millrace doctor` that needs libtorch or CUDA. Writes one JSON object to the file
/// `fd`: for the subject "host" the libraries' versions and the GPUs, and for a device its
/// self-test.
void write_doctor_report(std::string_view subject, int fd);

}  // namespace millrace
