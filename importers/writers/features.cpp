#include "importers/writers/features.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "importers/sources/gnnlab.h"
#include "importers/writers/table_features.h"

namespace millrace::importers {
namespace {

void copy_sparse(const SparseFeatures& source, FeatureFiles& file, const Work& work) {
  const std::uint64_t width = source.width;
  const std::uint64_t step = ceil_div(kValuesPerPiece, width);
  std::uint64_t first = 0;
  std::vector<float> values(std::min(step, source.rows) * width);
  const auto flush = [&] {
    file.mend(values, [&](std::size_t index) {
      return fmt::format("the sparse features, row {}, column {} (counting from 0)",
                         commas(first + index / width), commas(index % width));
    });
    file.write(first * width, std::span<const float>(values));
  };
  source.entries->scan(
      std::array<std::size_t, 3>{0, 1, 2}, Order::kRows, work, [&](const Rows& rows) {
        for (std::size_t i = 0; i < rows.count; ++i) {
          const std::uint64_t row = rows.columns[0].integers[i];
          const Integer column = to_integer(rows.columns[1].at(i)).value_or(-1);
          if (column < 0 || column >= Integer{width}) {
            rows.refuse(i, "the matrix has {}, and so no column {}. It is damaged.",
                        counted(width, "column"), excerpt(to_text(rows.columns[1].at(i))));
          }
          if (row >= first + step) {
            flush();
            first = row;
            values.assign(std::min(step, source.rows - first) * width, 0);
          }
          // SciPy sums an entry that is there twice.
          values[(row - first) * width + static_cast<std::size_t>(column)] +=
              static_cast<float>(to_number(rows.columns[2].at(i)).value_or(NAN));
        }
      });
  flush();
}

/// Copies a dataset's columns.bin. With --fill, its numbers are then missing no more.
void copy_stored_columns(const InputFile& source, bool fills, std::span<millrace::Column> columns,
                         FeatureFiles& files, const Work& work) {
  std::vector<std::uint64_t> numbers;
  for (millrace::Column& column : columns) {
    if (column.kind == ColumnKind::kBoolean && fills && column.missing > 0)
      column.kind = ColumnKind::kNumber;
    if (column.kind != ColumnKind::kNumber || !fills) continue;
    numbers.push_back(column.first);
    column.missing = 0;
  }
  const std::uint64_t width = files.column_count();
  const auto copy = [&](std::uint64_t first, std::uint64_t count) {
    std::vector<double> values(count * width);
    source.read(first * width, std::span(values));
    for (std::uint64_t row = 0; row < count; ++row) {
      for (const std::uint64_t place : numbers) files.mend(values[row * width + place]);
    }
    files.write(first * width, std::span<const double>(values));
  };
  for_each_chunk(source.size() / sizeof(double) / width, ceil_div(kValuesPerPiece, width),
                 work.stop, copy, work.threads);
}

void check_feature_width(std::span<const millrace::Column> columns) {
  const RowWidths widths = widths_of(columns);
  if (widths.blocks + widths.others <= kMaxFeatureDim) return;
  fail(Kind::kInvalid, "a node would have {}, and the limit is {}. Is the matrix transposed?",
       counted(widths.blocks + widths.others, "feature"), commas(kMaxFeatureDim));
}

}  // namespace

FeatureWriter::FeatureWriter(const std::vector<FeatureSource>& sources,
                             const ImportOptions& options, const Work& work, Report& report)
    : options_(&options), work_(&work), report_(&report) {
  Categories categories(options.categories_from);
  bool all_halves = !sources.empty();
  for (const FeatureSource& source : sources) {
    Part part{&source, {}, {}};
    bool is_half = false;
    if (const auto* array = std::get_if<Array>(&source)) {
      if (array->dtype.is_text() || array->shape.empty() || array->shape.size() > 2) {
        fail(Kind::kInvalid,
             "{} is {}, and features are a matrix of numbers with a row for each node.",
             array->name, array->describe());
      }
      part.columns = {{.width = array->shape.size() == 2 ? array->shape[1] : 1}};
      is_half = array->dtype.kind == 'f' && array->dtype.bytes == sizeof(Half);
    } else if (const auto* sparse = std::get_if<SparseFeatures>(&source)) {
      part.columns = {{.width = sparse->width}};
    } else if (const auto* stored = std::get_if<StoredFeatures>(&source)) {
      part.columns = stored->dataset->manifest.columns;
      if (part.columns.empty()) part.columns = {{.width = stored->dataset->shape.feature_dim}};
      is_half = stored->dataset->shape.feature_type == FeatureType::kF16;
    } else {
      part.table = std::make_unique<TableFeatures>(std::get<FeatureTable>(source), options,
                                                   categories, work, report);
      part.columns = part.table->columns();
    }
    if (const RowWidths widths = widths_of(part.columns); widths.blocks + widths.others == 0)
      continue;
    all_halves = all_halves && is_half;
    parts_.push_back(std::move(part));
  }
  categories.check_all_taken();
  check_feature_width(all_columns());
  if (!parts_.empty())
    type_ = options.feature_type.value_or(all_halves ? FeatureType::kF16 : FeatureType::kF32);
}

FeatureWriter::~FeatureWriter() = default;

std::vector<millrace::Column> FeatureWriter::all_columns() const {
  std::vector<millrace::Column> columns;
  for (const Part& part : parts_) std::ranges::copy(part.columns, std::back_inserter(columns));
  return columns;
}

std::uint64_t FeatureWriter::bytes(std::uint64_t nodes) const {
  std::uint64_t total = 0;
  for (const Part& part : parts_) {
    const RowWidths widths = widths_of(part.columns);
    if (const auto* array = std::get_if<Array>(part.source)) {
      total += bytes_to_copy(*array, type_);
    } else if (const auto* stored = std::get_if<StoredFeatures>(part.source)) {
      if (stored->dataset->features())
        total += bytes_to_copy(feature_array(*stored->dataset), type_);
      total += nodes * widths.others * sizeof(double);
    } else {
      total += capped_product({nodes, widths.blocks, size_of(type_)});
    }
  }
  return total;
}

FeatureMetadata FeatureWriter::write(std::uint64_t nodes, const Numbering* numbering,
                                     const Path& folder) {
  FeatureMetadata metadata;
  if (parts_.empty()) {
    report_->counts.nodes_without_features = nodes;
    report_->note("features", "none (--features gives them)");
    return metadata;
  }
  metadata.type = type_;
  metadata.fill = options_->fill;
  std::unique_ptr<FeatureFiles> files;
  const auto start = [&] {
    files.reset();
    check_feature_width(all_columns());
    files = std::make_unique<FeatureFiles>(folder, nodes, widths_of(all_columns()), type_,
                                           options_->fill);
    if (numbering) write_tables(*numbering, *files);
  };
  start();
  bool stands = true;
  for (Part& part : parts_) {
    if (!part.table) continue;
    stands = part.table->settle(type_, *report_) && stands;
    part.columns = part.table->columns();
  }
  if (!stands) start();

  files->rewind();
  for (Part& part : parts_) {
    files->next_band(widths_of(part.columns));
    if (part.table) {
      part.table->name_categories(*work_);
      part.columns = part.table->columns();
      report_->note("features", "{}", part.table->describe());
    } else {
      write_matrix(part, *files, folder, metadata);
    }
  }
  work_->progress->begin("saving the features");
  files->sync();

  metadata.columns = all_columns();
  const RowWidths widths = widths_of(metadata.columns);
  metadata.width = widths.blocks;
  metadata.raw = widths.others > 0 || files->missing() > 0 || (lacks_rows_ && !options_->fill);
  std::ranges::copy(options_->missing, std::back_inserter(metadata.missing_words));
  metadata.cells_filled += report_->counts.cells_filled = files->filled();
  if (options_->fill)
    report_->note("features", "{} filled with {}", counted(files->filled(), "empty cell"),
                  *options_->fill);
  if (!lacks_rows_) report_->note("features", "every node has them");
  return metadata;
}

void FeatureWriter::write_tables(const Numbering& numbering, FeatureFiles& files) {
  const std::uint64_t nodes = numbering.ids().size();
  Bits has_row(nodes);
  for (const Part& part : parts_) {
    files.next_band(widths_of(part.columns));
    if (!part.table) continue;
    work_->progress->begin("reading the features");
    lacks_rows_ = part.table->write(numbering, files, has_row) > 0 || lacks_rows_;
  }
  if (!std::ranges::all_of(parts_, [](const Part& part) { return part.table != nullptr; })) return;
  std::uint64_t& without = report_->counts.nodes_without_features = nodes;
  for (const std::uint64_t word : has_row.words()) without -= std::popcount(word);
}

void FeatureWriter::write_matrix(Part& part, FeatureFiles& files, const Path& folder,
                                 FeatureMetadata& metadata) {
  work_->progress->begin("copying the features");
  const std::uint64_t missing_before = files.missing();
  if (const auto* array = std::get_if<Array>(part.source)) {
    copy_matrix(*array, files, folder / "unpacked", *work_);
    report_->note("features", "{}: {}", array->name, array->describe());
  } else if (const auto* sparse = std::get_if<SparseFeatures>(part.source)) {
    copy_sparse(*sparse, files, *work_);
    report_->note("features", "a sparse matrix of {}, made dense",
                  counted(sparse->entries->estimated_rows, "entry", "entries"));
  } else {
    const Dataset& dataset = *std::get<StoredFeatures>(*part.source).dataset;
    const bool fills = options_->fill.has_value();
    if (dataset.features()) copy_matrix(feature_array(dataset), files, folder / "unpacked", *work_);
    if (dataset.columns())
      copy_stored_columns(*dataset.columns(), fills, part.columns, files, *work_);
    for (millrace::Column& column : part.columns) {
      if (fills && column.kind == ColumnKind::kBlock) column.missing = 0;
    }
    if (dataset.manifest.fill) metadata.fill = dataset.manifest.fill;
    metadata.cells_filled = dataset.manifest.cells_filled;
    metadata.missing_words = dataset.manifest.missing_words;
    report_->note("features", "those of {}", dataset.folder.native());
    if (!dataset.manifest.columns.empty()) return;
  }
  part.columns[0].missing = files.missing() - missing_before;
}

}  // namespace millrace::importers
