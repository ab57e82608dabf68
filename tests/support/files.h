#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace millrace {

/// A new folder, removed with all that is in it.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

/// Creates the file's folder too.
void write_text(const Path& path, std::string_view text);
std::string read_text(const Path& path);

template <class T>
void write_values(const Path& path, const std::vector<T>& values) {
  write_text(path, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

}  // namespace millrace
