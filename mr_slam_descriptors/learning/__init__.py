"""Training of the descriptor and of the place model. Robots never import it."""
