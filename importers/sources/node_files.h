#pragma once

#include <map>
#include <set>

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/folder.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Adds the features, labels, splits and rows' ids that `inputs` hold, in place of any that `parts`
/// has. One table may hold them all, and its label and split columns are never taken as features.
/// Nor are the columns of `parts.times`, which are those of the table of labels.
void add_node_files(const Inputs& inputs, const ImportOptions& options, Parts& parts,
                    Report& report);

/// Columns that may be features of nothing, as a typed dataset's ids, references, labels and
/// splits.
class Withheld {
 public:
  void add(const Table& table, std::size_t column);
  void add_label(const Table& table, std::size_t column);
  bool has(const Table& table, std::size_t column) const;
  bool is_label(const Table& table, std::size_t column) const;

 private:
  /// By the table's full path, since several entries may read one file. True for a label.
  std::map<std::pair<Path, std::size_t>, bool> columns_;
};

/// Adds only the features and the rows' ids: those of `first`, which is open already, and then
/// those of `inputs`. No column named as one of `label_names` is a feature. The columns `kept` of
/// `first` are features all the same.
void add_features(const std::optional<NodeTable>& first, const Inputs& inputs,
                  const Withheld& withheld, std::set<std::string> label_names,
                  std::set<std::size_t> kept, const ImportOptions& options, Parts& parts,
                  Report& report);

}  // namespace millrace::importers
