#pragma once

#include <string_view>

#include "base/file.h"
#include "report/html.h"

namespace millrace {

constexpr const char* kReportFile = "report.html";
constexpr const char* kEvaluationFile = "evaluation.html";

struct HtmlPage {
  std::string title;
  Html body;
};

/// Whether there is something of that name which `write_page` did not write.
bool is_foreign_page(const Path& file);
/// For a page that a flag names. Refuses that, a run's own report, and a folder that cannot be
/// written.
void check_page_file(const Path& file);

/// One file that runs no script and fetches nothing. It replaces only another such page.
void write_page(const Path& file, const HtmlPage& page);
/// Removes the pages about a folder's model, when another takes its place.
void remove_reports(const Path& folder);

}  // namespace millrace
