// Completes the key by which torch_xla 2.9 finds a compiled graph.
//
// That key hashes each operation with the hashes of its operands, and an input only by its shape.
// So `a / b + a` and `a / b + b` share one, and the second runs as the first. This adds which
// input reaches which operand.

#include <sys/mman.h>
#include <torch/csrc/lazy/backend/backend_interface.h>
#include <torch/csrc/lazy/core/lazy_graph_executor.h>
#include <unistd.h>

#include "python.hpp"
#include "torch_xla.hpp"

namespace lazy = torch::lazy;

// The C++ library's headers would take this from glibc 2.32, and torch_xla runs on 2.28.
char __libc_single_threaded = 0;  // NOLINT(bugprone-reserved-identifier)

struct Executor : lazy::LazyGraphExecutor {
  using LazyGraphExecutor::PostOrderData;
  using LazyGraphExecutor::SyncTensorCollection;
};

/// torch's own, by its symbol, since C++ gives no address for a virtual function.
Executor::PostOrderData
run_post_order(Executor*, const std::vector<lazy::Value>&, Executor::SyncTensorCollection*) asm(
    "_ZN5torch4lazy17LazyGraphExecutor12RunPostOrderERKSt6vectorINS0_5ValueESaIS3_EEPNS1_"
    "20SyncTensorCollectionE");

namespace {

/// Equal work on equal inputs has one hash, however often it was recorded.
lazy::hash_t wiring_of(const Executor::PostOrderData& graph,
                       const std::vector<lazy::Value>& roots) {
  ska::flat_hash_map<const lazy::Node*, lazy::hash_t> hashes;
  hashes.reserve(graph.post_order.size());
  auto parameter = graph.parameter_sequence.begin();
  for (const lazy::Node* node : graph.post_order) {
    lazy::hash_t hash = node->hash();
    const auto& operands = node->operands();
    if (operands.empty() && lazy::getBackend()->GetComputationDataFromNode(node))
      hash = lazy::MHash(hash, *parameter++);
    for (const lazy::Output& operand : operands)
      hash = lazy::HashCombine(hash, hashes[operand.node]);
    hashes[node] = hash;
  }
  lazy::hash_t whole = 0;
  for (const lazy::Value& root : roots) whole = lazy::HashCombine(whole, hashes[root.node.get()]);
  return whole;
}

/// torch_xla uses the sequence of parameters for nothing but the key.
Executor::PostOrderData run_post_order_with_wiring(Executor* executor,
                                                   const std::vector<lazy::Value>& roots,
                                                   Executor::SyncTensorCollection* collection) {
  Executor::PostOrderData graph = run_post_order(executor, roots, collection);
  const lazy::hash_t wiring = wiring_of(graph, roots);
  graph.parameter_sequence.push_back(c10::Uint128High64(wiring));
  graph.parameter_sequence.push_back(c10::Uint128Low64(wiring));
  return graph;
}

using Function = decltype(&run_post_order);

bool redirect(Function& slot) {
  const auto size = static_cast<std::uintptr_t>(getpagesize());
  char* page = reinterpret_cast<char*>(&slot) - reinterpret_cast<std::uintptr_t>(&slot) % size;
  if (mprotect(page, size, PROT_READ | PROT_WRITE) != 0) return false;
  slot = run_post_order_with_wiring;
  mprotect(page, size, PROT_READ);
  return true;
}

/// The loader has put the addresses of a library's imports into the segment that it then protected.
bool redirect_in(const dl_phdr_info& library) {
  for (const auto& segment : c10::ArrayRef(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    auto* first = reinterpret_cast<Function*>(library.dlpi_addr + segment.p_vaddr);
    const std::size_t count = segment.p_memsz / sizeof(Function);
    Function* end = first + count;
    Function* slot = std::find(first, end, &run_post_order);
    if (slot != end) return redirect(*slot);
  }
  return false;
}

}  // namespace

/// Whether torch_xla, which must have been imported, now makes complete keys.
FOR_PYTHON complete_graph_keys() {
  const auto library = torch_xla::loaded();
  return python::boolean(library && redirect_in(*library));
}
