#include "predict/prediction_file.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/csv/writer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include <cmath>
#include <set>

#include "base/arithmetic.h"
#include "plan/prediction_plan.h"

namespace millrace {
namespace {

/// Only the Sink cancels, and only for a full disk.
void require_ok(const arrow::Status& status) {
  if (status.ok()) return;
  fail(status.IsCancelled() ? Kind::kDiskFull : Kind::kFailed, "cannot write the predictions: {}",
       status.message());
}

template <class T>
T result_of(arrow::Result<T> result) {
  require_ok(result.status());
  return std::move(result).ValueUnsafe();
}

// NOLINTNEXTLINE(misc-multiple-inheritance): that is Arrow's own.
class Sink final : public arrow::io::OutputStream {
 public:
  explicit Sink(const OutputFile& file) : file_(&file) {}

  arrow::Status Write(const void* data, std::int64_t bytes) override {
    try {
      file_->write(end_, std::span(static_cast<const std::byte*>(data), bytes));
    } catch (const Error& error) {
      return error.kind() == Kind::kDiskFull ? arrow::Status::Cancelled(error.what())
                                             : arrow::Status::IOError(error.what());
    }
    end_ += bytes;
    return arrow::Status::OK();
  }
  arrow::Result<std::int64_t> Tell() const override { return end_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  const OutputFile* file_;
  std::int64_t end_ = 0;
};

/// Cuts the predictions into Arrow's batches.
class Batches {
 public:
  Batches(const Predictions& predictions, bool for_csv, bool with_values)
      : all_(&predictions), for_csv_(for_csv), with_values_(with_values) {
    const std::array id_types{arrow::int64(), arrow::uint64(), arrow::utf8()};
    arrow::FieldVector fields;
    std::set<std::string> taken;
    const auto add = [&](std::string name, const std::shared_ptr<arrow::DataType>& type) {
      while (!taken.insert(name).second) name += "_";
      fields.push_back(arrow::field(as_text(name), type, /*nullable=*/false));
    };
    for (std::size_t i = 0; i < all_->id_columns.size(); ++i)
      add(all_->id_columns[i], id_types.at(static_cast<std::size_t>(all_->names[i]->type())));
    if (all_->time) add("time", time_type());
    if (all_->rank) add("rank", arrow::int64());
    if (!all_->class_names.empty()) add("class", arrow::utf8());
    for (const std::string& name :
         std::span(all_->value_columns).first(with_values ? all_->value_columns.size() : 0))
      add(name, all_->wide ? arrow::float64() : arrow::float32());
    schema_ = arrow::schema(fields);
  }

  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  bool quoted_any() const { return quoted_any_; }

  /// Also shows `visit` the batch's numbers, row by row.
  void for_each(
      const importers::Work& work,
      const std::function<void(const arrow::RecordBatch&, std::span<const double>)>& visit) {
    const std::uint64_t width = all_->value_columns.size();
    const std::uint64_t step = std::clamp<std::uint64_t>(kMiB / width, 1, 1 << 17);
    for (std::uint64_t first = 0; first < all_->rows; first += step) {
      check_stop(work.stop);
      const std::uint64_t count = std::min(step, all_->rows - first);
      std::vector<double> values(count * width);
      arrow::StringBuilder classes;
      for (std::uint64_t i = 0; i < count; ++i) {
        const std::size_t chosen =
            all_->fill(first + i, std::span(values).subspan(i * width, width));
        if (!all_->class_names.empty())
          require_ok(classes.Append(as_text(all_->class_names[chosen])));
      }
      if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
        fail(Kind::kInvalid,
             "the model gives numbers that are not finite. Are these features on the scale of "
             "those that it was trained on?");
      arrow::ArrayVector columns;
      while (columns.size() < all_->id_columns.size())
        columns.push_back(ids(first, count, columns.size()));
      if (all_->time) columns.push_back(times(first, count));
      if (all_->rank) columns.push_back(ranks(first, count));
      if (!all_->class_names.empty()) columns.push_back(result_of(classes.Finish()));
      for (std::uint64_t c = 0; with_values_ && c < width; ++c) {
        const auto value = [&](std::uint64_t i) { return values[i * width + c]; };
        columns.push_back(all_->wide ? build<arrow::DoubleBuilder>(count, value)
                                     : build<arrow::FloatBuilder>(count, [&](std::uint64_t i) {
                                         return static_cast<float>(value(i));
                                       }));
      }
      visit(*arrow::RecordBatch::Make(schema_, static_cast<std::int64_t>(count), columns), values);
      work.progress->advance(count);
    }
  }

 private:
  template <class Builder, class ValueAt>
  static std::shared_ptr<arrow::Array> build(std::uint64_t count, const ValueAt& value_at) {
    Builder builder;
    require_ok(builder.Reserve(static_cast<std::int64_t>(count)));
    for (std::uint64_t i = 0; i < count; ++i) require_ok(builder.Append(value_at(i)));
    return result_of(builder.Finish());
  }

