#pragma once

#include <string_view>

#include "base/file.h"
#include "report/html.h"

namespace millrace {

constexpr const char* kReportFile = "report.html";

struct HtmlPage {
  std::string title;
  Html body;
};

/// Whether there is something of that name which `write_page` did not write.
bool is_foreign_page(const Path& file);
/// Refuses that, and a folder that cannot be written.
void check_page_file(const Path& file);

/// One file that runs no script and fetches nothing. It replaces only another such page.
void write_page(const Path& file, const HtmlPage& page);
/// Likewise.
void remove_report(const Path& file);

}  // namespace millrace
