#include "importers/io/foreign.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <iterator>
#include <sstream>

#include "base/error.h"
#include "importers/io/stream.h"

namespace millrace::importers {
namespace {

struct ForeignFormat {
  std::string_view signature;
  std::string_view what;
};

constexpr auto kForeign = std::to_array<ForeignFormat>({
    {"\xFF\xFE", "UTF-16 text. Save it as UTF-8 (in Excel: \"CSV UTF-8\")."},
    {"\xFE\xFF", "UTF-16 text. Save it as UTF-8 (in Excel: \"CSV UTF-8\")."},
    {"\x89HDF", "an HDF5 file. Read it with h5py, and save its arrays with numpy.save."},
    {"MATLAB ",
     "a MATLAB file. Read it with scipy.io.loadmat, and save with scipy.sparse.save_npz."},
    {"ARROW1", "a Feather file. Save it as Parquet, with pyarrow.parquet.write_table."},
    {"\xD0\xCF\x11\xE0", "an Excel workbook. Save the sheet as CSV."},
    {"\xFD\x37zXZ", "compressed with xz. Unpack it with unxz."},
    {"7z\xBC\xAF", "a 7-Zip archive. Unpack it first."},
    {"version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the data."},
    {"<!DOCTYPE html", "a web page, so its download probably failed. Download it again."},
    {"<html", "a web page, so its download probably failed. Download it again."},
    {"{", "JSON. Save it as CSV or Parquet, with a row for each edge or node."},
    {"[{", "JSON. Save it as CSV or Parquet, with a row for each edge or node."},
    {"[[", "JSON. Save it as CSV or Parquet, with a row for each edge or node."},
});

/// A format for whole graphs, by the first words of one of its first lines.
struct GraphFormat {
  std::string_view start;  ///< Without spaces.
  std::string_view name;
  std::string_view reader;  ///< NetworkX's.
};

constexpr auto kGraphFormats = std::to_array<GraphFormat>({
    {"<graphml", "GraphML", "read_graphml(FILE)"},
    {"<gexf", "GEXF", "read_gexf(FILE)"},
    {"graph[", "GML", "read_gml(FILE, label=None)"},
    {"*vertices", "a Pajek file", "read_pajek(FILE)"},
    {"leda.graph", "a LEDA graph", "read_leda(FILE)"},
    {"graph{", "Graphviz's DOT", "nx_pydot.read_dot(FILE)"},
    {"digraph{", "Graphviz's DOT", "nx_pydot.read_dot(FILE)"},
});

/// The words of each line.
std::vector<std::vector<std::string>> words_by_line(std::string_view head) {
  std::vector<std::vector<std::string>> lines;
  std::istringstream text{std::string(head)};
  for (std::string line; std::getline(text, line);) {
    std::istringstream words(boost::to_lower_copy(line));
    if (std::vector<std::string> all{std::istream_iterator<std::string>(words), {}}; !all.empty())
      lines.push_back(std::move(all));
  }
  return lines;
}

/// As "p edge 4 6" is, above a line such as "e 1 2". `next` is that one's first word.
bool is_dimacs(const std::vector<std::string>& words, const std::string& next) {
  const auto is_count = [](const std::string& word) {
    return word.find_first_not_of("0123456789") == std::string::npos;
  };
  return words.size() == 4 && words[0] == "p" && !is_count(words[1]) && is_count(words[2]) &&
         is_count(words[3]) && next.size() == 1 && next != "p";
}

/// A line as GraphFormat::start has it, without a graph's name. A lone word takes the `next`.
std::string opening_of(std::vector<std::string> words, const std::string& next) {
  if (words[0].size() > 6 && words[0].starts_with("graph[")) return "";  // An id.
  if (words[0] == "strict") words.erase(words.begin());
  if (words.size() > 2 && words.back() == "{") words = {words[0], "{"};
  if (words.size() == 1) words.push_back(next);
  return boost::join(words, "");
}

void refuse_graph_format(const Path& file, std::string_view head) {
  if (file.extension() == ".tgf") {
    refuse_as(file,
              "a TGF graph. Keep its edges, and import edges.txt:\n"
              "awk 'edges { print $1, $2 } /^#/ { edges = 1 }' FILE > edges.txt");
  }
  const auto lines = words_by_line(head);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string next = i + 1 < lines.size() ? lines[i + 1][0] : "";
    if (is_dimacs(lines[i], next)) {
      refuse_as(file,
                "a DIMACS graph. Keep its edges, and import edges.txt:\n"
                "awk '$1 == \"a\" || $1 == \"e\" { print $2, $3, $4 }' FILE > edges.txt");
    }
    const std::string start = opening_of(lines[i], next);
    if (start.starts_with("nodedef>") || start.starts_with("dln="))
      refuse_as(file, "a GDF or UCINET graph. Open it in Gephi, and export its edges as CSV.");
    for (const GraphFormat& format : kGraphFormats) {
      const std::size_t at = start.find(format.start);
      if (at == std::string::npos || (at > 0 && !start.starts_with("<?xml"))) continue;
      refuse_as(file,
                fmt::format("{}. Convert it in Python, and import edges.csv, with --undirected "
                            "if the graph is:\nnetworkx.to_pandas_edgelist(networkx.{})"
                            ".to_csv(\"edges.csv\", index=False)",
                            format.name, format.reader));
    }
  }
  if (head.starts_with("<?xml"))
    refuse_as(file, "XML. Save it as CSV, with a row for each edge or node.");
}

}  // namespace

