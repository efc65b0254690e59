#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tpuport::fit {

/// Numbers of parameters, by what can be done to make them smaller. They are whole, but kept as
/// doubles so that no configuration can overflow them.
struct Weights {
  /// Unquantized matrices within the layers.
  double matrices = 0;
  /// Embeddings, the head, norms and biases, which stay in the model's dtype.
  double others = 0;
  /// Those that the checkpoint has quantized, and their bytes with the scales.
  double quantized = 0;
  double quantized_bytes = 0;

  [[nodiscard]] double parameters() const { return matrices + others + quantized; }
};

/// What a language model's memory depends on.
struct Model {
  /// As the user gave it.
  std::string name;
  std::string type;
  Weights weights;
  /// Whether they were counted in safetensors headers; otherwise worked out from the configuration.
  bool has_headers = false;
  /// Whether `weights` come from the layout of another kind of model.
  bool is_guessed = false;
  /// The checkpoint's own method, such as "awq"; empty if it has none.
  std::string quantization;

  int heads = 0;
  int key_value_heads = 0;
  int head_size = 0;
  /// Under latent attention, the widths of the two vectors that are cached in place of all heads.
  int latent_size = 0;
  int rotary_size = 0;
  int full_layers = 0;
  /// Layers that attend only to the last `window` tokens.
  int sliding_layers = 0;
  int window = 0;
  /// In tokens; 0 if the configuration does not say.
  int longest_context = 0;
  int experts = 0;
  int experts_per_token = 0;

  /// What the arithmetic leaves out or assumes.
  std::vector<std::string> notes;
};

/// From config.json and the headers of the safetensors files, if there are any. Reads no weights.
Model read_model(const std::string& name_or_folder);

}  // namespace tpuport::fit
