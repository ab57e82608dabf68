#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "importers/report.h"

namespace millrace::importers {

/// Takes how often each label occurs, and returns the label that each stands for. Those that differ
/// only in letter case or a final full stop are one, under the commonest spelling. Asks about short
/// ones such as "a" and "A", and keeps all apart if the user has accepted similar names.
std::map<std::string, std::string> merge_spellings(
    const std::map<std::string, std::uint64_t>& counts, Report& report);

}  // namespace millrace::importers
