// The code of fmt and toml++, from their headers, for systems that have no static build of them.

#ifdef TPUPORT_HOLD_TOML
#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
#endif

#ifdef TPUPORT_HOLD_FMT
#include <fmt/format-inl.h>

// The templates that fmt's other headers declare and do not define.
namespace fmt::detail {
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
}  // namespace fmt::detail
#endif
