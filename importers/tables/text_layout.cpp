#include "importers/tables/text_layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/text.h"
#include "importers/tables/amounts.h"
#include "importers/tables/column_names.h"
#include "importers/tables/dates.h"
#include "importers/tables/text_fields.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kMostTitles = 20;
constexpr std::size_t kMostComments = 100;

using Fields = std::vector<std::string>;

/// The start of a file, from its last few comments to well into its rows.
struct FilePrefix {
  std::string text;
  std::uint64_t first_line = 1;
  std::vector<std::string> comments;  ///< Above `text`.
};

FilePrefix read_head(const Path& file, const TextOptions& options, const Dialect& by_line) {
  BlockReader reader(file, by_line, options.skip_lines);
  FilePrefix head;
  std::size_t rows = 0;

  for (TextBlock block;
       rows < kMostTitles && head.text.size() < kLongestRecord / 4 && reader.next(block);) {
    if (rows == 0) {
      for (const Record& comment :
           split_records(head.text, by_line, kMostComments - head.comments.size())) {
        head.comments.emplace_back(comment.text);
      }
      head.text.clear();
      head.first_line = block.first_line;
    }
    head.text += block.text;

    rows += std::ranges::count_if(split_records(block.text, by_line), [&](const Record& record) {
      return !by_line.is_comment(record.text);
    });
  }
  return head;
}

/// The head as one separator divides it.
struct Tokenization {
  Dialect dialect;
  std::vector<Record> records;  ///< No comments.
  std::vector<Fields> rows;
  std::size_t width = 0;     ///< The commonest number of fields.
  double regularity = 0;     ///< The share of the rows that have that many.
  double numeric_share = 0;  ///< The share of those that are all numbers.
  /// The fields and the line of a row past the limit, at which the reading stopped.
  std::optional<std::pair<std::size_t, std::uint32_t>> too_wide = {};
};

Tokenization read_with(std::string_view text, Dialect dialect) {
  constexpr std::size_t kMostCells = 200'000;
  Tokenization reading{.dialect = std::move(dialect), .records = {}, .rows = {}};
  std::map<std::size_t, std::size_t> widths;
  std::size_t cells = 0;
  for (const Record& record : split_records(text, reading.dialect)) {
    if (reading.dialect.is_comment(record.text)) continue;
    if (reading.rows.size() == kSampleRows || (cells > kMostCells && reading.rows.size() > 2))
      break;
    if (const std::size_t count = count_fields(record.text, reading.dialect);
        count > kWidestTable) {
      reading.too_wide = {count, record.line};
      break;
    }
    reading.records.push_back(record);
    Fields& row = reading.rows.emplace_back(fields_of(record.text, reading.dialect));
    if (row.empty()) row.emplace_back();
    const std::size_t width = row.size();
    cells += width;
    // A tie goes to the later rows, since titles come first.
    if (++widths[width] >= widths[reading.width]) reading.width = width;
  }
  if (reading.rows.empty()) return reading;
  const auto regular = static_cast<double>(widths[reading.width]);
  const auto numeric = std::ranges::count_if(reading.rows, [&](const Fields& row) {
    return row.size() == reading.width && std::ranges::all_of(row, looks_numeric);
  });
  reading.regularity = regular / static_cast<double>(reading.rows.size());
  reading.numeric_share = static_cast<double>(numeric) / regular;
  return reading;
}

/// IPv6 addresses have "::" in them too, so a doubled separator must do better than the usual ones,
/// or leave out only the empty fields between two bars.
bool beats_usual(const Tokenization& doubled, const Tokenization& best,
                 const Tokenization& blanks) {
  const bool halves = doubled.dialect.separator == "||" && 2 * doubled.width == best.width + 1 &&
                      doubled.regularity >= best.regularity;
  const double usual = std::max(best.regularity, blanks.width > 1 ? blanks.regularity : 0);
  return doubled.width > 1 && (halves || doubled.regularity > usual);
}

