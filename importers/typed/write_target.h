#pragma once

#include "importers/times/dataset_times.h"
#include "importers/writers/drawn_split.h"

namespace millrace::importers {

/// What the rest of a typed dataset tells the writer of a target.
struct TargetScope {
  const TypedParts* typed = nullptr;
  const Numbering* rows = nullptr;  ///< Of the table that it is for.
  std::optional<EdgeRows> edges = {};
  std::optional<Path> row_times = {};   ///< That table's file, if it has times.
  const DatasetTimes* times = nullptr;  ///< If the dataset has any.
  TimeRange events = {};                ///< Of those that it is made from.
};

/// Writes a target's folder. Returns the range of its examples' times, if a file gives them.
TimeRange write_target(TargetPart& target, const TargetScope& scope, const Path& folder,
                       const Work& work);

}  // namespace millrace::importers
