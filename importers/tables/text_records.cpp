#include "importers/tables/text_records.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kBlockBytes = 256 * kKiB;

/// Summing in bytes lets the compiler use full vectors, where std::count widens each comparison.
std::uint64_t count_lines(std::string_view text) {
  constexpr std::size_t kStep = 240;
  std::uint64_t lines = 0;
  for (; text.size() >= kStep; text.remove_prefix(kStep)) {
    std::uint8_t some = 0;
    for (std::size_t i = 0; i < kStep; ++i) some += text[i] == '\n' ? 1 : 0;
    lines += some;
  }
  return lines + std::ranges::count(text, '\n');
}

/// Turns each CR that no LF follows into one. The last byte's follower is not yet known.
void mend_line_endings(std::span<char> text) {
  if (text.empty() || std::memchr(text.data(), '\r', text.size()) == nullptr) return;
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
}

}  // namespace

bool Dialect::is_comment(std::string_view record) const {
  const std::size_t start = record.find_first_not_of(separator == "\t" ? " " : " \t");
  return start != kNowhere && comments.find(record[start]) != kNowhere;
}

bool Dialect::is_blank(std::string_view record) const {
  return std::ranges::all_of(
      record, [&](char c) { return c == ' ' || c == '\t' || separator.find(c) != kNowhere; });
}

std::size_t Dialect::record_end(std::string_view text) const {
  const std::size_t line_end = text.find('\n');
  const std::string_view line = text.substr(0, line_end);
  if (!is_csv() || line.find('"') == kNowhere || is_comment(line)) return line_end;
  // As in Arrow, a quote opens only at the start of a field, and two together stand for one.
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n') return i;
    if (text[i] != '"' || (i > 0 && text[i - 1] != separator[0])) continue;
    while ((i = text.find('"', i + 1)) != kNowhere && text.substr(i + 1).starts_with('"')) ++i;
    if (i == kNowhere) break;
  }
  return kNowhere;
}

std::string separator_name(std::string_view separator) {
  if (separator == kBlanks) return "spaces";
  if (separator == "\t") return "tabs";
  if (separator == ",") return "commas";
  if (separator == ";") return "semicolons";
  return excerpt(separator);
}

std::vector<Record> split_records(std::string_view text, const Dialect& dialect, std::size_t most) {
  std::vector<Record> records;
  std::uint32_t line = 0;
  for (std::size_t end = 0; records.size() < most && (end = dialect.record_end(text)) != kNowhere;
       text.remove_prefix(end + 1)) {
    std::string_view record = text.substr(0, end);
    if (record.ends_with('\r')) record.remove_suffix(1);
    if (!dialect.is_blank(record)) records.push_back({record, line});
    line += 1 + count_lines(record);
  }
  return records;
}

BlockReader::BlockReader(Path file, Dialect dialect, std::uint64_t skip_lines)
    : file_(std::move(file)),
      dialect_(std::move(dialect)),
      skip_lines_(skip_lines),
      stream_(open_unpacked(file_)),
      rest_(stream_->read_text(kByteOrderMark.size())) {
  if (rest_ == kByteOrderMark) rest_.clear();
}

/// Appends to the first `size` bytes of `buffer`, and returns their new number.
std::size_t BlockReader::read_more(std::vector<char>& buffer, std::size_t size) {
  const std::size_t wanted = std::max(kBlockBytes, size / 2);
  buffer.resize(std::max(buffer.size(), size + wanted + 1 + TextBlock::kPadding));
  const std::size_t got = stream_->read({&buffer[size], wanted});
  size += got;
  ended_ = got < wanted;
  if (ended_ && size > 0 && buffer[size - 1] != '\n') buffer[size++] = '\n';
  mend_line_endings({buffer.data(), size});
  return size;
}

/// The length of the longest start of `text` that is whole records, or whole lines to be skipped.
std::size_t BlockReader::whole_records(std::string_view text) const {
  std::size_t length = 0;
  if (line_ <= skip_lines_) {
    for (std::size_t end = 0, line = line_;
         line <= skip_lines_ && (end = text.find('\n', length)) != kNowhere; ++line) {
      length = end + 1;
    }
    return length;
  }
  if (!dialect_.is_csv() || text.find('"') == kNowhere) return text.rfind('\n') + 1;
  for (std::size_t end = 0; (end = dialect_.record_end(text.substr(length))) != kNowhere;) {
    length += end + 1;
  }
  return length;
}

bool BlockReader::next(TextBlock& block) {
  do {
    block.buffer.resize(std::max(block.buffer.size(), rest_.size() + TextBlock::kPadding));
    std::ranges::copy(rest_, block.buffer.begin());
    std::size_t size = rest_.size();
    if (!ended_ && size < kBlockBytes) size = read_more(block.buffer, size);
    if (size == 0) return false;
    std::size_t length = 0;
    while ((length = whole_records({block.buffer.data(), size})) == 0) {
      if (ended_) {
        fail(Kind::kInvalid,
             "{}, line {}: a quote opens and is never closed. Close it or remove it.",
             file_.native(), line_);
      }
      if (size > kLongestRecord) {
        fail(
            Kind::kInvalid,
            "{}, line {}: the row is longer than 16 MiB, which is the limit. Is a quote left open?",
            file_.native(), line_);
      }
      size = read_more(block.buffer, size);
    }
    rest_.assign(&block.buffer[length], size - length);
    block.text = {block.buffer.data(), length};
    block.first_line = std::exchange(line_, line_ + count_lines(block.text));
  } while (block.first_line <= skip_lines_);
  return true;
}

}  // namespace millrace::importers
