#include "predict/node_names.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/id_column.h"
#include "importers/sources/numpy.h"
#include "importers/sources/time_columns.h"
#include "importers/tables/array_table.h"
#include "importers/times/time_reader.h"

namespace millrace {
namespace {

struct List {
  importers::TablePtr table;
  std::vector<std::size_t> columns;
  bool is_text = false;
  std::vector<Time> times = {};
};

/// Of several columns none is guessed: the first may be a count of the rows, which are ids too.
std::size_t id_column_of(const importers::Table& table, const std::string& given,
                         const std::string& type, std::span<const std::size_t> of_times) {
  using namespace importers;
  if (!given.empty()) return find_column(table, given, "--id-column");
  if (const auto named = column_meaning(table, Meaning::kId, "--id-column")) return *named;
  if (const auto named = type.empty() ? std::nullopt : column_for_type(table, type)) return *named;
  std::vector<std::size_t> columns = live_columns(table);
  std::erase_if(columns,
                [&](std::size_t column) { return std::ranges::count(of_times, column) > 0; });
  if (columns.size() > 1)
    std::erase_if(columns, [&](std::size_t column) { return is_index(table, column); });
  if (columns.size() != 1)
    fail(Kind::kInvalid, "{} has {}, and none is named like an id. Choose it with --id-column.",
         table.name, counted(table.fields.size(), "column"));
  return columns[0];
}

List open_list(const std::string& file, bool pairs, std::optional<TimeUnit> unit,
               importers::ImportOptions options, const importers::Work& work) {
  using namespace importers;
  const Input input = open_input(file);
  if (!pairs && is_numpy(input)) return {array_table(open_array(input)), {0}};
  Report unseen;
  options.edge_text.known_names = {options.src_type, options.dst_type};
  const TablePtr table =
      is_numpy(input) ? nullptr : open_table(input, options.edge_text, options.memory_limit);
  const bool is_text = input.format == Format::kText;
  ListedTimes timed;
  if (table && unit) timed = read_listed_times(table, *unit, options, work).value_or(ListedTimes());
  if (table && unit && timed.columns.empty() && !options.time.is_none())
    refuse_unread_dates(*table);
  if (!pairs)
    return {table,
            {id_column_of(*table, options.id_column, options.src_type, timed.columns)},
            is_text,
            std::move(timed.times)};
  if (timed.columns.empty()) options.time.columns = {"none"};
  if (table && !table->has_names() && live_columns(*table).size() > 2 + timed.columns.size() &&
      options.src_column.empty())
    fail(Kind::kInvalid,
         "{} has over two columns, and no header. Choose a pair's ends with --src-column and "
         "--dst-column.{}",
         file, unit ? " If one holds times, name it with --time-column." : "");
  const EdgeSource edges =
      table ? listed_edges(table, options, unseen) : open_numpy_graph(input, options, unseen).edges;
  return {edges.table, {edges.src, edges.dst}, is_text, std::move(timed.times)};
}

[[noreturn]] void refuse_id(const importers::Rows& rows, std::size_t row, const importers::Cell& id,
                            const std::string& owner, bool may_be_header) {
  rows.refuse(row, "{} has no node {}. {}", owner, excerpt(importers::to_text(id)),
              may_be_header ? "If that row is a header, pass --header yes."
                            : "Remove that row, or give a --dataset that has the node.");
}

/// "USER_ID" and "userID", but not "DAVID".
bool names_ids(const std::string& text) {
  return importers::ends_in_id(text) &&
         std::ranges::any_of(text, [](char c) { return c < 'A' || c > 'Z'; });
}

}  // namespace

NodeNames::NodeNames(const Dataset& dataset, std::string type)
    : folder_(dataset.folder),
      root_(dataset.root),
      type_name_(std::move(type)),
      nodes_(dataset.shape.nodes) {
  const IdSource& ids = dataset.manifest.ids;
  first_ = ids.first;
  if (ids.type == IdSource::kCounted) return;
  if (ids.type != IdSource::kSigned)
    type_ = ids.type == IdSource::kText ? Type::kText : Type::kUnsigned;
  const InputFile file(folder_ / ids.file(), root_);
  file_ = std::make_unique<Mapping>(file.fd(), Access::kRead);
  std::uint64_t count = file.size() / sizeof(std::uint64_t);
  if (type_ == Type::kText) {
    const std::span letters = file_->as<char>();
    starts_ = {0};
    for (std::uint64_t i = 0; i < letters.size(); ++i) {
      if (letters[i] == '\n') starts_.push_back(i + 1);
    }
    count = starts_.size() - 1;
  }
  if (count != nodes_) {
    fail(Kind::kInvalid,
         "{} has {}, and manifest.json wants one for each of the {}. Copy the dataset again.",
         file.path().native(), counted(count, "id"), counted(nodes_, "node"));
  }
}

importers::Integer NodeNames::number(NodeId node) const {
  if (!file_) return importers::Integer{first_} + node;
  if (type_ == Type::kSigned) return file_->as<std::int64_t>()[node];
  return file_->as<std::uint64_t>()[node];
}

std::string_view NodeNames::text(NodeId node) const {
  return {&file_->as<char>()[starts_[node]], starts_[node + std::size_t{1}] - starts_[node] - 1};
}

std::optional<NodeId> NodeNames::find(const importers::Cell& cell, char decimal_mark) const {
  const auto search = [&](const auto& id, const auto& id_of) {
    const auto found = std::ranges::lower_bound(by_id_, id, {}, id_of);
    return found != by_id_.end() && id_of(*found) == id ? std::optional(*found) : std::nullopt;
  };
  if (type_ == Type::kText)
    return search(std::string_view(importers::to_text(cell)),
                  [&](NodeId node) { return text(node); });
  const auto* digits = std::get_if<std::string_view>(&cell);
  const std::optional<importers::Integer> id =
      importers::to_integer(digits ? importers::trimmed(*digits) : cell, decimal_mark);
  if (!id) return std::nullopt;
  if (file_) return search(*id, [&](NodeId node) { return number(node); });
  return *id >= first_ && *id - first_ < nodes_ ? std::optional(static_cast<NodeId>(*id - first_))
                                                : std::nullopt;
}

NodeId NodeNames::require(const importers::Rows& rows, std::size_t row, std::size_t column,
                          bool may_be_header) const {
  const importers::Cell id = rows.columns[column].exact(row);
  const std::optional<NodeId> node = find(id, rows.decimal_mark);
  if (!node)
    refuse_id(rows, row, id, type_name_.empty() ? folder_.native() : excerpt(type_name_),
              may_be_header);
  return *node;
}

void NodeNames::sort_ids(bool copies) {
  if (copies && file_) {
    Mapping copy(create_segment("ids", file_->bytes().size()).get(), Access::kWrite);
    std::ranges::copy(file_->bytes(), copy.bytes().begin());
    *file_ = std::move(copy);
  }
  by_id_.resize(file_ ? nodes_ : 0);
  std::iota(by_id_.begin(), by_id_.end(), 0);
  std::ranges::sort(by_id_, [&](NodeId a, NodeId b) {
    return type_ == Type::kText ? text(a) < text(b) : number(a) < number(b);
  });
}

NodeList NodeNames::read_list(const std::string& file, NodeNames* targets,
                              std::optional<TimeUnit> unit, importers::ImportOptions options,
                              const importers::Work& work, const Warn& warn) {
  const bool pairs = targets != nullptr;
  sort_ids();
  if (pairs && targets != this) targets->sort_ids();
  options.weight_column = "none";
  options.label_column = "none";
  options.edge_text.holds_edges = pairs;
  options.src_type = type_name_;
  if (pairs) options.dst_type = targets->type_name_;
  List list = open_list(file, pairs, unit, options, work);
  if (const std::string& title = list.table->fields[list.columns[0]].name;
      !options.edge_text.header && !list.table->fields[0].name.empty() &&
      find(importers::text_cell(title), '.'))
    fail(Kind::kInvalid,
         "{} starts with {}, which could be a header or a node. Say which with --header yes or "
         "--header no.",
         file, excerpt(title));

  const bool may_have_header =
      list.is_text && list.times.empty() && !options.edge_text.header && !list.table->has_names();
  std::vector<NodeId> nodes;
  list.table->scan(list.columns, importers::Order::kRows, work, [&](const importers::Rows& rows) {
    const auto is_heading = [&](const importers::Column& column) {
      return names_ids(importers::to_text(column.at(0))) && !find(column.at(0), '.');
    };
    const bool headed = may_have_header && rows.first == 0 && rows.count > 0 &&
                        std::ranges::all_of(rows.columns, is_heading);
    if (headed)
      warn(fmt::format("{} starts with {}, which is no node, and was taken for a header.", file,
                       excerpt(importers::to_text(rows.columns[0].at(0)))));
    for (std::size_t row = headed ? 1 : 0; row < rows.count; ++row) {
      nodes.push_back(require(rows, row, 0, nodes.empty() && may_have_header));
      if (pairs) nodes.push_back(targets->require(rows, row, 1, /*may_be_header=*/false));
    }
  });
  if (nodes.empty()) fail(Kind::kInvalid, "{} lists no node.", file);
  if (type_ != Type::kText && (!pairs || targets->type_ != Type::kText))
    check_numbers(file, nodes, targets, may_have_header, warn);
  return {std::move(nodes), std::move(list.times)};
}

/// Zeros and ones are ids, but can also be a mask or the header that pandas writes.
void NodeNames::check_numbers(const std::string& file, const std::vector<NodeId>& nodes,
                              const NodeNames* targets, bool may_have_header,
                              const Warn& warn) const {
  const bool pairs = targets != nullptr;
  if (!pairs && nodes.size() == nodes_ && nodes_ > 2 &&
      std::ranges::all_of(nodes,
                          [&](NodeId node) { return number(node) == 0 || number(node) == 1; }))
    fail(Kind::kInvalid,
         "{} has a 0 or a 1 for each node, so it is a mask. List the ids, as numpy.flatnonzero "
         "does.",
         file);
  if (may_have_header && number(nodes[0]) == 0 && (!pairs || targets->number(nodes[1]) == 1))
    warn(fmt::format(
        "{} starts with {}, which was taken for ids. If it is pandas' header, pass --header yes.",
        file, pairs ? "0 and 1" : "0"));
}

}  // namespace millrace
