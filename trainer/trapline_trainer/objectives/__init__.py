"""What each stage learns from: how its batches are drawn, and its loss."""
