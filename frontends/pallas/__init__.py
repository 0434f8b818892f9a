"""`pallas_call` for the platform `tt`: the kernel's jaxpr becomes a block kernel. docs/pallas.md describes it.

Pallas has no public way in for a platform, so this package reads its private records.
"""
