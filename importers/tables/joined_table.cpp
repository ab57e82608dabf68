#include "importers/tables/joined_table.h"

#include <cmath>
#include <mutex>

namespace millrace::importers {
namespace {

class JoinedTable final : public Table {
 public:
  JoinedTable(TablePtr table, TablePtr other) : table_(std::move(table)), other_(std::move(other)) {
    name = table_->name;
    description = table_->description;
    separator = table_->separator;
    estimated_rows = table_->estimated_rows;
    fields = table_->fields;
    fields.push_back({"", other_->fields[0].sample});
    fields.back().sample.resize(fields[0].sample.size());
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    std::vector own(wanted.begin(), wanted.end());
    const auto place = std::ranges::find(own, fields.size() - 1) - own.begin();
    if (std::erase(own, fields.size() - 1) == 0) return table_->scan(wanted, order, work, visit);
    std::call_once(read_, [&] { read_numbers(work); });
    const std::uint64_t count = table_->scan(own, order, work, [&](Rows rows) {
      if (rows.first + rows.count > numbers_.size()) refuse_lengths();
      const std::span some = std::span(numbers_).subspan(rows.first, rows.count);
      rows.columns.emplace(rows.columns.begin() + place)->cells.assign(some.begin(), some.end());
      visit(rows);
    });
    if (count != numbers_.size()) refuse_lengths();
    return count;
  }

 private:
  void read_numbers(const Work& work) const {
    other_->scan(std::array<std::size_t, 1>{0}, Order::kRows, work, [&](const Rows& rows) {
      for (std::size_t row = 0; row < rows.count; ++row) {
        const Cell cell = rows.columns[0].at(row);
        numbers_.push_back(static_cast<float>(to_number(cell, rows.decimal_mark).value_or(NAN)));
        if (!std::isfinite(numbers_.back()))
          rows.refuse(row, "{} is no finite number. Mend that row.", excerpt(to_text(cell)));
      }
    });
  }

  [[noreturn]] void refuse_lengths() const {
    fail(Kind::kInvalid, "{} has {}, and {} has another number. Copy them again.", other_->name,
         counted(numbers_.size(), "row"), name);
  }

  TablePtr table_;
  TablePtr other_;
  mutable std::once_flag read_;
  mutable std::vector<float> numbers_;
};

}  // namespace

TablePtr with_numbers(TablePtr table, TablePtr other) {
  return std::make_shared<JoinedTable>(std::move(table), std::move(other));
}

}  // namespace millrace::importers
