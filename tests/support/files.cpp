#include "tests/support/files.h"

#include <cstdlib>

#include "base/error.h"

namespace millrace {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "millrace-test-XXXXXX";
  if (!mkdtemp(name.data())) fail_errno(Kind::kFailed, "create", name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void write_text(const Path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  OutputFile(path).write(0, std::span(text));
}

std::string read_text(const Path& path) {
  return InputFile(path).read_text(UINT64_MAX);
}

}  // namespace millrace
