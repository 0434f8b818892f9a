"""Programs as graphs for Google's Model Explorer, and the server that shows them."""
