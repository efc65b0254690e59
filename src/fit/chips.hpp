#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tpuport::fit {

/// A generation of TPU. Every figure is for one chip.
struct Chip {
  /// As users write it, such as "v5e".
  std::string_view name;
  /// As the Cloud TPU API spells it in an accelerator type, such as "v5litepod".
  std::string_view api_name;
  /// What a slice's name counts for each chip: 2 where it counts cores, as in "v5p-8".
  int counted_per_chip = 1;
  /// How many chips the slices of one host have, rising.
  std::span<const int> host_sizes;
  /// How many devices a program sees in the chip. They share its figures equally.
  int devices = 1;
  /// What the TPU compiler lets a program use, which is less than the advertised memory.
  double usable_gib = 0;
  double bf16_teraflops = 0;
  double gigabytes_per_second = 0;
  double gigahertz = 0;

  [[nodiscard]] std::int64_t usable_bytes_per_device() const;
};

/// From the least memory to the most.
std::span<const Chip> chips();

/// Chips that are rented together.
struct Slice {
  const Chip* chip = nullptr;
  int chip_count = 1;

  /// Such as "v5e-4", or "v5p-8" for four chips.
  [[nodiscard]] std::string name() const;
  /// Such as "v5litepod-4".
  [[nodiscard]] std::string accelerator_type() const;
  /// How its chips are wired, such as "2x4" or "2x2x1".
  [[nodiscard]] std::string topology() const;
  [[nodiscard]] bool is_one_host() const;

  /// Between which a script is split. A chip alone is sized as one, even if it is two.
  [[nodiscard]] int devices() const { return chip_count == 1 ? 1 : chip_count * chip->devices; }
  /// As `--chip` takes it: the chip's name for one alone, else the slice's.
  [[nodiscard]] std::string short_name() const;

  bool operator==(const Slice&) const = default;
};

/// The chip that a name such as "v5e", "v5litepod" or "TPU7x" means. Throws if there is none.
const Chip& chip_named(std::string_view name);

/// Whether it can be rented.
bool exists(const Slice& slice);

/// The least that can be rented of a chip.
Slice smallest_slice(const Chip& chip);

/// Reads a slice such as "v6e-8"; a chip alone means its smallest. Throws if there is none.
Slice parse_slice(std::string_view name);

enum class Provisioning : std::uint8_t { on_demand, spot, flex_start };

inline constexpr std::array<Provisioning, 3> kProvisioningModels = {
    Provisioning::on_demand, Provisioning::spot, Provisioning::flex_start};

/// "on-demand", "spot" or "flex-start".
std::string_view provisioning_name(Provisioning model);

struct Price {
  /// US dollars for an hour.
  double per_hour = 0;
  /// Where the figure is from, such as "us-east5, August 2026" or "tpuport.toml".
  std::string source;
};

/// Google's list prices, which differ between regions and change, unless the user gave their own.
class Prices {
 public:
  /// The list prices alone.
  Prices();
  /// With the `prices` table of the configuration nearest to `path`. Throws if that is malformed.
  explicit Prices(const std::filesystem::path& path);

  /// None if no price is known.
  [[nodiscard]] std::optional<Price> of(const Slice& slice, Provisioning model) const;

 private:
  std::map<std::pair<const Chip*, Provisioning>, Price> per_chip_;
};

}  // namespace tpuport::fit
