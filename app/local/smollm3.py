"""What Ollama must be told about SmolLM3, which is not in its library."""

import json
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
# The quantisation that conversion.py makes, so that the figures hold whichever way the model came.
GGUF_REPOSITORY, GGUF_FILE = "ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q8_0.gguf"

# The model's own format with thinking off. It leaves out today's date, which would change the answers from day to day.
TEMPLATE = """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if eq .Role "system" }}## Metadata

Reasoning Mode: /no_think

## Custom Instructions

{{ else if eq .Role "assistant" }}<think>

</think>
{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
<think>

</think>
"""


def is_at(path: Path) -> bool:
    """Whether a folder of safetensors, or a GGUF file, holds this architecture."""
    if path.is_file():
        with path.open("rb") as file:
            return b"smollm3" in file.read(80)  # The architecture is a GGUF file's first field.
    try:
        return bool(json.loads((path / "config.json").read_bytes())["model_type"] == "smollm3")
    except (OSError, ValueError, LookupError, TypeError):
        return False  # Ollama says what is wrong with the folder.
