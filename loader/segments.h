#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "shm/segment.h"

namespace millrace {

/// Refuses to take more memory than the host has left.
void require_memory(std::uint64_t bytes, std::string_view purpose, std::string_view advice);

/// Shared memory and files, by name. Each is mapped on first use.
class Segments {
 public:
  using Files = std::map<std::string, UniqueFd>;

  /// A new segment, to be filled.
  template <class T>
  std::span<T> create(const std::string& name, std::uint64_t count) {
    return {reinterpret_cast<T*>(create_bytes(name, count * sizeof(T))), count};
  }
  template <class Values>
  void copy(const std::string& name, const Values& values) {
    std::ranges::copy(values, create<typename Values::value_type>(name, values.size()).begin());
  }
  void adopt(const std::string& name, UniqueFd file) { files_[name] = std::move(file); }

  bool has(const std::string& name) const { return files_.contains(name); }
  int descriptor(const std::string& name) const { return files_.at(name).get(); }
  /// Empty if there is none.
  template <class T>
  std::span<const T> as(const std::string& name) const {
    return mapping(name).as<const T>();
  }

  /// A fork must map them anew to get huge pages.
  void unmap() { mappings_.clear(); }
  const Files& files() const { return files_; }

 private:
  std::byte* create_bytes(const std::string& name, std::uint64_t bytes);
  const Mapping& mapping(const std::string& name) const;

  Files files_;
  mutable std::map<std::string, Mapping> mappings_;
};

}  // namespace millrace