/// Takes the separator that gives the most rows one width. Text often has spaces inside its fields,
/// so those win only where they leave numbers, or where no other separator divides the rows.
Tokenization choose_reading(std::string_view text, const TextOptions& options,
                            const Dialect& by_line) {
  const auto read = [&](std::string separator) {
    return read_with(text, {std::move(separator), by_line.comments, by_line.has_attributes});
  };
  if (options.separator) return read(*options.separator);
  Tokenization best;
  for (const char* const separator : {"\t", ";", ",", "|"}) {
    if (text.find(separator) == std::string_view::npos) continue;
    Tokenization reading = read(separator);
    if (reading.too_wide && reading.regularity >= best.regularity) return reading;
    if (reading.width > 1 && reading.regularity > best.regularity) best = std::move(reading);
  }
  Tokenization blanks = read(kBlanks);
  if (blanks.too_wide && best.width == 0) return blanks;
  if (const char* const doubled = best.dialect.separator == "|" ? "||" : "::";
      text.find(doubled) != std::string_view::npos) {
    if (Tokenization reading = read(doubled); beats_usual(reading, best, blanks)) return reading;
  }
  const bool leaves_numbers = blanks.width >= best.width && blanks.numeric_share > 0.5 &&
                              (best.numeric_share < 0.5 || blanks.regularity > best.regularity);
  if (blanks.width > 1 && (best.width == 0 || leaves_numbers)) return blanks;
  return best.width > 0 ? best : read(",");
}

/// Refuses rows that each start with another node and are of many lengths, or are of any length
/// in a file that is named for that.
void refuse_adjacency_list(const Tokenization& reading, const FilePrefix& head, const Path& file) {
  // NetworkX dates only these.
  const bool dated = head.text.starts_with('#') && head.text.find("\n# GMT ") != std::string::npos;
  if (dated && head.text.find('{') != std::string::npos) {
    fail(Kind::kInvalid,
         "{} is a multiline adjacency list. Convert it in Python, and import edges.csv:\n"
         "networkx.to_pandas_edgelist(networkx.read_multiline_adjlist(FILE)).to_csv(\"edges.csv\", "
         "index=False)",
         file.native());
  }
  std::set<std::size_t> widths;
  std::set<std::string_view> firsts;
  std::set<std::string_view> others;
  for (const Fields& row : reading.rows) {
    widths.insert(row.size());
    firsts.insert(row[0]);
    others.insert(row.begin() + 1, row.end());
  }
  const auto recurring =
      std::ranges::count_if(others, [&](std::string_view cell) { return firsts.contains(cell); });
  const auto is_linked = [&](const Fields& row) {
    return row.size() == reading.width || others.contains(row[0]) ||
           std::ranges::any_of(std::span(row).subspan(1),
                               [&](const std::string& cell) { return firsts.contains(cell); }) ||
           std::ranges::all_of(row, looks_numeric);
  };
  const bool named = dated || file.filename().native().find(".adjlist") != std::string::npos;
  const bool shaped = widths.size() > 2 && firsts.size() == reading.rows.size() &&
                      reading.regularity < 0.75 && recurring > 0 &&
                      std::ranges::all_of(reading.rows, is_linked);
  if (!shaped && !(named && widths != std::set<std::size_t>{2})) return;
  const std::string& separator = reading.dialect.separator;
  fail(Kind::kInvalid,
       "{0} is an adjacency list: a row has a node and then all its neighbours. Make it an edge a "
       "row, and import edges.csv:\n"
       "awk {1}'BEGIN {{ print \"source,target\" }} !/^#/ {{ sub(/:$/, \"\", $1); for (i = 2; i <= "
       "NF; i++) print $1 "
       "\",\" "
       "$i }}' FILE > edges.csv",
       file.native(), separator == kBlanks ? "" : fmt::format("-F '[{}]+' ", separator[0]));
}

/// R writes no name for the column of its rows' names, and some programs none after a final
/// separator.
void widen_header(Tokenization& reading) {
  for (std::size_t i = 0;
       i < kMostTitles && i + 1 < reading.rows.size() && reading.rows[i].size() != reading.width;
       ++i) {
    Fields& row = reading.rows[i];
    const Fields& next = reading.rows[i + 1];
    if (row.size() + 1 != reading.width || next.size() != reading.width ||
        std::ranges::any_of(row, looks_numeric) || std::ranges::any_of(next, is_column_name))
      continue;
    const bool quoted = row.size() > 1 && reading.records[i].text.starts_with('"');
    if (quoted || std::ranges::count_if(row, is_column_name) >=
                      std::min<std::ptrdiff_t>(2, std::ssize(row))) {
      row.insert(next.back().empty() ? row.end() : row.begin(), "");
    }
  }
}

