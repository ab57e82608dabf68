#include "importers/sources/matrix_market.h"

#include <algorithm>

#include "base/text.h"
#include "importers/sources/edge_list.h"
#include "importers/tables/column_names.h"
#include "importers/tables/text_fields.h"
#include "importers/tables/text_table.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kLongestLine = 1024;  // By the format's definition.

struct Preamble {
  std::string banner = "coordinate general";
  std::string sizes;
  std::uint64_t lines = 0;
};

Preamble read_preamble(const Path& file) {
  const Dialect dialect;
  BlockReader reader(file, dialect, 0);
  Preamble preamble;
  for (TextBlock block; reader.next(block);) {
    for (const Record& record : split_records(block.text, dialect)) {
      if (simplified(record.text.substr(0, kLongestLine)).starts_with("matrixmarket")) {
        preamble.banner = record.text;
      } else if (!dialect.is_comment(record.text)) {
        preamble.sizes = record.text;
        preamble.lines = block.first_line + record.line;
        return preamble;
      }
    }
  }
  fail(Kind::kInvalid, "{} ends before the line that gives its sizes. It is cut short.",
       file.native());
}

}  // namespace

bool is_bare_matrix(const Input& input) {
  const Path& file = input.files.front();
  if (input.format != Format::kText || input.files.size() > 1 ||
      file.filename().native().find(".mtx") == std::string::npos) {
    return false;
  }
  const std::vector sizes = fields_of(read_preamble(file).sizes.substr(0, kLongestLine), {});
  return sizes.size() == 3 && sizes[0] == sizes[1] && to_integer(sizes[0]) > 1 &&
         to_integer(sizes[2]) > 0;
}

Parts open_matrix_market(const Input& input, const ImportOptions& options, Report& report) {
  const Preamble preamble = read_preamble(input.files.front());
  std::vector<std::string> words = fields_of(preamble.banner.substr(0, kLongestLine), {});
  for (std::string& word : words) word = simplified(word);
  const auto says = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const bool symmetric = says("symmetric");
  if (!says("coordinate") || says("complex") || (!symmetric && !says("general"))) {
    fail(Kind::kInvalid,
         "{} starts with {}. Millrace reads coordinate matrices that are real, integer or pattern, "
         "and general or symmetric.\nLoad it with scipy.io.mmread, and save it with "
         "scipy.sparse.save_npz.",
         input.name, excerpt(preamble.banner));
  }
  std::vector<std::uint64_t> sizes;
  const std::vector<std::string> numbers = fields_of(preamble.sizes.substr(0, kLongestLine), {});
  for (const std::string& number : numbers) {
    if (const Integer size = to_integer(number).value_or(-1); size >= 0) sizes.push_back(size);
  }
  if (sizes.size() != 3 || numbers.size() != 3) {
    fail(Kind::kInvalid, "{}, line {}: {} should give the numbers of rows, columns and entries.",
         input.name, preamble.lines, excerpt(preamble.sizes));
  }
  if (sizes[0] != sizes[1] && !options.has_two_types()) {
    fail(Kind::kInvalid,
         "{} is a {} x {} matrix, and a graph's is square. If its rows and columns are different "
         "nodes, name their types with --src-type and --dst-type.",
         input.name, commas(sizes[0]), commas(sizes[1]));
  }

  Parts parts;
  parts.nodes = Stated{sizes[0], input.name + " says"};
  const TextOptions entries{
      .separator = kBlanks, .header = false, .skip_lines = preamble.lines, .comments = "%#"};
  report.note("source", "a Matrix Market file");
  parts.edges = ordered_edges(open_text_table(input, entries), options, report);
  parts.edges.rows_from = 1;
  parts.edges.count = Stated{sizes[2], fmt::format("its line {} says", preamble.lines)};
  if (symmetric) parts.edges.undirected_because = "the matrix's symmetry";
  return parts;
}

}  // namespace millrace::importers
