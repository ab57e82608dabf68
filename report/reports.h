#pragma once

#include <string>
#include <vector>

#include "report/page.h"

namespace millrace {

/// The last three are JSON: result.json, the lines of history.jsonl, and the test's diagnostics or
/// nothing.
HtmlPage run_report(const std::string& name, const std::string& result,
                    const std::vector<std::string>& epochs, const std::string& diagnostics);

/// Of what `evaluate --json` prints.
HtmlPage evaluation_report(const std::string& evaluation);

}  // namespace millrace
