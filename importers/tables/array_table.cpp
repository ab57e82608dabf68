#include "importers/tables/array_table.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/text.h"

namespace millrace::importers {
namespace {

constexpr std::uint64_t kBatchBytes = 512 * kKiB;
constexpr std::uint64_t kBatchRows = 1 << 15;

/// Reads a lane from its start.
class Cursor {
 public:
  explicit Cursor(const Lane& lane) : lane_(&lane), stream_(lane.array.open(lane.first)) {}

  void read(std::size_t count, Column& out, std::deque<std::string>& texts) {
    if (!lane_->expands) {
      read_elements(count, out, texts);
      return;
    }
    out.clear();
    while (out.integers.size() < count) {
      if (position_ == row_end_) next_row();
      const std::uint64_t more = std::min(row_end_ - position_, count - out.integers.size());
      out.integers.insert(out.integers.end(), more, rows_read_ - 2);
      position_ += more;
    }
    while (position_ == lane_->length && std::cmp_less(rows_read_, lane_->array.size())) next_row();
  }

 private:
  void read_elements(std::size_t count, Column& out, std::deque<std::string>& texts) {
    const Array& array = lane_->array;
    if (std::exchange(started_, true)) stream_->skip((lane_->stride - 1) * array.dtype.bytes);
    bytes_.resize(((count - 1) * lane_->stride + 1) * array.dtype.bytes);
    array.read(*stream_, bytes_);
    decode_column(array.dtype, bytes_, lane_->stride, out, texts);
  }

  void next_row() {
    const Array& array = lane_->array;
    const std::uint64_t index = rows_read_++;
    if (index == array.size()) {
      fail(Kind::kInvalid, "{} ends at offset {}, but the matrix has {}. It is damaged.",
           array.name, commas(row_end_), counted(lane_->length, "entry", "entries"));
    }
    if (index % kBatchRows == 0) {
      std::deque<std::string> texts;
      read_elements(std::min(kBatchRows, array.size() - index), offsets_, texts);
    }
    const Cell cell = offsets_.at(index % kBatchRows);
    const Integer offset = to_integer(cell).value_or(-1);
    if (offset < Integer{row_end_} || offset > Integer{index == 0 ? 0 : lane_->length}) {
      fail(Kind::kInvalid,
           "{} holds {} at position {}, and offsets must rise from 0 to {}, the number of entries. "
           "It is damaged.",
           array.name, to_text(cell), commas(index), commas(lane_->length));
    }
    row_end_ = offset;
  }

  const Lane* lane_;
  std::unique_ptr<Stream> stream_;
  std::vector<char> bytes_;
  bool started_ = false;

  Column offsets_;
  std::int64_t rows_read_ = 0;  ///< Offsets, that is: the current row starts at the last but one.
  std::uint64_t row_end_ = 0;
  std::uint64_t position_ = 0;
};

std::uint64_t batch_rows(const Lane& lane) {
  return std::clamp<std::uint64_t>(
      kBatchBytes / capped_product({lane.stride, lane.array.dtype.bytes}), 1, kBatchRows);
}

std::vector<std::string> first_texts(const Lane& lane, std::uint64_t count) {
  std::vector<std::string> values;
  Cursor cursor(lane);
  while (values.size() < count) {
    const std::size_t more = std::min(batch_rows(lane), count - values.size());
    Column column;
    std::deque<std::string> texts;
    cursor.read(more, column, texts);
    for (std::size_t i = 0; i < more; ++i) values.push_back(to_text(column.at(i)));
  }
  return values;
}

class ArrayTable final : public Table {
 public:
  explicit ArrayTable(std::vector<Lane> lanes) : lanes_(std::move(lanes)) {
    estimated_rows = lanes_.front().length;
    for (const Lane& lane : lanes_) {
      if (lane.length != estimated_rows) {
        fail(Kind::kInvalid, "{} has {}, and {} has {}. They should have equally many.",
             lanes_.front().array.name, counted(estimated_rows, "value"), lane.array.name,
             commas(lane.length));
      }
      // Reaching the second half of a deflated array takes minutes, and its numbers are like the
      // first's.
      const bool far =
          lane.array.member && lane.first * lane.array.dtype.bytes > 64 * kMiB && !fields.empty();
      fields.push_back({lane.name, far ? fields.front().sample
                                       : first_texts(lane, std::min(lane.length, kSampleRows))});
    }
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    work.progress->expect(estimated_rows);
    std::vector<Cursor> cursors;
    std::uint64_t step = kBatchRows;
    for (const std::size_t column : wanted) {
      Lane const& lane = lanes_[column];
      cursors.emplace_back(lane);
      step = std::min(step, batch_rows(lane));
    }
    struct Chunk {
      Rows rows;
      std::deque<std::string> texts;
    };
    std::vector<Chunk> pieces(work.threads);
    std::uint64_t next = 0;
    const auto take = [&](int thread) {
      if (next == estimated_rows) return false;
      auto& [rows, texts] = pieces[thread];
      texts.clear();
      rows.thread = thread;
      rows.file = name;
      rows.first = rows.first_place = next;
      rows.count = std::min(step, estimated_rows - next);
      rows.columns.resize(wanted.size());
      for (std::size_t i = 0; i < wanted.size(); ++i)
        cursors[i].read(rows.count, rows.columns[i], texts);
      next += rows.count;
      return true;
    };
    run_pipeline(work, take, [&](int thread, const InTurn& in_turn) {
      const Rows& rows = pieces[thread].rows;
      if (order == Order::kRows) {
        in_turn([&] { visit(rows); });
      } else {
        visit(rows);
      }
      work.progress->advance(rows.count);
    });
    return estimated_rows;
  }

 private:
  std::vector<Lane> lanes_;
};

}  // namespace

Lane whole_lane(const Array& array, std::string name) {
  if (std::ranges::count_if(array.shape, [](std::uint64_t length) { return length > 1; }) > 1) {
    fail(Kind::kInvalid, "{} is {}, where a single row or column is needed.", array.name,
         array.describe());
  }
  return {.array = array, .length = array.size(), .name = std::move(name)};
}

Lane matrix_lane(const Array& matrix, std::size_t axis, std::uint64_t index) {
  const std::uint64_t length = matrix.shape.at(1 - axis);
  const bool contiguous = (axis == 0) != matrix.fortran_order;
  return {matrix, length, contiguous ? index * length : index,
          contiguous ? 1 : matrix.shape.at(axis)};
}

Lane row_lane(const Array& offsets, std::uint64_t entries, std::string name) {
  Lane lane = whole_lane(offsets, std::move(name));
  if (offsets.dtype.is_text())
    fail(Kind::kInvalid, "{} holds text, where offsets are needed.", offsets.name);
  lane.length = entries;
  lane.expands = true;
  return lane;
}

TablePtr array_table(std::string name, std::string description, std::vector<Lane> lanes) {
  const auto table = std::make_shared<ArrayTable>(std::move(lanes));
  table->name = std::move(name);
  table->description = std::move(description);
  return table;
}

TablePtr array_table(const Array& array) {
  return array_table(array.name, array.describe(), {whole_lane(array)});
}

std::vector<std::string> read_texts(const Array& array, std::uint64_t most) {
  if (array.size() > most) {
    fail(Kind::kInvalid, "{} is {}, where at most {} are expected.", array.name, array.describe(),
         counted(most, "value"));
  }
  return first_texts(whole_lane(array), array.size());
}

}  // namespace millrace::importers
