"""What several tests share: cases, models and helpers."""
