"""Multi-robot visual-inertial SLAM with 64-bit learned descriptors."""

import os

# These libraries call their makers by default. Most read the switch once, when they are imported,
# so it is set here, where every entry point passes first. Child processes inherit it.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",  # ONNX Runtime uploads events, and stores a device id
    FLWR_TELEMETRY_ENABLED="0",  # Flower reports every run
    HF_HUB_DISABLE_TELEMETRY="1",  # Hugging Face describes the caller in every download
    DISABLE_SAFETENSORS_CONVERSION="1",  # transformers asks a web service to convert pickles
)
