#include "importers/writers/held_out_edges.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/dataset/held_out.h"
#include "importers/nodes/id_cells.h"
#include "importers/sources/columns.h"
#include "importers/sources/recognise.h"

namespace millrace::importers {
namespace {

/// Finds the nodes of a few ids, without an index of all the nodes.
class ListedIds {
 public:
  explicit ListedIds(const NodeIds& ids) : ids_(&ids) {}

  /// Returns the id's place among those that have been added.
  NodeId add(const Rows& rows, std::size_t column, std::size_t row) {
    std::string scratch;
    const std::string key(
        IdCells{ids_->type(), /*is_certain=*/true}.key(rows, column, row, scratch));
    return places_.try_emplace(key, places_.size()).first->second;
  }

  /// By those places, with kNoNode for an id that no node has.
  std::vector<NodeId> nodes() const {
    std::vector<NodeId> found(places_.size(), kNoNode);
    NodeId node = 0;
    ids_->for_each([&](Integer number, std::string_view name) {
      const auto place =
          places_.find(ids_->type() == IdType::kInteger ? integer_key(number) : std::string(name));
      if (place != places_.end()) found[place->second] = node;
      ++node;
    });
    return found;
  }

 private:
  const NodeIds* ids_;
  boost::unordered_flat_map<std::string, NodeId> places_;
};

/// Its ends are the columns that are named as the graph's are, if it has those.
EdgeSource open_held_out(const std::string& file, const EdgeSource& graph, ImportOptions options) {
  const Input input = open_input(file);
  options.weight_column = options.label_column = "none";
  options.time = {.columns = {"none"}};
  options.edge_features.reset();
  if (input.format == Format::kText || input.format == Format::kParquet ||
      input.format == Format::kSqlite) {
    const TablePtr table = open_table(input, options.edge_text, options.memory_limit);
    const auto has_column = [&](const std::string& name) {
      return !name.empty() && std::ranges::any_of(table->fields, [&](const Field& field) {
        return boost::iequals(field.name, name);
      });
    };
    const std::string& source = graph.table->fields[graph.src].name;
    const std::string& target = graph.table->fields[graph.dst].name;
    if (has_column(source) && has_column(target)) {
      options.src_column = source;
      options.dst_column = target;
    } else if (graph.table->has_names()) {
      options.src_column = options.dst_column = "";
    }
  }
  Report unseen{.accepted = options.accepted};
  return open_graph(input, options, unseen).edges;
}

std::vector<Link> read_held_out(const EdgeSource& listed, const NodeIds& sources,
                                const NodeIds& targets, const Work& work) {
  std::array ends{ListedIds(sources), ListedIds(targets)};
  std::vector<Link> links;
  listed.table->scan(std::array{listed.src, listed.dst}, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count; ++row)
      links.push_back({ends[0].add(rows, 0, row), ends[1].add(rows, 1, row)});
  });
  const std::array nodes{ends[0].nodes(), ends[1].nodes()};
  for (Link& link : links) link = {nodes[0][link.source], nodes[1][link.target]};
  return links;
}

}  // namespace

std::array<std::uint64_t, 2> write_held_out_edges(const EdgeSource& edges, const NodeIds& sources,
                                                  const NodeIds& targets,
                                                  const ImportOptions& options, const Path& folder,
                                                  const Work& work, Report& report) {
  std::array<std::uint64_t, 2> counts{};
  for (std::size_t split = 0; split < counts.size(); ++split) {
    const std::string& file = options.held_out_files.at(split);
    if (file.empty()) continue;
    work.progress->begin("reading the held-out edges");
    const EdgeSource listed = open_held_out(file, edges, options);
    std::vector<Link> links = read_held_out(listed, sources, targets, work);
    const std::size_t strangers = std::erase_if(
        links, [](Link link) { return link.source == kNoNode || link.target == kNoNode; });
    if (links.empty())
      fail(Kind::kInvalid,
           "{} has no link between two of the graph's nodes. Are its ids the edges', with the "
           "source first?",
           file);
    if (strangers > 0)
      report.warn(
          "{} of the {} in {} have an id that the graph lacks, and are left out, so no figure "
          "counts them.",
          commas(strangers), counted(strangers + links.size(), "link"), file);
    report.note("held out", "{} to {} on, from {} to {} of {}", counted(links.size(), "link"),
                split == 0 ? "validate" : "test", listed.table->title(listed.src),
                listed.table->title(listed.dst), file);
    const OutputFile out(folder / arrays::kListedLinks.at(split)->file);
    out.write(0, std::span(links));
    out.sync();
    counts.at(split) = links.size();
  }
  return counts;
}

}  // namespace millrace::importers
