#include "importers/tables/parquet_table.h"

#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/dataset/shape.h"
#include "importers/io/arrow_status.h"
#include "importers/tables/parquet_cells.h"
#include "importers/tables/text_records.h"

namespace millrace::importers {
namespace {

using arrow::Type;
using Reader = parquet::arrow::FileReader;

constexpr std::int64_t kCellsPerBatch = 1 << 16;

/// The row labels that pandas keeps in a file's metadata, and in no column.
struct RangeIndex {
  std::string name;
  std::int64_t start = 0;
  std::int64_t step = 1;
};

/// What pandas says of its rows' labels.
struct PandasIndex {
  std::set<std::string> columns;
  std::optional<RangeIndex> range;
};

PandasIndex pandas_index(const parquet::FileMetaData& metadata) {
  PandasIndex index;
  const auto& keys = metadata.key_value_metadata();
  if (!keys) return index;
  const std::string text = keys->Get("pandas").ValueOr("");
  if (json_depth(text) > 32) return index;
  const auto pandas = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!pandas.contains("index_columns")) return index;
  for (const nlohmann::json& entry : pandas["index_columns"]) {
    if (entry.is_string()) index.columns.insert(entry.get<std::string>());
    const auto has = [&](const char* key) {
      return entry.contains(key) && entry[key].is_number_integer();
    };
    if (!has("start") || !has("stop") || !has("step")) continue;
    const RangeIndex range{
        entry.contains("name") && entry["name"].is_string() ? entry["name"].get<std::string>() : "",
        entry["start"], entry["step"]};
    // A program that filters the rows may leave the metadata as it was, and pandas then ignores it.
    const Integer span = Integer{entry["stop"].get<std::int64_t>()} - range.start;
    if (range.step != 0 &&
        (span + range.step - (range.step > 0 ? 1 : -1)) / range.step == metadata.num_rows())
      index.range = range;
  }
  return index;
}

/// One Parquet file, open on one thread.
class Part {
 public:
  Part(const Path& file, arrow::MemoryPool& pool) : name_(file) {
    // Left to itself, the reader holds a whole row group, which may be gigabytes.
    parquet::ReaderProperties properties(&pool);
    properties.enable_buffered_stream();
    properties.set_buffer_size(2 * kKiB);  // Each column has one, and a page is read past it.
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(name_, /*memory_map=*/false, properties), name_);
    reader_ = value_of(builder.memory_pool(&pool)->properties(arrow_properties)->Build(), name_);
    for (const parquet::arrow::SchemaField& field : fields()) {
      if (by_name_.try_emplace(field.field->name(), &field).second) continue;
      fail(Kind::kInvalid, "{} has two columns named {}. Rename one.", name_,
           excerpt(field.field->name()));
    }
  }

  const parquet::FileMetaData& metadata() const { return *reader_->parquet_reader()->metadata(); }
  const std::vector<parquet::arrow::SchemaField>& fields() const {
    return reader_->manifest().schema_fields;
  }

  /// Refuses a column that is missing, or of a type that cannot be read.
  int leaf(const std::string& column) const {
    const auto found = by_name_.find(column);
    if (found == by_name_.end())
      fail(Kind::kInvalid, "{} has no column {}, which the first part has.", name_,
           excerpt(column));
    const parquet::arrow::SchemaField& field = *found->second;
    const arrow::DataType& type = *field.field->type();
    if (ArrowCells::is_scalar(type)) return field.column_index;
    if (ArrowCells::is_list(type)) return field.children.at(0).column_index;
    fail(Kind::kInvalid,
         "{}: column {} is of type {}. Save it as numbers, text, dates or a list of numbers, or "
         "leave it out with --drop-columns.",
         name_, excerpt(column), excerpt(type.ToString()));
  }

  /// Calls `visit` on batches of the row group, until it returns false. They have the columns in
  /// the order of `leaves`, and fewer rows than asked for if the cells are long.
  template <class Visit>
  void read(int group, const std::vector<int>& leaves, std::int64_t batch_rows,
            const Visit& visit) {
    const auto most_bytes = static_cast<double>(4 * kMiB + leaves.size() * kKiB);
    const auto chunks = metadata().RowGroup(group);
    double bytes = 1;
    for (const int leaf : leaves)
      bytes += static_cast<double>(chunks->ColumnChunk(leaf)->total_uncompressed_size());
    const double fitting =
        most_bytes * static_cast<double>(chunks->num_rows()) / std::max(bytes, 1.0);
    reader_->set_batch_size(static_cast<std::int64_t>(
        std::max(1.0, std::min(static_cast<double>(batch_rows), fitting))));
    const auto batches = value_of(reader_->GetRecordBatchReader({group}, leaves), name_);
    while (const auto batch = value_of(batches->Next(), name_)) {
      check(batch->ValidateFull(), name_);
      if (!visit(*batch)) return;
    }
  }

