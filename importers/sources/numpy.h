#pragma once

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// The edges of a .npy file, or all the parts that an .npz has arrays for, known by their keys.
Parts open_numpy_graph(const Input& input, const ImportOptions& options, Report& report);

/// A dense or SciPy CSR matrix with a row for each node.
FeatureSource open_numpy_features(const Input& input);

/// One class a node or, for a task with targets, a row of values.
LabelSource open_numpy_labels(const Input& input, const ImportOptions& options);

/// A .npy file, or the array of an .npz that its key names or that is its only one.
Array open_array(const Input& input);

}  // namespace millrace::importers
