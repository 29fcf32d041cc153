"""Training of the patch descriptor. Needs the extra `train`; robots never import it."""
