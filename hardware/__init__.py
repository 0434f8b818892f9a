"""What we believe about the chips and the ttnn library; shared by verifier, placement and simulator."""
