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
    const std::uint64_t width = fields[0].list_width;
    // The entries come in any order, so they are read once for as many rows as fit in memory.
    const std::uint64_t at_once = ceil_div(work.memory / 4 + 1, width * sizeof(double));
    Rows rows;
    rows.file = name;
    std::vector<Cell>& cells = rows.columns.emplace_back().cells;
    for (std::uint64_t first = 0; first < estimated_rows; first += at_once) {
      const std::uint64_t end = std::min(first + at_once, estimated_rows);
      const std::vector<double> values = read_rows(first, end, work);
      for (rows.first = first; rows.first < end; rows.first += rows.count) {
        check_stop(work.stop);
        rows.first_place = rows.first;
        rows.count = std::min(ceil_div(1 << 16, width), end - rows.first);
        const std::span some =
            std::span(values).subspan((rows.first - first) * width, rows.count * width);
        cells.assign(some.begin(), some.end());
        visit(rows);
      }
    }
    return estimated_rows;
  }

 private:
  std::vector<double> read_rows(std::uint64_t first, std::uint64_t end, const Work& work) const {
    const std::uint64_t width = fields[0].list_width;
    std::vector<double> values((end - first) * width);
    entries_->scan(std::array<std::size_t, 3>{0, 1, 2}, Order::kRows, work, [&](const Rows& some) {
      for (std::size_t i = 0; i < some.count; ++i) {
        const Integer row = to_integer(some.columns[0].at(i)).value_or(-1);
        const Integer column = to_integer(some.columns[1].at(i)).value_or(-1);
        if (row < 0 || row >= Integer{estimated_rows} || column < 0 || column >= Integer{width})
          some.refuse(i, "the entry is outside the {} x {} matrix. It is damaged.", estimated_rows,
                      width);
        if (row >= Integer{first} && row < Integer{end})
          values[(row - first) * width + column] += to_number(some.columns[2].at(i)).value_or(NAN);
      }
    });
    return values;
  }

  TablePtr entries_;
};

}  // namespace

TablePtr dense_table(TablePtr entries, std::uint64_t rows, std::uint64_t width) {
  return std::make_shared<DenseTable>(std::move(entries), rows, width);
}

}  // namespace millrace::importers
