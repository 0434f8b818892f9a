"""From a model of transformers to the entries of a binary. This needs the extra `llm`."""
