#pragma once

namespace millrace {

/// This release, as MAJOR.MINOR.PATCH.
const char* version();

}  // namespace millrace
