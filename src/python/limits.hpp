#pragma once

// What the parser refuses for its size alone.

#include <cstddef>

namespace tpuport::python {

inline constexpr std::size_t kMaxSourceMebibytes = 16;
inline constexpr std::size_t kMaxSourceBytes = kMaxSourceMebibytes << 20U;
/// With its outputs. Its code must still fit the limit above.
inline constexpr std::size_t kMaxNotebookMebibytes = 128;
/// Its cells, their lines and their outputs together.
inline constexpr std::size_t kMaxNotebookValues = 1'000'000;

/// No node lies deeper below its module, so code may recurse over a tree. Each term of `a + b + c`,
/// link of `a.b().c` and `elif` is one level.
inline constexpr std::size_t kMaxTreeDepth = 1000;

// These are CPython's own.
inline constexpr std::size_t kMaxBracketDepth = 200;
inline constexpr std::size_t kMaxIndentDepth = 100;
inline constexpr std::size_t kMaxFStringDepth = 150;
inline constexpr std::size_t kMaxFormatSpecDepth = 2;

}  // namespace tpuport::python
