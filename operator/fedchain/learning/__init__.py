"""Models, local training, DP-SGD, accounting and evaluation."""
