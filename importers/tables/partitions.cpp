#include "importers/tables/partitions.h"

#include <arrow/util/uri.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <map>

#include "base/text.h"

namespace millrace::importers {
namespace {

struct Partition {
  std::vector<std::string> keys;
  std::vector<std::string> values;
};

/// A key that the files have as a column too is left to them.
Partition partition_of(const Path& file, const Input& input, const Table& table) {
  Partition partition;
  for (const Path& folder : file.lexically_relative(input.name).parent_path()) {
    const std::string_view name = folder.native();
    const std::size_t mark = name.find('=');
    if (mark == 0 || mark == std::string::npos) continue;
    const std::string key = arrow::util::UriUnescape(name.substr(0, mark));
    if (std::ranges::any_of(table.fields,
                            [&](const Field& field) { return boost::iequals(field.name, key); }))
      continue;
    const std::string value = arrow::util::UriUnescape(name.substr(mark + 1));
    partition.keys.push_back(key);
    partition.values.push_back(value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
  }
  return partition;
}

class PartitionedTable final : public Table {
 public:
  PartitionedTable(TablePtr parts, const Input& input, const std::vector<std::string>& keys)
      : parts_(std::move(parts)) {
    name = parts_->name;
    description = parts_->description;
    separator = parts_->separator;
    fields = parts_->fields;
    comments = parts_->comments;
    estimated_rows = parts_->estimated_rows;
    decimal_mark = parts_->decimal_mark;
    may_have_header = parts_->may_have_header;
    for (const Path& file : input.files) {
      Partition partition = partition_of(file, input, *parts_);
      if (partition.keys != keys) {
        fail(Kind::kInvalid, "{} and {} lie in folders with different keys. Move one away.",
             input.files[0].native(), file.native());
      }
      values_[file.native()] = std::move(partition.values);
    }
    const std::size_t rows = fields[0].sample.size();
    for (std::size_t key = 0; key < keys.size(); ++key) {
      Field& field = fields.emplace_back(Field{.name = keys[key], .is_partition = true});
      for (std::size_t row = 0; row < rows; ++row)
        field.sample.push_back(
            values_.at(input.files[row * input.files.size() / rows].native())[key]);
      description += fmt::format(", with {} from their folders' names", excerpt(keys[key]));
    }
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    const std::size_t stored = parts_->fields.size();
    std::vector<std::size_t> read;
    std::ranges::copy_if(wanted, std::back_inserter(read),
                         [&](std::size_t column) { return column < stored; });
    if (read.size() == wanted.size()) return parts_->scan(wanted, order, work, visit);
    if (read.empty()) read.push_back(0);
    return parts_->scan(read, order, work, [&](const Rows& some) {
      const std::vector<std::string>& values = values_.find(some.file)->second;
      Rows rows = some;
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] < stored) continue;
        const auto column =
            rows.columns.emplace(rows.columns.begin() + static_cast<std::ptrdiff_t>(i));
        column->cells.assign(rows.count, text_cell(values[wanted[i] - stored]));
      }
      rows.columns.resize(wanted.size());
      visit(rows);
    });
  }

 private:
  TablePtr parts_;
  std::map<std::string, std::vector<std::string>, std::less<>> values_;  ///< By file.
};

}  // namespace

TablePtr with_partitions(TablePtr table, const Input& input) {
  const std::vector<std::string> keys = partition_of(input.files[0], input, *table).keys;
  return keys.empty() ? table : std::make_shared<PartitionedTable>(std::move(table), input, keys);
}

}  // namespace millrace::importers
