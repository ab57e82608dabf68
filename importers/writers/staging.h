#pragma once

#include <cstdint>
#include <memory>

#include "base/staged_folder.h"
#include "engine/dataset/shape.h"
#include "importers/options.h"

namespace millrace::importers {

bool belongs_to_dataset(const std::string& name);

/// Refuses a destination that is the source itself, or holds a dataset that may not be overwritten.
void check_destination(const Destination& out, const Path& source);

/// A folder to write a dataset into, if its disk has room for `bytes`. Overwriting replaces the
/// files of a dataset, and leaves any others.
std::unique_ptr<StagedFolder> stage_dataset(const Destination& out, std::uint64_t bytes,
                                            bool typed = false);

void write_meta(const Path& folder, const DatasetShape& shape);

/// Writes meta.txt, opens the dataset as training would, and only then gives it its name.
void commit_dataset(const StagedFolder& staged, const DatasetShape& shape);

}  // namespace millrace::importers