 private:
  std::string name_;
  std::unique_ptr<Reader> reader_;
  std::unordered_map<std::string_view, const parquet::arrow::SchemaField*> by_name_;
};

class ParquetTable final : public Table {
 public:
  ParquetTable(const Input& input, std::uint64_t memory_limit)
      : files_(input.files),
        pool_(&used_, static_cast<std::int64_t>(
                          std::min<std::uint64_t>(memory_limit / 8 * 7, INT64_MAX) - 64 * kMiB)) {
    name = input.name;
    description = describe_input(input, "Parquet");
    bool has_ids = false;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      const auto opened = std::make_shared<Part>(files_[file], pool_);
      const Part& part = *opened;
      if (groups_.empty()) first_ = opened;
      const std::optional<RangeIndex> range = pandas_index(part.metadata()).range;
      if (range) ranges_.push_back(*range);
      // Otherwise it only counts the rows, of its part or of the table.
      has_ids =
          has_ids ||
          (range && (!range->name.empty() || range->step != 1 ||
                     (range->start != 0 && std::cmp_not_equal(range->start, estimated_rows))));
      std::uint64_t in_file = 0;
      for (int group = 0; group < part.metadata().num_row_groups(); ++group) {
        const std::uint64_t rows = part.metadata().RowGroup(group)->num_rows();
        if (rows > 0) groups_.push_back({file, group, estimated_rows, in_file});
        in_file += rows;
        estimated_rows += rows;
      }
    }
    if (groups_.empty()) fail(Kind::kInvalid, "{} has no rows.", name);
    constexpr std::uint64_t kBytesPerColumn = 17 * kKiB;
    if (const std::uint64_t bytes = 64 * kMiB + first_->fields().size() * kBytesPerColumn;
        bytes > memory_limit) {
      fail(Kind::kNoRoom, "{} has {}, which take about {} to read. Raise --memory-limit to that.",
           name, counted(first_->fields().size(), "column"), human_bytes(bytes));
    }
    const std::size_t rows = sample(*first_);
    if (has_ids && ranges_.size() == files_.size()) add_range_index(rows);
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    work.progress->expect(estimated_rows);
    Work narrowed = work;
    narrowed.threads = order == Order::kRows ? 1 : threads_that_fit(wanted, work);
    struct Chunk {
      const Group* group = nullptr;
      std::shared_ptr<Part> part;
    };
    std::vector<Chunk> pieces(work.threads);
    std::size_t next = 0;
    const auto take = [&](int thread) {
      if (next == groups_.size()) return false;
      Chunk& piece = pieces[thread];
      if (piece.group && piece.group->file != groups_[next].file) piece.part.reset();
      piece.group = &groups_[next++];
      return true;
    };
    std::atomic<std::uint64_t> total = 0;
    run_pipeline(narrowed, take, [&](int thread, const InTurn&) {
      auto& [group, part] = pieces[thread];
      if (thread == 0 && group->file == groups_.front().file) part = first_;
      if (!part) part = std::make_shared<Part>(files_[group->file], pool_);
      Rows rows;
      rows.thread = thread;
      rows.first = group->first;
      rows.file = files_[group->file].native();
      rows.first_place = group->first_in_file;
      total += scan_group(*part, *group, wanted, rows, work, visit);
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

  /// Makes the fields, and returns the number of rows in their samples.
  std::size_t sample(Part& part) {
    // Opening a reader takes time for every column of the file, and memory for each that it reads.
    constexpr std::size_t kColumnsAtOnce = 512;
    constexpr std::uint64_t kBytesAtOnce = 8 * kMiB;
    const int group = groups_.front().index;
    const auto chunks = part.metadata().RowGroup(group);
    const auto rows =
        std::min<std::size_t>(chunks->num_rows(), part.fields().size() > 100 ? 100 : kSampleRows);
    const std::set<std::string> index = pandas_index(part.metadata()).columns;
    std::vector<std::size_t> waiting;
    std::vector<int> leaves;
    std::uint64_t bytes = 0;
    for (const parquet::arrow::SchemaField& source : part.fields()) {
      const arrow::DataType& type = *source.field->type();
      Field& field = fields.emplace_back(Field{source.field->name()});
      field.is_index = index.contains(field.name);
      if (type.id() == Type::BOOL) field.type = Field::kBoolean;
      if (type.id() == Type::DICTIONARY) field.type = Field::kDictionary;
      if (type.id() == Type::TIME32 || type.id() == Type::TIME64) field.type = Field::kTimeOfDay;
      if (type.id() == Type::DURATION) field.type = Field::kDuration;
      if (arrow::is_decimal(type.id())) field.type = Field::kDecimal;
      if (ArrowCells::is_list(type)) sample_lists(part, rows, field);
      if (ArrowCells::is_scalar(type)) {
        waiting.push_back(fields.size() - 1);
        leaves.push_back(source.column_index);
        bytes += chunks->ColumnChunk(source.column_index)->total_uncompressed_size();
      }
      if (waiting.empty() || (waiting.size() < kColumnsAtOnce && bytes < kBytesAtOnce &&
                              fields.size() < part.fields().size()))
        continue;
      sample_scalars(part, std::exchange(waiting, {}), std::exchange(leaves, {}), rows);
      bytes = 0;
    }
    for (Field& field : fields) field.sample.resize(rows);
    return rows;
  }

  void sample_scalars(Part& part, const std::vector<std::size_t>& columns,
                      const std::vector<int>& leaves, std::size_t rows) {
    constexpr std::size_t kMostBytes = 16 * kMiB;
    std::size_t bytes = 0;
    part.read(groups_.front().index, leaves, static_cast<std::int64_t>(rows),
              [&](const arrow::RecordBatch& batch) {
                ArrowCells cells;
                for (std::size_t i = 0; i < columns.size(); ++i) {
                  const auto array = batch.column(static_cast<int>(i));
                  std::vector<std::string>& texts = fields[columns[i]].sample;
                  for (std::int64_t row = 0;
                       row < batch.num_rows() && (bytes < kMostBytes || texts.empty()); ++row) {
                    const Cell cell = cells.at(*array, row);
                    refuse_long(cell, columns[i]);
                    bytes += texts.emplace_back(to_text(cell)).size();
                  }
                }
                return fields[columns[0]].sample.size() < rows && bytes < kMostBytes;
              });
  }

  void refuse_long(const Cell& cell, std::size_t column) const {
    const auto* text = std::get_if<std::string_view>(&cell);
    if (!text || text->size() <= kLongestRecord) return;
    fail(Kind::kInvalid,
         "{} of {} has a cell of {}, and the limit is 16 MiB. Save the table without it.",
         title(column), name, human_bytes(text->size()));
  }

  void refuse_long_list(const arrow::Array& lists, std::int64_t row, const Field& field) const {
    const std::uint64_t length = lists.IsNull(row) ? 0 : ArrowCells::slice(lists, row).length;
    if (length <= kMaxFeatureDim) return;
    fail(Kind::kInvalid,
         "{} of {} has a list of {}, and the limit is {}. Save the table without it.",
         excerpt(field.name), name, commas(length), commas(kMaxFeatureDim));
  }

  void add_range_index(std::size_t rows) {
    const RangeIndex& range = ranges_[groups_.front().file];
    if (std::ranges::count(fields, range.name, &Field::name) > 0) return;
    range_column_ = fields.size();
    Field& field =
        fields.emplace_back(Field{range.name.empty() ? "__index_level_0__" : range.name});
    field.is_index = true;
    for (std::size_t row = 0; row < rows; ++row)
      field.sample.push_back(fmt::to_string(range.start + Integer{range.step} * row));
  }

  /// Lists of numbers of one length are vectors. Any others are read as their text.
  void sample_lists(Part& part, std::size_t rows, Field& field) const {
    std::set<std::int64_t> lengths;
    bool has_words = false;
    std::int64_t values = 0;
    const auto take = [&](const arrow::Array& lists, std::int64_t row) {
      refuse_long_list(lists, row, field);
      ArrowCells cells;
      field.sample.push_back(to_text(cells.list_as_text(lists, row).value_or(Cell())));
      if (lists.IsNull(row)) return;
      const ArrowCells::Slice list = ArrowCells::slice(lists, row);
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
    const Part& part = *first_;
    const auto group = part.metadata().RowGroup(groups_.front().index);
    std::uint64_t bytes = 1;
    for (const std::size_t column : wanted) {
      if (column == range_column_) continue;
      const auto chunk = group->ColumnChunk(part.leaf(fields[column].name));
      bytes += std::min<std::uint64_t>(2 * chunk->total_uncompressed_size(), 3 * kMiB);
    }
    if (bytes > work.memory) {
      fail(Kind::kNoRoom, "reading {} of {} at once takes about {}. Raise --memory-limit by {}.",
           counted(wanted.size(), "column"), name, human_bytes(bytes),
           human_bytes(bytes - work.memory));
    }
    return static_cast<int>(std::min<std::uint64_t>(
        {static_cast<std::uint64_t>(work.threads), work.memory / bytes, groups_.size()}));
  }

  std::uint64_t scan_group(Part& part, const Group& group, std::span<const std::size_t> wanted,
                           Rows& rows, const Work& work, const Visit& visit) const {
    std::vector<int> leaves;
    std::int64_t width = 0;
    for (const std::size_t column : wanted) {
      if (column == range_column_) continue;
      leaves.push_back(part.leaf(fields[column].name));
      width += std::max<std::int64_t>(static_cast<std::int64_t>(fields[column].list_width), 1);
    }
    rows.columns.resize(wanted.size());
    const std::uint64_t first = rows.first;
    // A batch costs as much for each column as a few dozen cells do.
    const std::int64_t fewest_rows = std::ssize(leaves) == width ? 64 : 1;
    part.read(group.index, leaves,
              std::max(fewest_rows, kCellsPerBatch / std::max<std::int64_t>(width, 1)),
              [&](const arrow::RecordBatch& batch) {
                check_stop(work.stop);
                ArrowCells cells;
                rows.count = batch.num_rows();
                int stored = 0;
                for (std::size_t i = 0; i < wanted.size(); ++i) {
                  if (wanted[i] == range_column_) {
                    fill(ranges_[group.file], rows, rows.columns[i]);
                  } else {
                    fill(*batch.column(stored++), wanted[i], rows, cells, rows.columns[i]);
                  }
                }
                visit(rows);
                rows.first += rows.count;
                rows.first_place += rows.count;
                work.progress->advance(rows.count);
                return true;
              });
    return rows.first - first;
  }

  static void fill(const RangeIndex& range, const Rows& rows, Column& out) {
    out.clear();
    for (std::size_t row = 0; row < rows.count; ++row)
      out.integers.push_back(
          static_cast<std::int64_t>(range.start + Integer{range.step} * (rows.first_place + row)));
  }

  void fill(const arrow::Array& array, std::size_t column, const Rows& rows, ArrowCells& cells,
            Column& out) const {
    out.clear();
    const std::size_t width = fields[column].list_width;
    const bool has_lists = fields[column].has_lists;
    if (ArrowCells::is_list(*array.type()) != has_lists) {
      rows.refuse(0, "{} holds lists in one part and single values in another.", title(column));
    }
    if (has_lists && width == 0) {
      for (std::int64_t row = 0; row < array.length(); ++row) {
        refuse_long_list(array, row, fields[column]);
        const std::optional<Cell> text = cells.list_as_text(array, row);
        if (!text)
          rows.refuse(row, "{} lists a name that has both ' and \". Rename it.", title(column));
        out.cells.push_back(*text);
      }
      return;
    }
    if (width == 0) {
      cells.add_scalars(array, out);
      for (const Cell& cell : out.cells) refuse_long(cell, column);
      return;
    }
    for (std::int64_t row = 0; row < array.length(); ++row) {
      if (array.IsNull(row)) {
        out.cells.resize(out.cells.size() + width);
        continue;
      }
      const ArrowCells::Slice list = ArrowCells::slice(array, row);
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
  /// A page's size is known only once it is read, so the pool is what keeps to --memory-limit.
  arrow::ProxyMemoryPool used_{arrow::system_memory_pool()};
  mutable arrow::CappedMemoryPool pool_;
  std::shared_ptr<Part> first_;  ///< Kept open, since a wide table's footer is slow to read.
  std::vector<Group> groups_;
  std::vector<RangeIndex> ranges_;  ///< Of each file.
  std::optional<std::size_t> range_column_;
};

}  // namespace

TablePtr open_parquet_table(const Input& input, std::uint64_t memory_limit) {
  try {
    return std::make_shared<ParquetTable>(input, memory_limit);
  } catch (const parquet::ParquetException& error) {
    check(arrow::Status::Invalid(error.what()), input.name);
    throw;
  }
}

}  // namespace millrace::importers