  std::shared_ptr<arrow::Array> ids(std::uint64_t first, std::uint64_t count, std::size_t column) {
    const NodeNames& names = *all_->names[column];
    const auto node = [&](std::uint64_t i) { return all_->node(first + i, column); };
    if (names.type() == NodeNames::Type::kText)
      return build<arrow::StringBuilder>(
          count, [&](std::uint64_t i) { return as_text(names.text(node(i))); });
    if (names.type() == NodeNames::Type::kSigned)
      return build<arrow::Int64Builder>(
          count, [&](std::uint64_t i) { return static_cast<std::int64_t>(names.number(node(i))); });
    return build<arrow::UInt64Builder>(
        count, [&](std::uint64_t i) { return static_cast<std::uint64_t>(names.number(node(i))); });
  }

  std::shared_ptr<arrow::Array> ranks(std::uint64_t first, std::uint64_t count) const {
    return build<arrow::Int64Builder>(
        count, [&](std::uint64_t i) { return static_cast<std::int64_t>(all_->rank(first + i)); });
  }

  std::shared_ptr<arrow::DataType> time_type() const {
    if (all_->time_unit == TimeUnit::kTicks) return arrow::int64();
    return for_csv_ ? arrow::utf8() : arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  }

  std::shared_ptr<arrow::Array> times(std::uint64_t first, std::uint64_t count) const {
    const auto time = [&](std::uint64_t i) { return all_->time(first + i); };
    if (time_type()->id() == arrow::Type::STRING)
      return build<arrow::StringBuilder>(
          count, [&](std::uint64_t i) { return time_text(time(i), all_->time_unit); });
    return result_of(build<arrow::Int64Builder>(count, time)->View(time_type()));
  }

  /// A spreadsheet would run a cell that starts like a formula. One that would look like such a
  /// cell once it has its ' gets another, so that no two names come out alike.
  std::string as_text(std::string_view text) {
    const std::string_view bare = text.substr(std::min(text.find_first_not_of('\''), text.size()));
    const bool runs =
        for_csv_ && bare.find_first_of("=+-@\t\r") == 0 && !importers::looks_numeric(bare);
    quoted_any_ |= runs;
    return (runs ? "'" : "") + std::string(text);
  }

  const Predictions* all_;
  bool for_csv_;
  bool with_values_;
  bool quoted_any_ = false;
  std::shared_ptr<arrow::Schema> schema_;
};

void write_parquet(const OutputFile& file, const Predictions& predictions,
                   const importers::Work& work) {
  Batches batches(predictions, /*for_csv=*/false, /*with_values=*/true);
  const auto properties = parquet::WriterProperties::Builder()
                              .compression(arrow::Compression::SNAPPY)
                              ->disable_dictionary()
                              ->enable_dictionary("class")
                              ->build();
  const auto writer = result_of(parquet::arrow::FileWriter::Open(
      *batches.schema(), arrow::default_memory_pool(), std::make_shared<Sink>(file), properties));
  batches.for_each(work, [&](const arrow::RecordBatch& batch, std::span<const double> /*values*/) {
    require_ok(writer->NewBufferedRowGroup());
    require_ok(writer->WriteRecordBatch(batch));
  });
  require_ok(writer->Close());
}

/// With an `array`, the numbers go there instead.
void write_csv(const OutputFile& file, const OutputFile* array, const Predictions& predictions,
               const importers::Work& work, const Warn& warn) {
  constexpr std::size_t kHeaderBytes = 128;
  Batches batches(predictions, /*for_csv=*/true, /*with_values=*/array == nullptr);
  if (array) {
    std::string header =
        std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(kHeaderBytes - 10) + '\0' +
        fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({}, {})}}",
                    predictions.wide ? 8 : 4, predictions.rows, predictions.value_columns.size());
    header.resize(kHeaderBytes, ' ');
    header.back() = '\n';
    array->write(0, std::span(header));
  }
  std::uint64_t end = kHeaderBytes / (predictions.wide ? sizeof(double) : sizeof(float));
  const auto writer =
      result_of(arrow::csv::MakeCSVWriter(std::make_shared<Sink>(file), batches.schema()));
  batches.for_each(work, [&](const arrow::RecordBatch& batch, std::span<const double> values) {
    require_ok(writer->WriteRecordBatch(batch));
    if (!array) return;
    const std::uint64_t first = std::exchange(end, end + values.size());
    if (predictions.wide) {
      array->write(first, values);
    } else {
      const std::vector<float> narrow(values.begin(), values.end());
      array->write(first, std::span(narrow));
    }
  });
  require_ok(writer->Close());
  if (batches.quoted_any())
    warn(
        "names that start with =, +, - or @ have a ' in front, so that no spreadsheet takes them "
        "for formulas. Parquet has them as they are.");
}

}  // namespace

void write_predictions(const Path& out, bool overwrite, const Predictions& predictions,
                       const importers::Work& work, const Warn& warn) {
  work.progress->begin("writing", predictions.rows);
  write_atomically(out, [&](const OutputFile& file) {
    check_prediction_files(prediction_files(out), overwrite);  // Another run may have ended since.
    if (prediction_format(out) == "parquet") {
      write_parquet(file, predictions, work);
    } else if (prediction_format(out) == "csv") {
      write_csv(file, nullptr, predictions, work, warn);
    } else {
      write_atomically(prediction_files(out).back(), [&](const OutputFile& rows) {
        write_csv(rows, &file, predictions, work, warn);
      });
    }
  });
}

}  // namespace millrace