/// A number, an amount, a list or a date, as a header's names seldom are.
bool is_value(const std::string& cell) {
  return looks_numeric(cell) || cell.starts_with('[') || read_amount(cell, '.') ||
         read_amount(cell, ',') || read_date(cell) != DateReadings();
}

/// A wide table has a column for each day, hour or percentile.
bool may_head_numbers(const std::string& cell) {
  return read_date(cell) != DateReadings() || cell.find_first_of(":%") != std::string::npos ||
         !read_amount(cell, '.').value_or(Amount()).unit.empty();
}

/// Tells titles and a header from rows.
class HeaderDetector {
 public:
  HeaderDetector(const Tokenization& reading, const TextOptions& options)
      : reading_(&reading), options_(&options), numeric_(reading.width), plain_(reading.width) {
    for (std::size_t column = 0; column < reading.width; ++column) {
      int numbers = 0;
      int words = 0;
      int plain = 0;
      for (const Fields& row : reading.rows) {
        if (row.size() != reading.width || is_missing(row[column])) continue;
        ++(is_value(row[column]) ? numbers : words);
        plain += static_cast<int>(looks_numeric(row[column]));
      }
      numeric_[column] = numbers > 0 && numbers >= words;
      plain_[column] = plain > 0 && plain + 1 >= numbers;
    }
  }

  bool is_numeric(std::size_t column) const { return numeric_[column]; }

  bool is_title(std::size_t index) const {
    if (index >= kMostTitles || index + 1 >= reading_->rows.size()) return false;
    const Fields& row = reading_->rows[index];
    const auto first = std::ranges::find_if_not(row, &std::string::empty);
    if (first == row.end() || looks_numeric(*first)) return false;
    if (row.size() != reading_->width) {
      // A header of the wrong width is a fault to report.
      const bool of_names = row.size() > 1 && std::ranges::all_of(row, [](const std::string& cell) {
                              return cell.empty() || is_column_name(cell);
                            });
      return !of_names && !is_made_of_values(index);
    }
    const bool lone = row.size() > 1 && std::ranges::count(row, "") + 1 == std::ssize(row) &&
                      first == row.begin();
    const Fields& next = reading_->rows[index + 1];
    return lone || (options_->header.value_or(true) && words_over_numbers(row) &&
                    words_over_numbers(next) &&
                    std::ranges::count_if(next, is_column_name) >
                        std::ranges::count_if(row, is_column_name));
  }

  /// Returns nothing if the row could be either.
  std::optional<bool> is_header(std::size_t index) const {
    const Fields& row = reading_->rows[index];
    if (row.size() != reading_->width) return false;
    if (options_->header) return options_->header;
    if (words_over_numbers(row) || numbers_its_columns(row)) return true;
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (numeric_[column] && is_column_name(row[column])) return true;
    }
    if (std::ranges::count(numeric_, true) > 0 || recurs(index)) return false;
    if (std::ranges::any_of(row, is_column_name) || has_known_name(row) ||
        std::ranges::count_if(row, names_usual_end) >= 2 ||
        std::ranges::count_if(row, ends_in_id) >= 2)
      return true;
    // A header that is misread in a single column is found out later, as an id or a row too many.
    if (row.size() == 1 || std::ranges::any_of(row, looks_numeric)) return false;
    return std::nullopt;
  }

 private:
  static bool ends_in_id(const std::string& cell) {
    const std::vector<std::string> words = words_of(cell);
    return words.size() > 1 && words.back() == "id" &&
           cell.find_first_of("0123456789") == std::string::npos;
  }

  /// "user_id" is one for the type "users", and the id "user1" is not.
  bool has_known_name(const Fields& row) const {
    return std::ranges::any_of(row, [&](const std::string& cell) {
      const bool has_digit = cell.find_first_of("0123456789") != std::string::npos;
      const std::string kind = has_digit ? "" : kind_named(cell);
      return std::ranges::any_of(options_->known_names, [&](const std::string& name) {
        return !cell.empty() && !looks_numeric(cell) &&
               (cell == name || (kind.size() > 2 && kind == kind_named(name)));
      });
    });
  }

  bool words_over_numbers(const Fields& row) const {
    bool any = false;
    for (std::size_t column = 0; column < row.size() && row.size() == numeric_.size(); ++column) {
      if (!numeric_[column] || is_missing(row[column])) continue;
      if (is_value(row[column]) && !(plain_[column] && may_head_numbers(row[column]))) return false;
      any = true;
    }
    return any;
  }

  /// As pandas heads a matrix: ",0,1,2" or "id,0,1,2".
  bool numbers_its_columns(const Fields& row) const {
    std::size_t next = 0;
    for (const std::string& cell : row) {
      if (looks_numeric(cell) && cell != std::to_string(next++)) return false;
    }
    const bool heads_index = row[0].empty() && !reading_->rows.back()[0].empty();
    return next >= 1 && (heads_index || (row[0].size() > 1 && is_column_name(row[0])));
  }

  /// As a row is that has too many fields or too few, and no title.
  bool is_made_of_values(std::size_t index) const {
    const Fields& row = reading_->rows[index];
    return row.size() > 1 && row.size() <= kSampleRows &&
           std::ranges::all_of(row, [&](const std::string& cell) {
             return !is_column_name(cell) &&
                    std::ranges::any_of(
                        std::span(reading_->rows).subspan(index + 1),
                        [&](const Fields& later) { return std::ranges::count(later, cell) > 0; });
           });
  }

  bool recurs(std::size_t index) const {
    const Fields& row = reading_->rows[index];
    return std::ranges::any_of(
        std::span(reading_->rows).subspan(index + 1), [&](const Fields& later) {
          return later != row &&
                 std::ranges::any_of(std::span(row).first(std::min<std::size_t>(row.size(), 8)),
                                     [&](const std::string& cell) {
                                       return !cell.empty() && std::ranges::count(later, cell) > 0;
                                     });
        });
  }

  const Tokenization* reading_;
  const TextOptions* options_;
  std::vector<bool> numeric_;
  std::vector<bool> plain_;  ///< All its values but one are plain numbers.
};

