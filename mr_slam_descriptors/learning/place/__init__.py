"""The whole-image place model: its data, training, federation, retrieval and export."""
