#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "engine/dataset/labels.h"
#include "importers/options.h"
#include "importers/tables/cell.h"

namespace millrace::importers {

/// Whether the cell stands for no target.
inline bool means_none(const Cell& cell, const ImportOptions& options, char decimal_mark = '.') {
  if (!options.unlabelled) return is_missing(cell);
  return is_empty(cell) || std::ranges::count(*options.unlabelled, to_text(cell)) > 0 ||
         std::ranges::count(*options.unlabelled, category_of(cell, decimal_mark)) > 0;
}

/// targets.bin, a row at a time in any order. Rows that follow each other are written together.
class TargetFile {
 public:
  TargetFile(const Path& folder, std::uint64_t nodes, std::uint64_t width)
      : file_(folder / "targets.bin"), width_(width), labels_(nodes, kUnlabelled), filled_(width) {}

  void set(NodeId node, std::span<const float> row) {
    if (std::ranges::all_of(row, [](float value) { return std::isnan(value); })) return;
    labels_[node] = 0;
    for (std::size_t i = 0; i < width_; ++i) filled_[i] = filled_[i] || !std::isnan(row[i]);
    put(node, row);
  }

  bool has(NodeId node) const { return labels_[node] != kUnlabelled; }

  /// Changes one value of a row that has been set.
  void amend(NodeId node, std::size_t column, float value) {
    const std::uint64_t place = node * width_ + column;
    if (place >= first_ && place - first_ < run_.size()) {
      run_[place - first_] = value;
    } else {
      file_.write(place, std::span(&value, 1));
    }
  }

  /// A column that has no value, if others have.
  std::optional<std::size_t> empty_column() const {
    const auto found = std::ranges::find(filled_, false);
    if (found == filled_.end() || std::ranges::count(filled_, true) == 0) return std::nullopt;
    return found - filled_.begin();
  }

  std::vector<Label> finish() {
    const std::vector<float> nothing(width_, NAN);
    for (std::uint64_t node = 0; node < labels_.size(); ++node) {
      if (labels_[node] == kUnlabelled) put(node, nothing);
    }
    file_.write(first_, std::span(run_));
    file_.sync();
    return std::move(labels_);
  }

 private:
  void put(std::uint64_t node, std::span<const float> row) {
    if (node * width_ != first_ + run_.size() || run_.size() > kMiB) {
      file_.write(first_, std::span(run_));
      run_.clear();
      first_ = node * width_;
    }
    run_.insert(run_.end(), row.begin(), row.end());
  }

  OutputFile file_;
  std::uint64_t width_;
  std::vector<Label> labels_;
  std::vector<bool> filled_;
  std::uint64_t first_ = 0;
  std::vector<float> run_;
};

}  // namespace millrace::importers
