#include "importers/tables/parquet_table.h"

#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/float16.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/ranges.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "base/arithmetic.h"
#include "base/text.h"
#include "importers/io/arrow_status.h"
#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

using arrow::Type;
using Reader = parquet::arrow::FileReader;

constexpr std::int64_t kCellsPerBatch = 1 << 16;

/// Turns Arrow's arrays into columns.
class Cells {
 public:
  static bool is_scalar(const arrow::DataType& type) {
    const Type::type id = type.id() == Type::DICTIONARY
                              ? static_cast<const arrow::DictionaryType&>(type).value_type()->id()
                              : type.id();
    return arrow::is_integer(id) || arrow::is_floating(id) || arrow::is_base_binary_like(id) ||
           id == Type::STRING_VIEW || id == Type::BOOL || arrow::is_decimal(id) || id == Type::NA ||
           arrow::is_temporal(id) || id == Type::DURATION;
  }

  static bool is_list(const arrow::DataType& type) {
    return (type.id() == Type::LIST || type.id() == Type::LARGE_LIST ||
            type.id() == Type::FIXED_SIZE_LIST) &&
           is_scalar(*type.field(0)->type());
  }

  /// The values that hold row `row` of a list array, the first of them and their number.
  struct Slice {
    const arrow::Array* values;
    std::int64_t first;
    std::int64_t length;
  };

  static Slice slice(const arrow::Array& lists, std::int64_t row) {
    const auto of = [&](const auto& typed) -> Slice {
      return {typed.values().get(), typed.value_offset(row), typed.value_length(row)};
    };
    if (lists.type_id() == Type::LIST) return of(static_cast<const arrow::ListArray&>(lists));
    if (lists.type_id() == Type::LARGE_LIST)
      return of(static_cast<const arrow::LargeListArray&>(lists));
    return of(static_cast<const arrow::FixedSizeListArray&>(lists));
  }

  Cell at(const arrow::Array& array, std::int64_t row) {
    if (array.type_id() != Type::DICTIONARY || array.IsNull(row)) return plain(array, row);
    const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
    return plain(*coded.dictionary(), coded.GetValueIndex(row));
  }

  /// As Python prints it, or nothing if a name in it has both kinds of quote.
  std::optional<Cell> list_as_text(const arrow::Array& lists, std::int64_t row) {
    if (lists.IsNull(row)) return Cell();
    const Slice list = slice(lists, row);
    std::vector<std::string> items;
    for (std::int64_t i = 0; i < list.length; ++i) {
      const Cell item = at(*list.values, list.first + i);
      const std::string text = to_text(item);
      const char quote = text.find('\'') == std::string::npos ? '\'' : '"';
      if (text.find(quote) != std::string::npos) return std::nullopt;
      if (std::holds_alternative<std::string_view>(item)) {
        items.push_back(quote + text + quote);
      } else {
        items.push_back(text.empty() ? "None" : text);
      }
    }
    return keep(fmt::format("[{}]", fmt::join(items, ", ")));
  }

  void add_scalars(const arrow::Array& array, Column& out) {
    const auto copy = [&]<class T>(const T* values) {
      out.integers.assign(values, values + array.length());
    };
    if (array.null_count() == 0 && array.type_id() == Type::INT64) {
      copy(array.data()->GetValues<std::int64_t>(1));
    } else if (array.null_count() == 0 && array.type_id() == Type::INT32) {
      copy(array.data()->GetValues<std::int32_t>(1));
    } else {
      for (std::int64_t row = 0; row < array.length(); ++row) out.cells.push_back(at(array, row));
    }
  }

 private:
  template <class T, class As = std::int64_t>
  static Cell value(const arrow::Array& array, std::int64_t row) {
    return static_cast<As>(array.data()->GetValues<T>(1)[row]);
  }

  template <class T>
  static std::int64_t ticks(const arrow::Array& array, std::int64_t row) {
    return array.data()->GetValues<T>(1)[row];
  }

