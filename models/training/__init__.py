"""`ttc train`: a config file becomes one compiled step of Flax and Optax, and a loop that can be resumed."""
