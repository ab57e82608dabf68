#pragma once

namespace millrace {

/// This release, as MAJOR.MINOR.PATCH.
const char* version();

/// The commit that the build was told it is of, or nothing.
const char* revision();

/// For `--version`: "0.1.0", or "0.1.0+1a2b3c4" with a revision.
const char* full_version();

}  // namespace millrace
