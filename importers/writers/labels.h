#pragma once

#include <string>
#include <vector>

#include "engine/dataset/labels.h"
#include "importers/nodes/numbering.h"

namespace millrace::importers {

struct Labels {
  std::vector<Label> of_node;  ///< Empty if there are no labels.
  std::vector<std::string> class_names;
  const Task* task = &kClassification;
  std::vector<double> target_offsets = {};  ///< Taken from targets.bin's columns, if any are.
  std::uint64_t late_classes = 0;           ///< The last so many occur only in the test period.
};

/// The examples of a test period that is known before their labels are. They have no say in the
/// numbers of the other classes, in a list of labels or in an offset, since a model depends on
/// those.
struct TestExamples {
  std::vector<bool> flags;

  bool has(NodeId example) const { return !flags.empty() && flags[example]; }
};

/// Writes label.bin, or targets.bin. Labels that already number their classes from 0 are kept. Any
/// others are numbered in ascending order: integers by value, and names by their bytes.
Labels write_labels(const LabelSource& source, const Numbering& numbering,
                    const ImportOptions& options, const Path& folder, const Work& work,
                    Report& report, const TestExamples& tested = {});

}  // namespace millrace::importers