  template <class Temporal>
  static std::int64_t ticks_a_second(const arrow::Array& array) {
    constexpr std::array<std::int64_t, 4> kByUnit{1, 1000, 1'000'000, 1'000'000'000};
    return kByUnit.at(static_cast<const Temporal&>(*array.type()).unit());
  }

  template <class T, class Temporal>
  static Cell seconds(const arrow::Array& array, std::int64_t row) {
    return static_cast<double>(ticks<T>(array, row)) /
           static_cast<double>(ticks_a_second<Temporal>(array));
  }

  Cell keep(std::string text) { return std::string_view(texts_.emplace_back(std::move(text))); }

  Cell plain(const arrow::Array& array, std::int64_t row) {
    if (array.IsNull(row)) return {};
    switch (array.type_id()) {
      case Type::BOOL:
        return std::int64_t{static_cast<const arrow::BooleanArray&>(array).Value(row) ? 1 : 0};
      case Type::INT8:
        return value<std::int8_t>(array, row);
      case Type::INT16:
        return value<std::int16_t>(array, row);
      case Type::INT32:
        return value<std::int32_t>(array, row);
      case Type::INT64:
        return value<std::int64_t>(array, row);
      case Type::UINT8:
        return value<std::uint8_t>(array, row);
      case Type::UINT16:
        return value<std::uint16_t>(array, row);
      case Type::UINT32:
        return value<std::uint32_t>(array, row);
      case Type::UINT64:
        return value<std::uint64_t, std::uint64_t>(array, row);
      case Type::HALF_FLOAT:
        return arrow::util::Float16::FromBits(array.data()->GetValues<std::uint16_t>(1)[row])
            .ToFloat();
      case Type::FLOAT:
        return value<float, float>(array, row);
      case Type::DOUBLE:
        return value<double, double>(array, row);
      case Type::DECIMAL32:
        return keep(static_cast<const arrow::Decimal32Array&>(array).FormatValue(row));
      case Type::DECIMAL64:
        return keep(static_cast<const arrow::Decimal64Array&>(array).FormatValue(row));
      case Type::DECIMAL128:
        return keep(static_cast<const arrow::Decimal128Array&>(array).FormatValue(row));
      case Type::DECIMAL256:
        return keep(static_cast<const arrow::Decimal256Array&>(array).FormatValue(row));
      case Type::DATE32:
        return keep(iso_timestamp(ticks<std::int32_t>(array, row) * 86'400, 1));
      case Type::DATE64:
        return keep(iso_timestamp(ticks<std::int64_t>(array, row), 1000));
      case Type::TIMESTAMP:
        return keep(iso_timestamp(ticks<std::int64_t>(array, row),
                                  ticks_a_second<arrow::TimestampType>(array)));
      case Type::TIME32:
        return seconds<std::int32_t, arrow::TimeType>(array, row);
      case Type::TIME64:
        return seconds<std::int64_t, arrow::TimeType>(array, row);
      case Type::DURATION:
        return seconds<std::int64_t, arrow::DurationType>(array, row);
      case Type::STRING:
      case Type::BINARY:
        return text_cell(static_cast<const arrow::BinaryArray&>(array).GetView(row));
      case Type::LARGE_STRING:
      case Type::LARGE_BINARY:
        return text_cell(static_cast<const arrow::LargeBinaryArray&>(array).GetView(row));
      case Type::STRING_VIEW:
        return text_cell(static_cast<const arrow::BinaryViewArray&>(array).GetView(row));
      default:
        return {};
    }
  }

  std::deque<std::string> texts_;
};

/// One Parquet file, open on one thread.
class Part {
 public:
  explicit Part(const Path& file) : name_(file) {
    // Left to itself, the reader holds a whole row group, which may be gigabytes.
    parquet::ReaderProperties properties(arrow::system_memory_pool());
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(name_, /*memory_map=*/false, properties), name_);
    reader_ = value_of(
        builder.memory_pool(arrow::system_memory_pool())->properties(arrow_properties)->Build(),
        name_);
  }

  const parquet::FileMetaData& metadata() const { return *reader_->parquet_reader()->metadata(); }
  const std::vector<parquet::arrow::SchemaField>& fields() const {
    return reader_->manifest().schema_fields;
  }

  const std::set<std::string>& index_columns() {
    if (index_columns_) return *index_columns_;
    std::set<std::string>& names = index_columns_.emplace();
    if (const auto& keys = metadata().key_value_metadata()) {
      const auto pandas = nlohmann::json::parse(keys->Get("pandas").ValueOr(""), nullptr,
                                                /*allow_exceptions=*/false);
      if (!pandas.contains("index_columns")) return names;
      for (const nlohmann::json& column : pandas["index_columns"]) {
        if (column.is_string()) names.insert(column.get<std::string>());
      }
    }
    return names;
  }

  /// Refuses a column that is missing, or of a type that cannot be read.
  int leaf(const std::string& column) const {
    for (const parquet::arrow::SchemaField& field : fields()) {
      if (field.field->name() != column) continue;
      const arrow::DataType& type = *field.field->type();
      if (Cells::is_scalar(type)) return field.column_index;
      if (Cells::is_list(type)) return field.children.at(0).column_index;
      fail(Kind::kInvalid,
           "{}: column {} is of type {}. Save it as numbers, text, dates or a list of numbers, or "
           "leave "
           "it out with --drop-columns.",
           name_, excerpt(column), excerpt(type.ToString()));
    }
    fail(Kind::kInvalid, "{} has no column {}, which the first part has.", name_, excerpt(column));
  }

  /// Calls `visit` on batches of the row group, until it returns false.
  template <class Visit>
  void read(int group, const std::vector<int>& leaves, std::int64_t batch_rows,
            const Visit& visit) {
    reader_->set_batch_size(std::max<std::int64_t>(batch_rows, 1));
    const auto batches = value_of(reader_->GetRecordBatchReader({group}, leaves), name_);
    while (const auto batch = value_of(batches->Next(), name_)) {
      check(batch->ValidateFull(), name_);
      if (!visit(*batch)) return;
    }
  }

 private:
  std::string name_;
  std::unique_ptr<Reader> reader_;
  std::optional<std::set<std::string>> index_columns_;
};

class ParquetTable final : public Table {
 public:
  explicit ParquetTable(const Input& input) : files_(input.files) {
    name = input.name;
    description = describe_input(input, "Parquet");
    for (std::size_t file = 0; file < files_.size(); ++file) {
      const Part part(files_[file]);
      std::uint64_t in_file = 0;
      for (int group = 0; group < part.metadata().num_row_groups(); ++group) {
        const std::uint64_t rows = part.metadata().RowGroup(group)->num_rows();
        if (rows > 0) groups_.push_back({file, group, estimated_rows, in_file});
        in_file += rows;
        estimated_rows += rows;
      }
    }
    if (groups_.empty()) fail(Kind::kInvalid, "{} has no rows.", name);
    Part part(files_[groups_.front().file]);
    for (const auto& field : part.fields()) {
      if (std::ranges::count(fields, field.field->name(), &Field::name) > 0) {
        fail(Kind::kInvalid, "{} has two columns named {}. Rename one.", name,
             excerpt(field.field->name()));
      }
      fields.push_back(sample_field(part, *field.field));
    }
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    work.progress->expect(estimated_rows);
    Work narrowed = work;
    narrowed.threads = order == Order::kRows ? 1 : threads_that_fit(wanted, work);
    struct Piece {
      const Group* group = nullptr;
      std::unique_ptr<Part> part;
    };
    std::vector<Piece> pieces(work.threads);
    std::size_t next = 0;
    const auto take = [&](int thread) {
      if (next == groups_.size()) return false;
      Piece& piece = pieces[thread];
      if (piece.group && piece.group->file != groups_[next].file) piece.part.reset();
      piece.group = &groups_[next++];
      return true;
    };
    std::atomic<std::uint64_t> total = 0;
    run_pipeline(narrowed, take, [&](int thread, const InTurn&) {
      auto& [group, part] = pieces[thread];
      if (!part) part = std::make_unique<Part>(files_[group->file]);
      Rows rows;
      rows.thread = thread;
      rows.first = group->first;
      rows.file = files_[group->file].native();
      rows.first_place = group->first_in_file;
      total += scan_group(*part, group->index, wanted, rows, work, visit);
    });
    return total;
  }

 private:
  struct Group {
    std::size_t file;
    int index;
    std::uint64_t first;
    std::uint64_t first_in_file;
  };

  Field sample_field(Part& part, const arrow::Field& source) const {
    const int group = groups_.front().index;
    const auto rows = std::min<std::size_t>(part.metadata().RowGroup(group)->num_rows(),
                                            part.fields().size() > 100 ? 100 : kSampleRows);
    Field field{source.name()};
    field.is_index = part.index_columns().contains(field.name);
    const Type::type type = source.type()->id();
    if (type == Type::BOOL) field.type = Field::kBoolean;
    if (type == Type::DICTIONARY) field.type = Field::kDictionary;
    if (arrow::is_decimal(type)) field.type = Field::kDecimal;
    if (Cells::is_scalar(*source.type())) {
      part.read(group, {part.leaf(field.name)}, static_cast<std::int64_t>(rows),
                [&](const arrow::RecordBatch& batch) {
                  Cells cells;
                  for (std::int64_t row = 0; row < batch.num_rows(); ++row)
                    field.sample.push_back(to_text(cells.at(*batch.column(0), row)));
                  return false;
                });
    } else if (Cells::is_list(*source.type())) {
      sample_lists(part, rows, field);
    }
    field.sample.resize(rows);
    return field;
  }

  /// Lists of numbers of one length are vectors. Any others are read as their text.
  void sample_lists(Part& part, std::size_t rows, Field& field) const {
    std::set<std::int64_t> lengths;
    bool has_words = false;
    std::int64_t values = 0;
    const auto take = [&](const arrow::Array& lists, std::int64_t row) {
      Cells cells;
      field.sample.push_back(to_text(cells.list_as_text(lists, row).value_or(Cell())));
      if (lists.IsNull(row)) return;
      const Cells::Slice list = Cells::slice(lists, row);
      lengths.insert(list.length);
      values += list.length;
      for (std::int64_t i = 0; i < list.length; ++i) {
        const Cell item = cells.at(*list.values, list.first + i);
        has_words = has_words || !(is_missing(item) || to_number(item));
      }
    };
    part.read(groups_.front().index, {part.leaf(field.name)}, 16,
              [&](const arrow::RecordBatch& batch) {
                for (std::int64_t row = 0; row < batch.num_rows(); ++row)
                  take(*batch.column(0), row);
                return lengths.empty() || (field.sample.size() < rows && values < kCellsPerBatch);
              });
    field.has_lists = true;
    if (has_words || lengths.size() != 1 || lengths.contains(0)) return;
    field.sample.clear();
    field.list_width = *lengths.begin();
  }

  /// A thread holds a page and a dictionary of each column, and writers make those up to 1 MiB.
  int threads_that_fit(std::span<const std::size_t> wanted, const Work& work) const {
    const Part part(files_[groups_.front().file]);
    const auto group = part.metadata().RowGroup(groups_.front().index);
    std::uint64_t bytes = 1;
    for (const std::size_t column : wanted) {
      const auto chunk = group->ColumnChunk(part.leaf(fields[column].name));
      bytes += std::min<std::uint64_t>(2 * chunk->total_uncompressed_size(), 3 * kMiB);
    }
    if (bytes > work.memory) {
      fail(Kind::kNoRoom, "reading {} of {} at once takes about {}. Raise --memory-limit by {}.",
           counted(wanted.size(), "column"), name, human_bytes(bytes),
           human_bytes(bytes - work.memory));
    }
    return static_cast<int>(std::min<std::uint64_t>(work.threads, work.memory / bytes));
  }

  std::uint64_t scan_group(Part& part, int group, std::span<const std::size_t> wanted, Rows& rows,
                           const Work& work, const Visit& visit) const {
    std::vector<int> leaves;
    std::int64_t width = 0;
    for (const std::size_t column : wanted) {
      leaves.push_back(part.leaf(fields[column].name));
      width += std::max<std::int64_t>(static_cast<std::int64_t>(fields[column].list_width), 1);
    }
    rows.columns.resize(wanted.size());
    const std::uint64_t first = rows.first;
    part.read(group, leaves, kCellsPerBatch / std::max<std::int64_t>(width, 1),
              [&](const arrow::RecordBatch& batch) {
                check_stop(work.stop);
                Cells cells;
                rows.count = batch.num_rows();
                for (std::size_t i = 0; i < wanted.size(); ++i) {
                  fill(*batch.GetColumnByName(fields[wanted[i]].name), wanted[i], rows, cells,
                       rows.columns[i]);
                }
                visit(rows);
                rows.first += rows.count;
                rows.first_place += rows.count;
                work.progress->advance(rows.count);
                return true;
              });
    return rows.first - first;
  }

  void fill(const arrow::Array& array, std::size_t column, const Rows& rows, Cells& cells,
            Column& out) const {
    out.clear();
    const std::size_t width = fields[column].list_width;
    const bool has_lists = fields[column].has_lists;
    if (Cells::is_list(*array.type()) != has_lists) {
      rows.refuse(0, "{} holds lists in one part and single values in another.", title(column));
    }
    if (has_lists && width == 0) {
      for (std::int64_t row = 0; row < array.length(); ++row) {
        const std::optional<Cell> text = cells.list_as_text(array, row);
        if (!text)
          rows.refuse(row, "{} lists a name that has both ' and \". Rename it.", title(column));
        out.cells.push_back(*text);
      }
      return;
    }
    if (width == 0) {
      cells.add_scalars(array, out);
      return;
    }
    for (std::int64_t row = 0; row < array.length(); ++row) {
      if (array.IsNull(row)) {
        out.cells.resize(out.cells.size() + width);
        continue;
      }
      const Cells::Slice list = Cells::slice(array, row);
      if (std::cmp_not_equal(list.length, width)) {
        rows.refuse(row,
                    "{} holds a list of {}, where the first has {}. Give every row as many. If "
                    "they name a node's labels, join them with | into text.",
                    title(column), commas(list.length), commas(width));
      }
      for (std::int64_t i = 0; i < list.length; ++i)
        out.cells.push_back(cells.at(*list.values, list.first + i));
    }
  }

  std::vector<Path> files_;
  std::vector<Group> groups_;
};

}  // namespace

TablePtr open_parquet_table(const Input& input) {
  try {
    return std::make_shared<ParquetTable>(input);
  } catch (const parquet::ParquetException& error) {
    check(arrow::Status::Invalid(error.what()), input.name);
    throw;
  }
}

}  // namespace millrace::importers
