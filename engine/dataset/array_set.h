#pragma once

#include <map>
#include <memory>
#include <stop_token>

#include "engine/dataset/dataset.h"

namespace millrace {

/// A dataset's arrays in memory.
class ArraySet {
 public:
  /// `owner` keeps the bytes alive.
  void set(const ArraySpec& array, std::span<std::byte> bytes, std::shared_ptr<const void> owner) {
    arrays_[&array] = {bytes, std::move(owner)};
  }

  /// Empty if it has not been set.
  template <class T>
  std::span<T> as(const ArraySpec& array) const {
    const auto found = arrays_.find(&array);
    if (found == arrays_.end()) return {};
    return {reinterpret_cast<T*>(found->second.first.data()),
            found->second.first.size() / sizeof(T)};
  }

  Graph graph() const;

  /// Fills the memory that has been set for `array`, and checks each value. Those before it in the
  /// table are loaded already. One that needs no check or conversion is copied from its file.
  void read(const Dataset& dataset, const ArraySpec& array, const std::stop_token& stop) const;

  /// Completes it, once any edges have been held out of the graph.
  void derive(const ArraySpec& array, const std::stop_token& stop) const;

 private:
  std::map<const ArraySpec*, std::pair<std::span<std::byte>, std::shared_ptr<const void>>> arrays_;
};

}  // namespace millrace
