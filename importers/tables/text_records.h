#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "importers/io/stream.h"

namespace millrace::importers {

/// The separator that stands for any run of spaces and tabs.
constexpr const char* kBlanks = " ";

/// The separator of a file whose every line is one field, exactly as it stands.
constexpr const char* kWholeLines = "\n";

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kLongestRecord = std::size_t{16} << 20;

/// How a text file divides into records, and those into fields.
struct Dialect {
  std::string separator = kBlanks;
  std::string comments = "#%";
  /// A record ends with a dictionary, as NetworkX writes an edge. Its weight is the last field.
  bool has_attributes = false;

  /// Whether it is one that a CSV parser reads. Only there may a field in quotes span lines.
  bool is_csv() const {
    return separator.size() == 1 && separator != kBlanks && separator != kWholeLines &&
           !has_attributes;
  }

  bool is_comment(std::string_view record) const;

  /// Nothing but spaces and separators, as a spreadsheet saves an empty row.
  bool is_blank(std::string_view record) const;

  /// The position of the newline that ends the first record, which may have others in quotes.
  /// npos if the text ends first.
  std::size_t record_end(std::string_view text) const;
};

/// "commas", "spaces".
std::string separator_name(std::string_view separator);

struct Record {
  std::string_view text;   ///< Without its line ending.
  std::uint32_t line = 0;  ///< From 0, in the text that it was cut from.
};

/// The records that end within `text`, apart from blank ones, and no more than `most`.
std::vector<Record> split_records(std::string_view text, const Dialect& dialect,
                                  std::size_t most = SIZE_MAX);

/// Whole records of a file. Every line ends in "\n" or "\r\n", whatever it ended in there.
struct TextBlock {
  /// How many bytes past `text` may be read.
  static constexpr std::size_t kPadding = 16;

  std::vector<char> buffer;
  std::string_view text;
  std::uint64_t first_line = 1;
};

/// Cuts a text file, unpacked if need be, into blocks.
class BlockReader {
 public:
  /// Leaves out a byte order mark and the first `skip_lines` lines.
  BlockReader(Path file, Dialect dialect, std::uint64_t skip_lines);

  /// Returns false at the end. Refuses a record longer than kLongestRecord, and an open quote.
  bool next(TextBlock& block);

  std::uint64_t consumed() const { return stream_->consumed(); }

 private:
  std::size_t read_more(std::vector<char>& buffer, std::size_t size);
  std::size_t whole_records(std::string_view text) const;

  Path file_;
  Dialect dialect_;
  std::uint64_t skip_lines_;
  std::unique_ptr<Stream> stream_;
  std::string rest_;  ///< What followed the last block.
  std::uint64_t line_ = 1;
  bool ended_ = false;
};

}  // namespace millrace::importers
