#include "importers/tables/text_table.h"

#include <algorithm>

#include "base/text.h"
#include "importers/tables/column_names.h"
#include "importers/tables/text_fields.h"
#include "importers/tables/text_layout.h"

namespace millrace::importers {
namespace {

class TextTable final : public Table {
 public:
  TextTable(const Input& input, const TextOptions& options)
      : files_(input.files),
        prefix_(options.prefix),
        holds_edges_(options.holds_edges),
        layout_(find_layout(files_.front(), options)) {
    // Spark writes parts that have only the header.
    while (files_.size() > 1 && layout_.fields[0].sample.empty()) {
      TextLayout next = find_layout(files_[1], options);
      if (next.header != layout_.header) break;
      layout_ = std::move(next);
      files_.erase(files_.begin());
    }
    for (const Path& file : files_) bytes_ += InputFile(file).size();
    name = input.name;
    may_have_header = !options.header && layout_.comments.empty() &&
                      !layout_.dialect.has_attributes && layout_.fields[0].sample.size() > 1 &&
                      std::ranges::all_of(layout_.fields, [next = 0](const Field& field) mutable {
                        return field.name.empty() && !field.sample.empty() &&
                               field.sample[0] == std::to_string(next++);
                      });
    separator = layout_.dialect.separator;
    fields = layout_.fields;
    // Neither pandas' 0 and 1 nor a line of counts names anything.
    if (options.holds_edges && std::ranges::all_of(fields, looks_numeric, &Field::name)) {
      for (Field& field : fields) field.name.clear();
    }
    comments = layout_.comments;
    decimal_mark = layout_.decimal_mark;
    estimated_rows =
        static_cast<std::uint64_t>(static_cast<double>(bytes_) / layout_.bytes_per_row) + 1;
    description = describe_input(input, "text") + describe(options);
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    work.progress->expect(bytes_);
    std::vector<Chunk> pieces(work.threads);
    std::size_t file = 0;
    auto reader = std::make_unique<BlockReader>(files_[0], layout_.dialect, layout_.lines_above);
    std::uint64_t counted = 0;
    const auto take = [&](int thread) {
      Chunk& piece = pieces[thread];
      while (!reader->next(piece.block)) {
        if (++file == files_.size()) return false;
        reader = std::make_unique<BlockReader>(files_[file], layout_.dialect, 0);
        counted = 0;
      }
      piece.file = file;
      const std::uint64_t consumed = reader->consumed();
      work.progress->advance(consumed - std::exchange(counted, consumed));
      return true;
    };
    std::uint64_t total = 0;
    run_pipeline(work, take, [&](int thread, const InTurn& in_turn) {
      Rows& rows = pieces[thread].rows;
      rows.thread = thread;
      split(pieces[thread], wanted);
      in_turn([&] {
        rows.first = std::exchange(total, total + rows.count);
        if (order == Order::kRows) visit(rows);
      });
      if (order == Order::kAny) visit(rows);
    });
    return total;
  }

 private:
  struct Chunk {
    std::size_t file = 0;
    TextBlock block;
    FieldSplitter splitter;
    Rows rows;
  };

  std::string describe(const TextOptions& options) const {
    std::string text = fields.size() == 1
                           ? " in one column"
                           : " separated by " + separator_name(layout_.dialect.separator);
    if (!layout_.header.empty()) {
      text += ", with a header";
    } else {
      text += has_names() ? ", with a header in a comment" : ", with no header";
    }
    if (layout_.dialect.has_attributes)
      text += ", with NetworkX's attributes, of which the weight is read";
    if (layout_.decimal_mark == ',') text += ", with decimal commas";
    if (options.skip_lines > 0) text += fmt::format(", from line {}", options.skip_lines + 1);
    if (!comments.empty())
      text += fmt::format(", below {} of comment", counted(comments.size(), "line"));
    for (const std::string& line : layout_.titles) text += ", below the title " + excerpt(line);
    return text;
  }

  void split(Chunk& piece, std::span<const std::size_t> wanted) const {
    const Path& file = files_[piece.file];
    Rows& rows = piece.rows;
    rows.columns.resize(wanted.size());
    rows.decimal_mark = decimal_mark.value_or('.');
    rows.file = file.native();
    rows.has_lines = true;
    rows.first_place = piece.block.first_line;
    rows.offsets.clear();
    const Dialect& dialect = layout_.dialect;
    // A part may start with the header, which must not pass for a row even if it is all numbers.
    const bool starts_part =
        piece.file > 0 && piece.block.first_line == 1 && !layout_.header.empty();
    if (fields.size() >= 2 && fields.size() <= kWidestPlainEdges && !starts_part &&
        dialect.separator.size() == 1 && !dialect.has_attributes) {
      if (const auto count = split_plain_edges(piece.block, dialect.separator[0], fields.size(),
                                               wanted, rows.columns)) {
        rows.count = *count;
        return;
      }
    }

    std::vector<Record> records = split_records(piece.block.text, layout_.dialect);
    std::erase_if(records, [&](const Record& record) {
      if (!layout_.dialect.is_comment(record.text)) return false;
      refuse_doubtful_comment(record.text, layout_, file, rows.first_place + record.line);
      ++comments_passed;
      return true;
    });
    if (starts_part && !records.empty() && repeats_header(records.front(), file))
      records.erase(records.begin());
    if (std::ranges::none_of(layout_.fields, looks_numeric, &Field::name)) {
      std::erase_if(records, [&](const Record& record) { return record.text == layout_.header; });
    }
    rows.count = records.size();
    for (const Record& record : records) rows.offsets.push_back(record.line);
    if (const auto ragged =
            piece.splitter.split(records, dialect, fields.size(), wanted, rows.columns)) {
      const std::string_view text = records[*ragged].text;
      rows.refuse(*ragged,
                  "{} has {} separated by {}, where the other rows have {}.\nMend or remove that "
                  "line. If the file "
                  "is being misread, pass {}separator or {}skip-lines.{}",
                  excerpt(text), counted(count_fields(text, dialect), "field"),
                  separator_name(dialect.separator), commas(fields.size()), prefix_, prefix_,
                  holds_edges_ ? " An adjacency list must be made an edge a row first." : "");
    }
  }

  /// Whether a later part's first record is the header. Refuses another header than the first's.
  bool repeats_header(const Record& record, const Path& file) const {
    if (count_fields(record.text, layout_.dialect) > kWidestTable) return false;
    const std::vector<std::string> cells = fields_of(record.text, layout_.dialect);
    if (std::ranges::equal(cells, layout_.fields, {}, simplified,
                           [](const Field& field) { return simplified(field.name); })) {
      return true;
    }
    for (const std::string& cell : std::span(cells).first(std::min<std::size_t>(cells.size(), 8))) {
      if (cell.empty() || looks_numeric(cell) ||
          std::ranges::count(fields, cell, &Field::name) == 0)
        continue;
      fail(Kind::kInvalid,
           "{} has the header {}, and {} has {}. Give every part the same columns, in one order.",
           file.native(), excerpt(record.text), files_.front().native(), excerpt(layout_.header));
    }
    return false;
  }

  std::vector<Path> files_;
  std::string prefix_;
  bool holds_edges_;
  TextLayout layout_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

TablePtr open_text_table(const Input& input, const TextOptions& options) {
  return std::make_shared<TextTable>(input, options);
}

}  // namespace millrace::importers