void require_arrays(const Path& archive) {
  const std::vector<Member> members = list_members(archive);
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(members, [&](const Member& m) { return m.name.ends_with(ending); });
  };
  if (has("/data.pkl"))
    refuse_as(archive, fmt::format("a pickle, from torch.save.\n{}", kUnpickle));
  if (has("[Content_Types].xml") || has("mimetype")) {
    refuse_as(archive, "a spreadsheet or document. Save the sheet as CSV.");
  }
  const bool has_folders = std::ranges::any_of(
      members, [](const Member& member) { return member.name.find('/') != std::string::npos; });
  if (!has(".npy") || has_folders) {
    refuse_as(archive,
              "a ZIP archive, and no .npz. Unpack it with unzip, and import what it holds.");
  }
}

void refuse_foreign(const Path& file, std::string_view head) {
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    refuse_as(file, fmt::format("a pickle.\n{}", kUnpickle));
  }
  if (head.size() > 262 && head.substr(257, 5) == "ustar" && head.find('\0') < 257) {
    refuse_as(file, "a tar archive. Unpack it with `tar xf`, and import what it holds.");
  }
  // A GUID in braces is an id, where JSON would go on with a quote or a space.
  if (head.size() > 1 && head[0] == '{' && std::isxdigit(static_cast<unsigned char>(head[1])) != 0)
    return;
  std::string tight(head);
  std::erase_if(tight, [](unsigned char c) { return std::isspace(c) != 0; });
  for (const ForeignFormat& foreign : kForeign) {
    if (boost::istarts_with(foreign.signature[0] == '[' ? tight : head, foreign.signature))
      refuse_as(file, foreign.what);
  }
  refuse_graph_format(file, head);
}

void refuse_lake(const Path& folder) {
  const auto has_iceberg_log = [](const Path& table) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(table / "metadata", error);
         !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
      if (entry->path().native().find(".metadata.json") != std::string::npos) return true;
    }
    return false;
  };
  Path table = full_path(folder);
  while (table.filename().native().find('=') != std::string::npos) table = table.parent_path();
  std::string_view kind;
  std::string_view way = "Save its current rows as Parquet in a new folder, with Spark or DuckDB.";
  if (entry_exists(table / "_delta_log")) {
    kind = "a Delta Lake";
    way =
        "Save its current rows in Python, and import table.parquet:\npyarrow.parquet.write_table("
        "deltalake.DeltaTable(FOLDER).to_pyarrow_table(), \"table.parquet\")";
  }
  if (has_iceberg_log(table) ||
      (table.filename() == "data" && has_iceberg_log(table.parent_path())))
    kind = "an Iceberg";
  if (entry_exists(table / ".hoodie")) kind = "a Hudi";
  if (entry_exists(table / "snapshot" / "LATEST") && entry_exists(table / "manifest"))
    kind = "a Paimon";
  if (!kind.empty())
    refuse_as(folder,
              fmt::format("{} table, whose files also hold rows that were deleted. {}", kind, way));
  if (entry_exists(table / "_temporary") && !entry_exists(table / "_SUCCESS"))
    refuse_as(folder,
              "a table that Spark has not finished writing. Wait for it, or write it again.");
}

void refuse_as(const Path& file, std::string_view what) {
  fail(Kind::kInvalid, "{} is {}", file.native(), what);
}

}  // namespace millrace::importers
