"""OpenAI's API for a compiled language model."""
