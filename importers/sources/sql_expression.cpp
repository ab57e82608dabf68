#include "importers/sources/sql_expression.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "base/text.h"

namespace millrace::importers {
namespace {

bool is_word_letter(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c >= 0x80;
}

[[noreturn]] void refuse_expression(std::string_view expression, std::string_view fault) {
  fail(Kind::kInvalid, "--label-expression is {}, which has {}. Give one SQL expression.",
       excerpt(expression), fault);
}

/// Takes a quoted string or name off the start of `rest`, and returns what is in it.
std::string take_quoted(std::string_view& rest, std::string_view expression) {
  const char quote = rest[0];
  std::string text;
  for (bool first = true; rest.starts_with(quote); first = false) {
    const std::size_t end = rest.find(quote, 1);
    if (end == std::string_view::npos) refuse_expression(expression, "an open quote");
    text += rest.substr(first ? 1 : 0, first ? end - 1 : end);
    rest.remove_prefix(end + 1);
  }
  return text;
}

/// The words and quoted names, but for those of functions.
std::vector<std::string> names_in(std::string_view expression) {
  std::vector<std::string> names;
  int depth = 0;
  for (std::string_view rest = expression; !rest.empty() && depth >= 0;) {
    if (rest[0] == '\'') {
      take_quoted(rest, expression);
    } else if (rest[0] == '"') {
      names.push_back(take_quoted(rest, expression));
    } else if (is_word_letter(rest[0])) {
      const std::string word(rest.begin(), std::ranges::find_if_not(rest, is_word_letter));
      rest.remove_prefix(word.size());
      if (!trimmed(rest).starts_with('(') && !to_number(std::string_view(word)))
        names.push_back(word);
    } else if (rest[0] == ';' || rest.starts_with("--") || rest.starts_with("/*")) {
      refuse_expression(expression, "a semicolon or a comment");
    } else {
      depth += static_cast<int>(rest[0] == '(') - static_cast<int>(rest[0] == ')');
      rest.remove_prefix(1);
    }
  }
  if (depth != 0) refuse_expression(expression, "a bracket without its other half");
  return names;
}

}  // namespace

std::string sql_name(const Table& table, std::size_t column) {
  const std::string& name = table.fields[column].name;
  return name.empty() ? fmt::format("column{}", column + 1) : name;
}

std::vector<std::size_t> columns_named(std::string_view expression, const Table& table) {
  std::set<std::size_t> columns;
  for (const std::string& name : names_in(expression)) {
    std::size_t matches = 0;
    for (std::size_t column = 0; column < table.fields.size(); ++column) {
      if (!boost::iequals(name, sql_name(table, column))) continue;
      columns.insert(column);
      if (++matches == 1 && !table.fields[column].has_lists) continue;
      fail(Kind::kInvalid, "--label-expression uses {}, and {} has {}.", excerpt(name), table.name,
           matches > 1 ? "two such columns. Rename one"
                       : "lists there. Use a column of single values");
    }
  }
  return {columns.begin(), columns.end()};
}

std::string sql_quoted(std::string_view text, char quote) {
  return quote +
         boost::replace_all_copy(std::string(text), std::string(1, quote), std::string(2, quote)) +
         quote;
}

}  // namespace millrace::importers
