"""What frameworks call the plugin."""

PLATFORM = "tt"