/// SNAP and numpy.savetxt put the header in the last comment.
Fields header_in_comment(std::string_view comment, const Tokenization& reading) {
  comment.remove_prefix(
      std::min(comment.find_first_not_of(reading.dialect.comments + " \t"), comment.size()));
  for (const std::string& separator : {reading.dialect.separator, std::string(kBlanks)}) {
    if (count_fields(comment, {separator}) != reading.width) continue;
    Fields names = fields_of(comment, {separator});
    const auto known = std::ranges::count_if(names, is_column_name);
    if (names.size() == reading.width && known >= (separator == kBlanks ? 2 : 1)) return names;
  }
  return {};
}

/// The decimal mark of a number that has one which cannot mark thousands.
std::optional<char> evident_mark(std::string_view cell) {
  const std::size_t mark = cell.find_last_of(".,");
  if (mark == std::string::npos) return std::nullopt;
  if (!looks_numeric(cell)) {
    const bool fits = read_amount(cell, cell[mark]).has_value();
    return fits && !read_amount(cell, cell[mark] == '.' ? ',' : '.') ? std::optional(cell[mark])
                                                                     : std::nullopt;
  }
  const std::size_t start = cell.find_first_not_of("+-");
  if (mark + 4 == cell.size() && mark - start <= 3 && cell[start] != '0') return std::nullopt;
  return cell[mark];
}

/// A point if any number has one, or else a comma if any has that.
std::optional<char> find_decimal_mark(const std::vector<Field>& fields) {
  std::optional<char> found;
  for (const Field& field : fields) {
    // Among words, "1,2" may be a list and "2.0" a version.
    const auto is_word = [](const std::string& cell) {
      return !is_missing(cell) && !is_value(cell);
    };
    if (2 * std::ranges::count_if(field.sample, is_word) > std::ssize(field.sample)) continue;
    for (const std::string& cell : field.sample) {
      const std::optional<char> mark = evident_mark(cell);
      if (mark == '.') return mark;
      if (mark) found = mark;
    }
  }
  return found;
}

std::vector<Field> sample_fields(const Tokenization& reading, std::size_t first_row,
                                 const Fields& names) {
  std::vector<Field> fields(reading.width);
  for (std::size_t column = 0; column < names.size(); ++column) fields[column].name = names[column];
  for (const Fields& row : std::span(reading.rows).subspan(first_row)) {
    if (row.size() != reading.width || row == names) continue;
    for (std::size_t column = 0; column < row.size(); ++column)
      fields[column].sample.push_back(row[column]);
  }
  return fields;
}

}  // namespace

