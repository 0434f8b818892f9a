"""The op kit, and the dialects declared with it."""
