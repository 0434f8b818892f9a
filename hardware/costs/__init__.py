"""The parts of the cost model, from what the chip's units do a cycle. docs/costs.md describes it."""
