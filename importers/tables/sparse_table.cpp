#include "importers/tables/sparse_table.h"

#include <cmath>

#include "base/arithmetic.h"

namespace millrace::importers {
namespace {

class DenseTable final : public Table {
 public:
  DenseTable(TablePtr entries, std::uint64_t rows, std::uint64_t width)
      : entries_(std::move(entries)) {
    name = entries_->name;
    description = entries_->description;
    estimated_rows = rows;
    fields.push_back({.name = "", .has_lists = true, .list_width = width});
  }

  std::uint64_t scan(std::span<const std::size_t> /*wanted*/, Order /*order*/, const Work& work,
                     const Visit& visit) const override {
    const std::size_t width = fields[0].list_width;
    Rows rows;
    rows.file = name;
    std::vector<Cell>& cells = rows.columns.emplace_back().cells;
    const auto reach = [&](std::uint64_t row) {
      while (row >= rows.first + rows.count && rows.first < estimated_rows) {
        check_stop(work.stop);
        if (rows.count > 0) visit(rows);
        rows.first = rows.first_place = rows.first + rows.count;
        rows.count = std::min<std::uint64_t>(ceil_div(1 << 16, width), estimated_rows - rows.first);
        cells.assign(rows.count * width, 0.0);
      }
    };
    entries_->scan(std::array<std::size_t, 3>{0, 1, 2}, Order::kRows, work, [&](const Rows& some) {
      for (std::size_t i = 0; i < some.count; ++i) {
        const std::uint64_t row = some.columns[0].integers[i];
        const Integer column = to_integer(some.columns[1].at(i)).value_or(-1);
        if (column < 0 || column >= Integer{width})
          some.refuse(i, "the column is not one of the matrix's {}. It is damaged.", width);
        reach(row);
        std::get<double>(cells[(row - rows.first) * width + column]) +=
            to_number(some.columns[2].at(i)).value_or(NAN);
      }
    });
    reach(estimated_rows);
    return estimated_rows;
  }

 private:
  TablePtr entries_;
};

}  // namespace

TablePtr dense_table(TablePtr entries, std::uint64_t rows, std::uint64_t width) {
  return std::make_shared<DenseTable>(std::move(entries), rows, width);
}

}  // namespace millrace::importers
