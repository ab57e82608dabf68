#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/dataset/shape.h"
#include "importers/options.h"
#include "importers/tables/table.h"
#include "importers/tables/text_records.h"

namespace millrace::importers {

constexpr std::size_t kWidestTable = kMaxFeatureDim + 100;

/// What the start of a text file says of the rest.
struct TextLayout {
  Dialect dialect;
  std::optional<char> decimal_mark;  ///< If a flag or some number tells.
  std::vector<Field> fields;
  std::string header;             ///< As written. Empty if there is none, or it is in a comment.
  std::uint64_t lines_above = 0;  ///< The first row, be they titles, comments or the header.
  std::vector<std::string> titles;
  std::vector<std::string> comments;
  bool comments_are_guessed = false;  ///< No flag says what starts one.
  bool starts_with_number = false;    ///< Otherwise "#tag,#other" may be a row.
  double bytes_per_row = 1;           ///< On disk.
};

/// Tells the separator, header, titles and decimal mark from the file's first 1,000 rows, unless
/// `options` give them. Where it cannot be sure, it refuses and names the flag.
TextLayout find_layout(const Path& file, const TextOptions& options);

/// Refuses a comment that could as well be a row.
void refuse_doubtful_comment(std::string_view comment, const TextLayout& layout, const Path& file,
                             std::uint64_t line);

}  // namespace millrace::importers
