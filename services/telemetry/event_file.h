#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/file.h"

namespace millrace {

/// A new file of TensorBoard's events. It only grows, so TensorBoard can follow it.
class EventFile {
 public:
  /// Its name sorts after those of the folder's earlier ones.
  explicit EventFile(const Path& folder);

  /// Has TensorBoard forget the points of this step and later, in the earlier files too.
  void start_from(std::uint64_t step);

  /// Values by their tags.
  using Points = std::map<std::string, double>;
  void add(std::uint64_t step, const Points& points);

 private:
  void append(std::uint64_t step, int field, std::string_view content);

  OutputFile file_;
  std::uint64_t bytes_ = 0;
};

bool is_event_file(std::string_view name);
void remove_event_files(const Path& folder);

}  // namespace millrace
