#include "importers/nodes/node_ids.h"

#include <numeric>

#include "base/text.h"
#include "engine/dataset/shape.h"
#include "importers/nodes/names.h"

namespace millrace::importers {
namespace {

class CountedIds final : public NodeIds {
 public:
  CountedIds(std::int64_t first, std::uint64_t count, std::string why, IdCells cells)
      : first_(first), count_(count), why_(std::move(why)), cells_(cells) {}

  std::uint64_t size() const override { return count_; }
  IdType type() const override { return IdType::kInteger; }

  void find(const Rows& rows, std::size_t column, std::span<NodeId> out) const override {
    const std::vector<std::int64_t>& integers = rows.columns[column].integers;
    for (std::size_t row = 0; row < rows.count; ++row) {
      const Integer id = integers.empty() ? cells_.integer(rows, column, row) : integers[row];
      if (id < first_ || id - first_ >= Integer{count_}) refuse(id, rows, row);
      out[row] = static_cast<NodeId>(id - first_);
    }
  }

  void for_each(const std::function<void(Integer, std::string_view)>& visit) const override {
    for (std::uint64_t node = 0; node < count_; ++node) visit(first_ + node, {});
  }

 private:
  [[noreturn]] void refuse(Integer id, const Rows& rows, std::size_t row) const {
    std::string_view advice = "If the ids have gaps, pass --node-ids with a file of each row's id.";
    if (first_ == 0 && id == Integer{count_}) advice = "If they count from 1, pass --first-id 1.";
    if (first_ == 1 && id == 0) advice = "If they count from 0, pass --first-id 0.";
    rows.refuse(row, "there is no node {}: {}, so ids run from {} to {}.\n{}", id, why_, first_,
                first_ + count_ - 1, advice);
  }

  Integer first_;
  std::uint64_t count_;
  std::string why_;
  IdCells cells_;
};

class ListedIds final : public NodeIds {
 public:
  ListedIds(const Table& table, std::size_t column, IdCells cells, const Work& work)
      : list_(table.name), cells_(cells) {
    table.scan(std::array{column}, Order::kRows, work, [&](const Rows& rows) {
      std::string scratch;
      for (std::size_t row = 0; row < rows.count; ++row) {
        const std::string_view key = cells_.key(rows, 0, row, scratch);
        if (cells_.type == IdType::kText) check_name(key, rows, row);
        if (names_.size() == kMaxNodes)
          rows.refuse(row, "there are more than {} nodes, which is the limit.", commas(kMaxNodes));
        if (!names_.add(key).is_new) {
          rows.refuse(row, "the id {} is listed twice, and each row needs its own.",
                      excerpt(to_text(rows.columns[0].at(row))));
        }
      }
    });
  }

  std::uint64_t size() const override { return names_.size(); }
  IdType type() const override { return cells_.type; }

  void find(const Rows& rows, std::size_t column, std::span<NodeId> out) const override {
    std::vector<std::uint32_t> all(rows.count);
    std::iota(all.begin(), all.end(), 0);
    IdCells::Keys texts;
    cells_.keys(rows, column, all, texts);
    const auto found = names_.find(texts.views);
    for (std::size_t row = 0; row < rows.count; ++row) {
      const auto node = found[row];
      if (!node) {
        rows.refuse(
            row,
            "the id {} is not in {}, which lists every node. Add the node, or remove that row.",
            excerpt(to_text(rows.columns[column].exact(row))), list_);
      }
      out[row] = *node;
    }
  }

  void for_each(const std::function<void(Integer, std::string_view)>& visit) const override {
    for (const Names::Entry entry : names_.entries()) {
      visit(cells_.type == IdType::kInteger ? integer_of_key(entry.text()) : 0, entry.text());
    }
  }

 private:
  std::string list_;
  IdCells cells_;
  Names names_;
};

}  // namespace

std::unique_ptr<NodeIds> counted_ids(std::int64_t first, std::uint64_t count, std::string why,
                                     IdCells cells) {
  return std::make_unique<CountedIds>(first, count, std::move(why), cells);
}

std::unique_ptr<NodeIds> listed_ids(const Table& table, std::size_t column, IdCells cells,
                                    const Work& work) {
  try {
    return std::make_unique<ListedIds>(table, column, cells, work);
  } catch (const NameAmongIntegers&) {
    return std::make_unique<ListedIds>(table, column, IdCells{IdType::kText}, work);
  }
}

}  // namespace millrace::importers