TextLayout find_layout(const Path& file, const TextOptions& options) {
  Dialect by_line{kBlanks, options.comments.value_or("#%")};
  const FilePrefix head = read_head(file, options, by_line);
  for (const Record& record : split_records(head.text, by_line, 2 * kMostComments)) {
    if (by_line.is_comment(record.text)) continue;
    by_line.has_attributes =
        options.holds_edges && find_attributes(record.text) != std::string_view::npos;
    break;
  }
  Tokenization reading = choose_reading(head.text, options, by_line);
  if (const auto row = reading.too_wide) {
    fail(Kind::kInvalid,
         "{}, line {}: the row has {} fields, and the limit is {}. Mend or remove it.",
         file.native(), head.first_line + row->second, commas(row->first), commas(kWidestTable));
  }
  if (options.header.value_or(true)) widen_header(reading);
  if (reading.width == 0) {
    fail(Kind::kInvalid,
         "{} has no rows, only empty lines and comments, or a quote that never closes.{}",
         file.native(),
         head.text.find_first_of(by_line.comments) == std::string::npos
             ? ""
             : " If rows start with # or %, pass --comments none.");
  }
  if (options.holds_edges) refuse_adjacency_list(reading, head, file);

  TextLayout layout;
  layout.dialect = reading.dialect;
  const HeaderDetector top(reading, options);
  std::size_t row = 0;
  for (; top.is_title(row); ++row) layout.titles.emplace_back(reading.records[row].text);
  const Record& first = reading.records[row];
  const std::optional<bool> has_header = top.is_header(row);
  if (!has_header) {
    fail(Kind::kInvalid,
         "{0}, line {1}: {2} could be a header or a row. Pass {3}header yes or {3}header no.",
         file.native(), head.first_line + first.line, excerpt(first.text), options.prefix);
  }
  layout.lines_above = head.first_line - 1 + first.line;
  Fields names;
  if (*has_header) {
    layout.header = first.text;
    layout.lines_above += 1 + std::ranges::count(first.text, '\n');
    names = reading.rows[row++];
  }

  std::vector<Record> comments = split_records(head.text, by_line);
  std::erase_if(comments, [&](const Record& record) {
    return record.line >= first.line || !by_line.is_comment(record.text);
  });
  layout.comments = head.comments;
  for (const Record& comment : comments) layout.comments.emplace_back(comment.text);
  if (!*has_header && !comments.empty() && options.header.value_or(true)) {
    names = header_in_comment(comments.back().text, reading);
    if (!names.empty()) comments.pop_back();
  }
  layout.fields = sample_fields(reading, row, names);
  layout.decimal_mark =
      options.decimal_mark ? options.decimal_mark : find_decimal_mark(layout.fields);
  layout.comments_are_guessed = !options.comments;
  layout.starts_with_number = top.is_numeric(0);
  if (!*has_header) {
    for (const Record& comment : comments)
      refuse_doubtful_comment(comment.text, layout, file, head.first_line + comment.line);
  }

  // Sorted files start with their shortest rows, so the later part of the head is the better guide.
  const std::string_view late = std::string_view(head.text).substr(head.text.size() / 2);
  layout.bytes_per_row = packing_ratio(file) * static_cast<double>(late.size()) /
                         static_cast<double>(std::ranges::count(late, '\n'));
  return layout;
}

void refuse_doubtful_comment(std::string_view comment, const TextLayout& layout, const Path& file,
                             std::uint64_t line) {
  const std::string_view text = trimmed(comment);
  if (!layout.comments_are_guessed || text.size() < 2 || text.find_first_of(" \t#%-=", 1) == 1)
    return;
  if (count_fields(text, layout.dialect) != layout.fields.size()) return;
  const Fields fields = fields_of(text, layout.dialect);
  if (fields.empty()) return;
  if (layout.starts_with_number) {
    if (text.starts_with("#N/A") ||
        (text.starts_with('#') && fields[0].find_last_of("!?") + 1 == fields[0].size())) {
      fail(Kind::kInvalid,
           "{}, line {}: {} starts with a spreadsheet's error. Mend or remove that row.",
           file.native(), line, excerpt(text));
    }
    return;
  }
  fail(Kind::kInvalid,
       "{}, line {}: {} could be a comment, or a row whose first name starts with {}. Pass "
       "--comments none if it is a row, or --comments '{}'.",
       file.native(), line, excerpt(text), text[0], text[0]);
}

}  // namespace millrace::importers
