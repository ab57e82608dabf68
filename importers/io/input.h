#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace millrace::importers {

enum class Format : std::uint8_t { kText, kMatrixMarket, kParquet, kNpy, kNpz, kSqlite };

/// One file, or the parts of one table, of a format that can be read.
struct Input {
  std::string name;  ///< As the user would say it.
  std::vector<Path> files;
  Format format = Format::kText;
  std::string key = {};  ///< The array of an .npz or the table of a database, if one is named.
};

inline bool is_numpy(const Input& input) {
  return input.format == Format::kNpy || input.format == Format::kNpz;
}

/// The entries of a folder that may hold data, in order: no hidden files, READMEs or markers.
std::vector<Path> data_entries(const Path& folder);

/// The input made of these files, and of all those under these folders.
Input gather_input(std::string name, const std::vector<Path>& entries);

/// "12 parts of Parquet", for the summary.
std::string describe_input(const Input& input, std::string_view format);

/// The input that the user named: a file, a folder of parts, FILE.npz:KEY or FILE.db:TABLE.
Input open_input(const std::string& given);

}  // namespace millrace::importers
