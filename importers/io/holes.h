#pragma once

#include <cstdint>

#include "base/file.h"
#include "importers/work.h"

namespace millrace::importers {

/// Whether these bytes of a sparse file take no room on disk. They read as zeros.
bool is_hole(const InputFile& file, std::uint64_t offset, std::uint64_t bytes);

/// The file's size without its holes.
std::uint64_t bytes_outside_holes(const InputFile& file);

/// Copies and syncs a file. Holes stay holes.
void copy_file(const Path& from, const Path& to, const Work& work);

}  // namespace millrace::importers
