#pragma once

#include <CLI/CLI.hpp>

#include "job/options.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// Adds the option's flags to `command`, which writes its value into `spec` as it parses.
CLI::Option* add_option_flag(CLI::App& command, const Option& option, v1::JobSpec& spec);

/// The numbers of a list, from between commas or spaces.
Words numbers_in(const Option& option, std::string_view text);

}  // namespace millrace
