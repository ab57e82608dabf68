#include "importers/io/input.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "importers/io/foreign.h"
#include "importers/io/stream.h"

namespace millrace::importers {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::size_t kMostParts = 1'000'000;
constexpr int kDeepestParts = 8;

/// "part-2" before "part-10".
bool in_natural_order(const Path& a, const Path& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

/// Tells the format from the first bytes, whatever the name. Refuses any other format by name,
/// with the way round it.
Format format_of(const Path& file) {
  const std::string bytes = open_unpacked(file)->read_text(1024);
  std::string_view head = bytes;
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  const bool binary = head.find('\0') != std::string_view::npos;
  Format format = Format::kText;
  if (head.starts_with("PAR1") && binary) format = Format::kParquet;
  if (head.starts_with("\x93NUMPY")) format = Format::kNpy;
  if (head.starts_with("PK\x03\x04"sv)) format = Format::kNpz;
  if (head.starts_with("SQLite format 3\0"sv)) format = Format::kSqlite;
  if (format != Format::kText) {
    if (is_packed(file)) refuse_as(file, "a binary file inside a compressed one. Unpack it first.");
    if (format == Format::kNpz) require_arrays(file);
    return format;
  }
  refuse_foreign(file, head);
  if (binary) {
    refuse_as(
        file,
        "binary or UTF-16, and of no format that Millrace reads. Save it as UTF-8 text, Parquet, "
        ".npy or .npz.");
  }
  // Its banner may have comments above it.
  while (head.find_first_of("%\r\n") == 0 && head.find('\n') != std::string_view::npos &&
         !boost::icontains(head.substr(0, head.find('\n')), "MatrixMarket"))
    head.remove_prefix(head.find('\n') + 1);
  head.remove_prefix(std::min(head.find_first_not_of("% \t\r\n"), head.size()));
  return boost::istarts_with(head, "MatrixMarket") ? Format::kMatrixMarket : Format::kText;
}

}  // namespace

std::vector<Path> data_entries(const Path& folder) {
  refuse_lake(folder);
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const auto starts = [&](std::string_view start) { return boost::istarts_with(name, start); };
    if (std::ranges::none_of(std::array{"."sv, "_"sv, "readme"sv, "license"sv, "meta."sv},
                             starts) &&
        !name.ends_with(".md")) {
      entries.push_back(entry->path());
    }
    if (entries.size() > kMostParts) refuse_as(folder, "a folder of more than a million files.");
  }
  if (error) fail(Kind::kInvalid, "cannot list {}: {}", folder.native(), error.message());
  std::ranges::sort(entries, in_natural_order);
  return entries;
}

Input gather_input(std::string name, const std::vector<Path>& entries) {
  Input input{std::move(name), {}};
  std::vector<Path> level = entries;
  for (int depth = 0; !level.empty(); ++depth) {
    std::vector<Path> below;
    for (const Path& entry : level) {
      std::error_code ignored;  // Opening it will give the reason.
      if (fs::is_directory(entry, ignored)) {
        std::ranges::move(data_entries(entry), std::back_inserter(below));
      } else if (!open_unpacked(entry)->read_text(1).empty()) {
        input.files.push_back(entry);
      }
      if (depth > kDeepestParts || input.files.size() + below.size() > kMostParts) {
        refuse_as(input.name, "a folder of more than a million files, or more than 8 levels deep.");
      }
    }
    level = std::move(below);
  }
  if (input.files.empty()) refuse_as(input.name, "empty. Did its copy or download finish?");
  std::ranges::sort(input.files, in_natural_order);
  input.format = format_of(input.files.front());
  const bool divisible = input.format == Format::kText || input.format == Format::kParquet;
  for (const Path& file : std::span(input.files).subspan(1)) {
    if (divisible && format_of(file) == input.format) continue;
    fail(
        Kind::kInvalid,
        "{} and {} cannot be parts of one table, which are all text or all Parquet. Name one file, "
        "or move the other away.",
        input.files.front().native(), file.native());
  }
  return input;
}

std::string describe_input(const Input& input, std::string_view format) {
  if (input.files.size() == 1) return std::string(format);
  return fmt::format("{} of {}", counted(input.files.size(), "part"), format);
}

Input open_input(const std::string& given) {
  std::size_t colon = entry_exists(given) ? std::string::npos : given.find(':');
  std::error_code ignored;
  while (colon != std::string::npos && !fs::is_regular_file(given.substr(0, colon), ignored))
    colon = given.find(':', colon + 1);
  if (colon == std::string::npos) return gather_input(given, {given});
  Input input = gather_input(given.substr(0, colon), {given.substr(0, colon)});
  input.key = given.substr(colon + 1);
  if (input.format == Format::kSqlite) {
    input.name = given;
  } else if (input.format != Format::kNpz) {
    refuse_as(input.name, fmt::format("no .npz file or database, so it has no array or table {}.",
                                      excerpt(input.key)));
  }
  return input;
}

}  // namespace millrace::importers
