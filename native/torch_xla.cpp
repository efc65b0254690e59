#include "torch_xla.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace torch_xla {
namespace {

struct Span {
  const Value* first;
  std::size_t size;
};

/// An absl::StatusOr, which holds a value only if its status is 1.
struct ValueOrError {
  std::uintptr_t status = 0;
  torch::lazy::LazyTensor* value = nullptr;
  ~ValueOrError() {}  // NOLINT(modernize-use-equals-default): so it is returned in memory
};

enum Function : std::uint8_t { kValueOf, kTensorOf, kSetValue, kPropagate, kCall, kCount };

constexpr std::string_view kNamespace = "_ZN9torch_xla";
constexpr std::array<std::string_view, kCount> kSymbols = {
    "6bridge12GetXlaTensorERKN2at6TensorE",
    "6bridge17AtenFromXlaTensorEN3c1013intrusive_ptrINS_9XLATensorENS1_6detail34intrusive_target_"
    "default_null_typeIS3_EEEEb",
    "13XLATensorImpl10set_tensorEN3c1013intrusive_ptrINS_9XLATensorENS1_6detail34intrusive_target_"
    "default_null_typeIS3_EEEE",
    "18XLANativeFunctions19_propagate_xla_dataERKN2at6TensorES4_",
    "14tensor_methods16user_computationERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEN4ab"
    "sl12lts_202505124SpanIKN3c1013intrusive_ptrINS_9XLATensorENSC_6detail34intrusive_target_defau"
    "lt_null_typeISE_EEEEEESt10shared_ptrINS_7runtime17ComputationClient11ComputationEE"};

std::array<std::uintptr_t, kCount> addresses{};

template <typename Result, typename... Parameters>
Result invoke(Function function, Parameters... arguments) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  return reinterpret_cast<Result (*)(Parameters...)>(addresses[function])(
      std::forward<Parameters>(arguments)...);
}

bool are_found() {
  return std::count(addresses.begin(), addresses.end(), 0) == 0;
}

void search_symbols(const char* file, std::uintptr_t base) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(file);
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(file + header->e_shoff);
  for (const Elf64_Shdr& table : c10::ArrayRef(sections, header->e_shnum)) {
    if (table.sh_type != SHT_SYMTAB) continue;
    const char* names = file + sections[table.sh_link].sh_offset;
    const auto* first = reinterpret_cast<const Elf64_Sym*>(file + table.sh_offset);
    for (const Elf64_Sym& symbol : c10::ArrayRef(first, table.sh_size / sizeof(Elf64_Sym))) {
      const char* name = names + symbol.st_name;
      if (std::strncmp(name, kNamespace.data(), kNamespace.size()) != 0) continue;
      const auto* found = std::find(kSymbols.begin(), kSymbols.end(), name + kNamespace.size());
      if (found == kSymbols.end()) continue;
      addresses[static_cast<std::size_t>(found - kSymbols.begin())] = base + symbol.st_value;
      if (are_found()) return;
    }
  }
}

}  // namespace

std::optional<dl_phdr_info> loaded() {
  std::optional<dl_phdr_info> found;
  const auto look = [](dl_phdr_info* library, std::size_t, void* result) {
    if (std::string_view(library->dlpi_name).find("/_XLAC.") == std::string_view::npos) return 0;
    *static_cast<std::optional<dl_phdr_info>*>(result) = *library;
    return 1;
  };
  dl_iterate_phdr(look, &found);
  return found;
}

bool find_functions() {
  const auto library = loaded();
  if (are_found() || !library) return are_found();
  const int descriptor = open(library->dlpi_name, O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
  void* file = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (file == MAP_FAILED) return false;
  search_symbols(static_cast<const char*>(file), library->dlpi_addr);
  munmap(file, size);
  return are_found();
}

Value value_of(const at::Tensor& tensor) {
  const auto result = invoke<ValueOrError, const at::Tensor&>(kValueOf, tensor);
  TORCH_CHECK(result.status == 1, "Expected XLA tensor. Got: ", tensor.toString());
  return Value::reclaim(result.value);
}

at::Tensor tensor_of(Value value, bool is_bare) {
  return invoke<at::Tensor>(kTensorOf, std::move(value), is_bare);
}

void set_value(const at::Tensor& bare, Value value) {
  invoke<void>(kSetValue, bare.unsafeGetTensorImpl(), std::move(value));
}

void note_replacement(const at::Tensor& old, const at::Tensor& result) {
  invoke<void, const at::Tensor&, const at::Tensor&>(kPropagate, old, result);
}

std::vector<Value> call(const std::string& name, const std::vector<Value>& operands,
                        Computation computation) {
  return invoke<std::vector<Value>, const std::string&>(
      kCall, name, Span{operands.data(), operands.size()}, std::move(computation));
}

}  // namespace torch_xla
