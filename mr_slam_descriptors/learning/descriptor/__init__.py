"""Makes descriptor models. Training needs the extra `train`; robots never import it."""
