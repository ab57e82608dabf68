#pragma once

#include <functional>

#include "loader/sampled_batch.h"

namespace millrace {

/// The arrays that Python gets for a batch, under PyG's names, laid out in one buffer.
class BatchArrays {
 public:
  /// Both must outlive it.
  BatchArrays(const LoadedData& data, const SampledBatch& batch, bool from_disk);

  std::uint64_t bytes() const { return bytes_; }
  /// For each array: its part, its name, its NumPy type, its shape and its offset. A part is
  /// "table 0", "relation 2" or "examples".
  const StoredJson& layout() const { return layout_; }
  /// Gathers them.
  void fill(std::span<std::byte> buffer) const;

 private:
  using Rows = std::span<const std::uint32_t>;

  template <class T>
  void add(const char* name, std::vector<std::uint64_t> shape, std::function<void(T*)> fill);
  template <class T, class Value>
  void add_copy(const char* name, const std::vector<Value>& values);
  template <class T, class Value, class Index>
  void add_picked(const char* name, std::span<const Value> values, std::span<const Index> picks);
  void add_features(const char* name, std::size_t table, Rows rows);
  void add_labels(const char* name, std::size_t target, Rows rows);
  void add_masks(std::size_t target, Rows rows);
  void add_table(std::size_t table);
  void add_relation(std::size_t r);
  void add_examples();
  template <class Index>
  Rows pick_rows(Rows rows, const std::vector<Index>& picks);

  const LoadedData* data_;
  const SampledBatch* batch_;
  bool from_disk_;
  std::string part_;
  std::uint64_t bytes_ = 0;
  StoredJson layout_ = StoredJson::array();
  std::vector<std::function<void(std::byte* buffer)>> fills_;
  std::vector<std::vector<std::uint32_t>> picked_rows_;
};

}  // namespace millrace
