"""Language models as one binary: compile one of transformers, and generate text without any framework."""
