#include "importers/writers/features.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "engine/features/load.h"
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

/// Its numbers, if they lie in a file as they are.
std::optional<Array> matrix_of(const FeatureSource& source) {
  if (const auto* array = std::get_if<Array>(&source)) return *array;
  const auto* stored = std::get_if<StoredFeatures>(&source);
  if (!stored || !stored->dataset->features() ||
      stored->dataset->shape.feature_type == FeatureType::kInt8)
    return std::nullopt;
  return feature_array(*stored->dataset);
}

void copy_int8(const Dataset& dataset, FeatureFiles& files, const Work& work) {
  const std::uint64_t width = dataset.shape.feature_dim;
  const auto copy = [&](std::uint64_t first, std::uint64_t count) {
    std::vector<float> values(count * width);
    read_features(*dataset.features(), width, FeatureType::kInt8, first, values);
    files.mend(values, [&](std::size_t index) {
      return fmt::format("{}, row {}, column {} (counting from 0)",
                         dataset.features()->path().native(), commas(first + index / width),
                         commas(index % width));
    });
    files.write(first * width, std::span<const float>(values));
  };
  for_each_chunk(dataset.shape.nodes, ceil_div(kValuesPerPiece, width), work.stop, copy,
                 work.threads);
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
  if (parts_.empty()) return;
  const FeatureType given = all_halves ? FeatureType::kF16 : FeatureType::kF32;
  const auto* const stored = std::get_if<StoredFeatures>(parts_[0].source);
  const bool is_int8 = parts_.size() == 1 && stored != nullptr &&
                       stored->dataset->shape.feature_type == FeatureType::kInt8;
  type_ = options.feature_type.value_or(is_int8 ? FeatureType::kInt8 : given);
  quantizes_ = type_ == FeatureType::kInt8;
  if (quantizes_) type_ = given;
}

FeatureWriter::~FeatureWriter() = default;

std::vector<millrace::Column> FeatureWriter::all_columns() const {
  std::vector<millrace::Column> columns;
  for (const Part& part : parts_) std::ranges::copy(part.columns, std::back_inserter(columns));
  return columns;
}

bool FeatureWriter::quantizes_at_once() const {
  if (!quantizes_ || parts_.size() > 1 || options_->fill) return false;
  const std::optional<Array> matrix = matrix_of(*parts_[0].source);
  return matrix && !matrix->member && !matrix->fortran_order;
}

std::uint64_t FeatureWriter::bytes(std::uint64_t nodes) const {
  std::uint64_t total = 0;
  for (const Part& part : parts_) {
    const RowWidths widths = widths_of(part.columns);
    if (quantizes_) total += capped_product({nodes, widths.blocks});
    if (std::holds_alternative<StoredFeatures>(*part.source))
      total += nodes * widths.others * sizeof(double);
    if (quantizes_at_once()) continue;
    if (const std::optional<Array> array = matrix_of(*part.source)) {
      total += bytes_to_copy(*array, type_);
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
    RowWidths widths = widths_of(all_columns());
    if (quantizes_at_once()) widths.blocks = 0;
    files = std::make_unique<FeatureFiles>(folder, nodes, widths, type_, options_->fill);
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
  if (quantizes_ && widths.blocks > 0) {
    metadata.type = FeatureType::kInt8;
    if (!quantizes_at_once()) {
      const Path wide = folder / "wide.bin";
      std::filesystem::rename(folder / "feat.bin", wide);
      quantize_matrix({"the features", wide, {'f', size_of(type_)}, {nodes, widths.blocks}},
                      folder / "feat.bin", *work_);
      std::filesystem::remove(wide);
    }
  }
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
  const std::optional<Array> matrix = matrix_of(*part.source);
  if (matrix && quantizes_at_once()) {
    files.count_missing(quantize_matrix(*matrix, folder / "feat.bin", *work_));
  } else if (matrix) {
    copy_matrix(*matrix, files, folder / "unpacked", *work_);
  }
  if (const auto* array = std::get_if<Array>(part.source)) {
    report_->note("features", "{}: {}", array->name, array->describe());
  } else if (const auto* sparse = std::get_if<SparseFeatures>(part.source)) {
    copy_sparse(*sparse, files, *work_);
    report_->note("features", "a sparse matrix of {}, made dense",
                  counted(sparse->entries->estimated_rows, "entry", "entries"));
  } else {
    const Dataset& dataset = *std::get<StoredFeatures>(*part.source).dataset;
    const bool fills = options_->fill.has_value();
    if (dataset.features() && !matrix) copy_int8(dataset, files, *work_);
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
