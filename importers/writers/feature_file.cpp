#include "importers/writers/feature_file.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/feature_type.h"
#include "engine/features/quantize.h"
#include "importers/io/holes.h"

namespace millrace::importers {
namespace {

std::string place_in(const Array& matrix, std::uint64_t position, std::uint64_t width) {
  return fmt::format("{}, row {}, column {} (counting from 0)", matrix.name,
                     commas(position / width), commas(position % width));
}

[[noreturn]] void refuse_infinity(const std::string& place) {
  fail(Kind::kInvalid, "{}: the feature is infinite, or too large for f32. Give it a finite value.",
       place);
}

void store(const Array& matrix, FeatureFiles& file, std::uint64_t first, std::span<float> values) {
  file.mend(values,
            [&](std::size_t index) { return place_in(matrix, first + index, file.block_width()); });
  file.write(first, values);
}

void copy_rows(const Array& matrix, FeatureFiles& file, const Work& work) {
  const InputFile source(matrix.file);
  const std::unique_ptr<Stream> stream = matrix.open(0);
  struct Chunk {
    std::uint64_t first = 0;
    std::vector<char> bytes;
    std::vector<float> values;
  };
  std::vector<Chunk> pieces(work.threads);
  std::uint64_t next = 0;
  const auto take = [&](int thread) {
    while (next < matrix.size()) {
      const std::uint64_t count = std::min(kValuesPerPiece, matrix.size() - next);
      const std::uint64_t first = std::exchange(next, next + count);
      const std::uint64_t bytes = count * matrix.dtype.bytes;
      work.progress->advance(count);
      if (!matrix.member && is_hole(source, matrix.offset + first * matrix.dtype.bytes, bytes)) {
        stream->skip(bytes);
        continue;
      }
      Chunk& piece = pieces[thread];
      piece.first = first;
      piece.bytes.resize(bytes);
      piece.values.resize(count);
      matrix.read(*stream, piece.bytes);
      return true;
    }
    return false;
  };
  run_pipeline(work, take, [&](int thread, const InTurn& /*in_turn*/) {
    auto& [first, bytes, values] = pieces[thread];
    decode_floats(matrix.dtype, bytes, values);
    store(matrix, file, first, values);
  });
}

void copy_columns(const Array& matrix, FeatureFiles& file, const Work& work) {
  const InputFile source(matrix.file);
  const std::uint64_t rows = matrix.shape[0];
  const std::uint64_t width = file.block_width();
  const auto copy = [&](std::uint64_t first, std::uint64_t count) {
    std::vector<char> bytes(count * matrix.dtype.bytes);
    std::vector<float> column_values(count);
    std::vector<float> values(count * width);
    for (std::uint64_t column = 0; column < width; ++column) {
      source.read(matrix.offset + (column * rows + first) * matrix.dtype.bytes, std::span(bytes));
      decode_floats(matrix.dtype, bytes, column_values);
      for (std::uint64_t row = 0; row < count; ++row)
        values[row * width + column] = column_values[row];
    }
    store(matrix, file, first * width, values);
    work.progress->advance(values.size());
  };
  for_each_chunk(rows, ceil_div(4 * kValuesPerPiece, width), work.stop, copy, work.threads);
}

Array unpack(const Array& matrix, const Path& path, const Work& work) {
  const std::unique_ptr<Stream> stream = matrix.open(0);
  const OutputFile file(path);
  std::vector<char> bytes(kMiB);
  for (std::uint64_t done = 0, size = matrix.size() * matrix.dtype.bytes; done < size;
       done += kMiB) {
    check_stop(work.stop);
    const std::span piece = std::span(bytes).first(std::min(kMiB, size - done));
    matrix.read(*stream, piece);
    file.write(done, piece);
  }
  return {matrix.name, path, matrix.dtype, matrix.shape, matrix.fortran_order};
}

bool is_by_column(const Array& matrix) {
  return matrix.fortran_order && matrix.shape.size() == 2 && matrix.shape[1] > 1;
}

}  // namespace

RowWidths widths_of(std::span<const millrace::Column> columns) {
  RowWidths widths;
  for (const millrace::Column& column : columns)
    (column.kind == ColumnKind::kBlock ? widths.blocks : widths.others) += column.width;
  return widths;
}

void FeatureFiles::Band::create(const Path& path, std::uint64_t nodes, std::uint64_t values,
                                std::size_t bytes) {
  std::filesystem::remove(path);
  stride = values;
  if (stride == 0) return;
  file = std::make_unique<OutputFile>(path);
  constexpr char kZero = 0;
  file->write(nodes * stride * bytes - 1, std::span(&kZero, 1));
}

template <class T>
void FeatureFiles::Band::write(std::uint64_t first, std::span<const T> values) const {
  while (!values.empty()) {
    const std::uint64_t column = first % width;
    const std::size_t count =
        width == stride ? values.size() : std::min(values.size(), width - column);
    file->write(first / width * stride + start + column, values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

FeatureFiles::FeatureFiles(const Path& folder, std::uint64_t nodes, RowWidths widths,
                           FeatureType type, std::optional<float> fill)
    : type_(type), fill_(fill) {
  if (fill && find_unusable({&*fill, 1}, type) == 0)
    fail(Kind::kInvalid, "--fill is {}, which {} cannot hold.", *fill, name_of(type));
  blocks_.create(folder / "feat.bin", nodes, widths.blocks, size_of(type));
  others_.create(folder / "columns.bin", nodes, widths.others, sizeof(double));
}

void FeatureFiles::next_band(RowWidths widths) {
  blocks_.start += std::exchange(blocks_.width, widths.blocks);
  others_.start += std::exchange(others_.width, widths.others);
}

void FeatureFiles::rewind() {
  blocks_.start = blocks_.width = others_.start = others_.width = 0;
}

void FeatureFiles::mend(std::span<float> values, const Place& place) {
  std::uint64_t found = 0;
  for (std::size_t at = 0; (at += find_unusable(values.subspan(at), type_)) < values.size();
       ++at, ++found) {
    if (std::isnan(values[at])) {
      values[at] = fill_.value_or(NAN);
    } else if (std::isinf(values[at])) {
      refuse_infinity(place(at));
    } else {
      fail(Kind::kInvalid,
           "{}: the feature is {}, and f16 reaches only 65,504. Scale that column down, or pass "
           "--feature-dtype f32.",
           place(at), values[at]);
    }
  }
  (fill_ ? filled_ : missing_) += found;
}

void FeatureFiles::mend(double& value) {
  if (!fill_ || !std::isnan(value)) return;
  value = *fill_;
  ++filled_;
}

void FeatureFiles::write(std::uint64_t first, std::span<const float> values) const {
  if (type_ == FeatureType::kF32) {
    blocks_.write(first, values);
    return;
  }
  std::vector<Half> halves(values.size());
  to_half(values, halves);
  blocks_.write(first, std::span<const Half>(halves));
}

void FeatureFiles::write(std::uint64_t first, std::span<const double> values) const {
  others_.write(first, values);
}

void FeatureFiles::sync() const {
  if (blocks_.file) blocks_.file->sync();
  if (others_.file) others_.file->sync();
}

void copy_matrix(const Array& matrix, FeatureFiles& file, const Path& scratch_file,
                 const Work& work) {
  work.progress->expect(matrix.size());
  if (!is_by_column(matrix)) {
    copy_rows(matrix, file, work);
  } else if (!matrix.member) {
    copy_columns(matrix, file, work);
  } else {
    copy_columns(unpack(matrix, scratch_file, work), file, work);
    std::filesystem::remove(scratch_file);
  }
}

std::uint64_t quantize_matrix(const Array& matrix, const Path& out, const Work& work) {
  work.progress->begin("rounding the features to int8");
  work.progress->expect(2 * matrix.size());
  const InputFile source(matrix.file);
  const std::uint64_t width = matrix.size() / matrix.shape[0];
  const auto read = [&](std::uint64_t first, std::span<float> values) {
    std::vector<char> bytes(values.size() * matrix.dtype.bytes);
    source.read(matrix.offset + first * width * matrix.dtype.bytes, std::span(bytes));
    decode_floats(matrix.dtype, bytes, values);
    for (std::size_t at = 0;
         (at += find_unusable(values.subspan(at), FeatureType::kF32)) < values.size(); ++at) {
      if (std::isinf(values[at])) refuse_infinity(place_in(matrix, first * width + at, width));
    }
    work.progress->advance(values.size());
  };
  const OutputFile file(out);
  const auto write = [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    file.write(offset, bytes);
  };
  const std::uint64_t missing =
      quantize({matrix.shape[0], width, read, matrix.name}, write, work.stop);
  file.sync();
  return missing;
}

std::uint64_t bytes_to_copy(const Array& matrix, FeatureType type) {
  if (is_by_column(matrix) || matrix.member) {
    return capped_product(
        {matrix.size(),
         size_of(type) + (is_by_column(matrix) && matrix.member ? matrix.dtype.bytes : 0)});
  }
  return bytes_outside_holes(InputFile(matrix.file)) / matrix.dtype.bytes * size_of(type);
}

}  // namespace millrace::importers
